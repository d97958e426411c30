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
    let others = rejects.iter().chain(&job.progress).chain(&job.checkpoint).chain(&job.reserved);
    let written: Vec<_> = outputs.iter().copied().chain(others.map(PathBuf::as_path)).collect();
    check_apart(&inputs, &written)?;
    for table in tables {
        let listing = table.files.first().and_then(|file| file.listing.as_ref());
        let is_listed = |path: &&&Path| listing.is_some_and(|it| it.covers(&resolve(path)));
        if let Some(path) = written.iter().find(is_listed) {
            return Err(own_output(path, table));
        }
    }
    for path in job.rejects.iter().chain(&job.progress).chain(&job.reserved) {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        if path.is_dir() || folder.is_some_and(|folder| !folder.is_dir()) {
            return Err(Error::Refused(format!(
                "{} is not a file in an existing folder",
                path.display()
            )));
        }
    }
    job.reserved.iter().try_for_each(|path| check_reserved(job, path, outputs))
}

pub(crate) fn own_output(path: &Path, table: &Table) -> Error {
    Error::Refused(format!(
        "the job would read its own output {}; write it outside the path of the table {}, or start its name with _",
        path.display(),
        table.name
    ))
}

/// In the folder of an output or a checkpoint, it could take the name of a file still to come.
fn check_reserved(job: &Job, path: &Path, outputs: &[&Path]) -> Result<(), Error> {
    let mut folders = outputs.iter().copied().chain(job.checkpoint.as_deref());
    if let Some(folder) = folders.find(|folder| resolve(path).starts_with(resolve(folder))) {
        let (path, folder) = (path.display(), folder.display());
        Err(Error::Refused(format!("{path} is inside the output {folder}; choose another path")))
    } else if path.is_file() && !job.overwrite {
        Err(Error::OutputExists(path.to_owned()))
    } else {
        Ok(())
    }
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
