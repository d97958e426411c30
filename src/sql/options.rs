//! The options of a table.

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TableFormat {
    Csv,
    Json,
    Parquet,
}
