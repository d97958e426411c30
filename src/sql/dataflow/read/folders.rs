//! Columns that come from the names of folders, as in `date=2024-03-01/`.

use std::path::{Path, PathBuf};

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::Field;

use super::convert::Converter;
use crate::io::cells::{Grid, Trim};
use crate::io::json::same_name;
use crate::runtime::{Error, InputFile};
use crate::sql::plan::TableOptions;

const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// As in Spark, only the folders below those that a table's path spells out count.
pub(super) struct Folders {
    root: PathBuf,
}

impl Folders {
    pub fn new(base: &Path, path: &Path) -> Self {
        let is_plain = |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(['*', '?', '[']);
        Self { root: base.join(path.iter().take_while(is_plain).collect::<PathBuf>()) }
    }

    /// The names and values of the folders that hold `file`, outermost first. NULL is empty.
    pub fn of(&self, file: &InputFile) -> Vec<(String, String)> {
        // A glob's matches lose a leading `./`.
        let plain = |path| Path::strip_prefix(path, ".").unwrap_or(path);
        let below = plain(&file.path).strip_prefix(plain(&self.root)).ok().and_then(Path::parent);
        let pair = |folder: &std::ffi::OsStr| {
            let (name, value) = folder.to_str()?.split_once('=')?;
            let value = if value == NULL_FOLDER { String::new() } else { unescape(value) };
            (!name.is_empty()).then(|| (unescape(name), value))
        };
        below.into_iter().flatten().filter_map(pair).collect()
    }

    pub fn value(&self, file: &InputFile, column: &str) -> Option<String> {
        self.of(file).into_iter().rfind(|(name, _)| same_name(column, name)).map(|(_, value)| value)
    }

    /// The value of `field` for `rows` rows of `file`.
    pub fn column(
        &self,
        file: &InputFile,
        field: &Field,
        options: &TableOptions,
        rows: usize,
    ) -> Result<ArrayRef, Error> {
        let name = field.name();
        let value = self.value(file, name).ok_or_else(|| {
            file.error(format!("it is in no {name}=… folder, unlike the table's first file"))
        })?;
        let mut grid = Grid::rewriting(1, Trim::Nothing, value.len());
        grid.text.extend(value.bytes());
        grid.end_cell();
        let (grid, mut failed) = (grid.finish(), Vec::new());
        let one = Converter::new(grid.column(0), field, options, &mut failed).convert();
        if let Some(bad) = failed.pop() {
            return Err(file.error(format!("in its folder's name, {}", bad.problem)));
        }
        take(&one, &UInt32Array::from_value(0, rows), None)
            .map_err(|error| file.error(error.to_string()))
    }
}

/// Undoes `%2F` and the like. Text that is not escaped in that way stays as it is.
fn unescape(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let digits = piece.get(..2).filter(|digits| !digits.starts_with('+'));
        let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.push(byte.unwrap_or(b'%'));
        bytes.extend(piece.bytes().skip(if byte.is_some() { 2 } else { 0 }));
    }
    String::from_utf8(bytes).unwrap_or_else(|_| text.to_owned())
}
