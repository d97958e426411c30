//! The options of a table.

use crate::io::csv::CsvOptions;
use crate::io::value::with_decimal_point;
use crate::time::{Duration, TimeFormat};

/// The `WITH (…)` of a table.
#[derive(Clone, Debug, Default)]
pub(crate) struct TableOptions {
    pub path: Option<String>,
    pub format: Option<TableFormat>,
    pub delimiter: Option<u8>,
    /// `header = false`: columns go by position.
    pub headerless: bool,
    pub skip_lines: usize,
    /// A label of the WHATWG Encoding Standard, such as `windows-1252`.
    pub encoding: Option<String>,
    /// `decimal = ','`.
    pub decimal_comma: bool,
    /// The JSON field that holds the array of rows.
    pub records: Option<String>,
    /// Text that stands for NULL, besides an empty field.
    pub null: Option<String>,
    /// From `timestamp_format` and `time_zone`.
    pub time_format: TimeFormat,
    /// `on_error = 'skip'`.
    pub skip_bad_rows: bool,
    pub max_jump: Option<Duration>,
    pub idle_after: Option<Duration>,
    /// `static = true`: read whole in the first batch, for joins.
    pub is_static: bool,
    /// The table declares no columns, so their types come from a sample.
    pub is_inferred: bool,
    /// A `*` asks for all that the input has, so a field that the sample lacked is an error.
    pub refuses_new_fields: bool,
}

impl TableOptions {
    pub fn csv(&self) -> CsvOptions {
        let Self { delimiter, headerless, skip_lines, .. } = *self;
        CsvOptions { delimiter, headerless, skip_lines }
    }

    /// Whether `text` is NULL in a column that is not a `STRING`.
    pub fn is_null(&self, text: &[u8]) -> bool {
        let text = text.trim_ascii();
        text.is_empty() || self.null.as_deref().map(str::as_bytes) == Some(text)
    }

    /// Reads a number that has the table's decimal mark.
    #[inline(always)]
    pub fn number<T>(&self, text: &[u8], parse: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        if self.decimal_comma { parse(&with_decimal_point(text)?) } else { parse(text) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TableFormat {
    Csv,
    Json,
    Parquet,
}
