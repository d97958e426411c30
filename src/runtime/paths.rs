//! Keeps outputs off the inputs, and off each other.

use std::path::{Path, PathBuf};

use super::Error;

/// Refuses an output that is an input, is a folder that holds one, or is another output.
pub(super) fn check_apart(inputs: &[&Path], outputs: &[&Path]) -> Result<(), Error> {
    // Devices and pipes, such as /dev/null, hold nothing that could be lost.
    let outputs = outputs.iter().filter(|path| !path.exists() || path.is_file() || path.is_dir());
    let mut earlier: Vec<PathBuf> = Vec::new();
    for output in outputs {
        let resolved = resolve(output);
        let overlaps = |input: &&&Path| {
            same_file::is_same_file(input, output).unwrap_or(false)
                || (output.is_dir() && resolve(input).starts_with(&resolved))
        };
        if let Some(input) = inputs.iter().filter(|_| output.exists()).find(overlaps) {
            let (output, input) = (output.display(), input.display());
            return Err(Error::Refused(format!(
                "writing to {output} would overwrite the input {input}; choose another path"
            )));
        }
        if earlier.contains(&resolved) {
            let output = output.display();
            return Err(Error::Refused(format!(
                "{output} is named for two outputs; give each its own path"
            )));
        }
        earlier.push(resolved);
    }
    Ok(())
}

/// The path without links or `..`, as far as it exists.
fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path.ancestors().find_map(|ancestor| {
        Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?))
    });
    resolved.unwrap_or(path)
}
