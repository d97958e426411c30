//! Keeps outputs off the inputs, and off each other.

use std::path::{Path, PathBuf};

use crate::runtime::input::Table;
use crate::runtime::{Error, Job};

/// Checks all that a job will write.
pub(super) fn check(
    job: &Job,
    tables: &[Table],
    outputs: &[&Path],
    rejects: Option<PathBuf>,
) -> Result<(), Error> {
    let files = tables.iter().flat_map(|table| &table.files).map(|file| &file.path);
    let inputs: Vec<&Path> = files.chain(&job.protected).map(PathBuf::as_path).collect();
    let others = rejects.iter().chain(&job.progress).chain(&job.checkpoint).map(PathBuf::as_path);
    check_apart(&inputs, &outputs.iter().copied().chain(others).collect::<Vec<_>>())?;
    for path in job.rejects.iter().chain(&job.progress) {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        if path.is_dir() || folder.is_some_and(|folder| !folder.is_dir()) {
            return Err(Error::Refused(format!(
                "{} is not a file in an existing folder",
                path.display()
            )));
        }
    }
    Ok(())
}

/// Refuses an output that is an input, is a folder that holds one, or is another output.
fn check_apart(inputs: &[&Path], outputs: &[&Path]) -> Result<(), Error> {
    // Devices and pipes, such as /dev/null, hold nothing that could be lost.
    let outputs = outputs.iter().filter(|path| !path.exists() || path.is_file() || path.is_dir());
    let mut earlier: Vec<PathBuf> = Vec::new();
    for output in outputs {
        let (resolved, exists, is_folder) = (resolve(output), output.exists(), output.is_dir());
        let overlaps = |input: &&&Path| {
            same_file::is_same_file(input, output).unwrap_or(false)
                || (is_folder && resolve(input).starts_with(&resolved))
        };
        if let Some(input) = inputs.iter().filter(|_| exists).find(overlaps) {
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
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path.ancestors().find_map(|ancestor| {
        Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?))
    });
    resolved.unwrap_or(path)
}
