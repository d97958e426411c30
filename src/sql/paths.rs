//! Where a job's tables are.

use std::path::{Path, PathBuf};

use super::plan::{Table, TableOptions};
use crate::runtime::Error;

/// The folder that a job's paths start from, and paths that replace them. By default they start
/// from the working folder.
#[derive(Clone, Debug, Default)]
pub struct Paths {
    base: PathBuf,
    inputs: Vec<(String, PathBuf)>,
}

fn is_same(name: &str, other: &str) -> bool {
    name.to_lowercase() == other.to_lowercase()
}

impl Paths {
    /// The tables' paths start from `folder`.
    pub fn relative_to(folder: impl Into<PathBuf>) -> Self {
        Self { base: folder.into(), inputs: Vec::new() }
    }

    /// Replaces a table's path by one that starts from the working folder.
    pub fn input(mut self, table: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        self.inputs.push((table.into(), path.into()));
        self
    }

    /// Refuses a replacement for a table that is not among `tables`.
    pub(super) fn check(&self, tables: &[Table]) -> Result<(), Error> {
        let names: Vec<&str> = tables.iter().map(|table| &*table.name).collect();
        match self.inputs.iter().find(|(table, _)| !names.iter().any(|name| is_same(name, table))) {
            Some((table, _)) => Err(Error::Refused(format!(
                "the job has no table {table}; it has {}",
                names.join(", ")
            ))),
            None => Ok(()),
        }
    }

    /// A folder, and the table's path from there.
    pub(super) fn of<'a>(
        &'a self,
        table: &str,
        options: &'a TableOptions,
    ) -> Result<(&'a Path, &'a Path), Error> {
        let mut inputs = self.inputs.iter().filter(|(name, _)| is_same(name, table));
        let found = match (inputs.next(), inputs.next(), &options.path) {
            (Some(_), Some(_), _) => Err(Error::Refused(format!(
                "table {table} is given two inputs; use one folder or glob"
            ))),
            (Some((_, path)), ..) => Ok((Path::new(""), path.as_path())),
            (None, _, Some(path)) => Ok((self.base.as_path(), Path::new(path))),
            (None, _, None) => Err(Error::Refused(format!(
                "table {table} has no path; give it one, or pass --input {table}=PATH"
            ))),
        };
        let (base, path) = found?;
        if path.to_string_lossy().contains("://") && !base.join(path).exists() {
            return Err(Error::Refused(format!(
                "table {table} is at a URL, but only local paths are read; copy or mount the files, \
                 or pipe them to --input {table}=-"
            )));
        }
        Ok((base, path))
    }
}
