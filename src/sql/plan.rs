//! A planned job, as plain data: typed, checked, and cut down to the columns that it uses.
//!
//! Columns are addressed by position. `TIMESTAMP` is `Timestamp(Microsecond, None)` holding UTC,
//! `STRING` is `Utf8`, `DATE` is `Date32` and `DECIMAL` is `Decimal128`. Every field is nullable.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion_physical_expr::{PhysicalExpr, PhysicalSortExpr};

use crate::operators::{Grouping, Retention};
use crate::runtime::Mode;
use crate::time::{Duration, TimeFormat};

/// A compiled expression over the columns of a node's input.
pub(crate) type Expression = Arc<dyn PhysicalExpr>;

/// What, besides the SQL, decides whether a job can run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PlanSettings {
    pub mode: Mode,
    /// Replaces the delay of every watermark.
    pub delay: Option<Duration>,
    /// No batch closes what is open at the end of input.
    pub keep_open: bool,
}

#[derive(Debug)]
pub(crate) struct Plan {
    /// Every declared table, used or not.
    pub tables: Vec<Table>,
    /// Its schema has the result's column names.
    pub root: Node,
    pub mode: Mode,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub name: String,
    /// Whether any [`Operator::Scan`] reads it.
    pub used: bool,
    pub options: TableOptions,
    /// The declared columns that come from the files, in order, spelled as declared.
    pub stored: Vec<Field>,
    /// Which of `stored` the job needs, ascending.
    pub read: Vec<usize>,
    /// Whether `columns` also sees the file's name, as a `Utf8` column after those in `read`.
    pub reads_file_name: bool,
    /// What a scan gives, computed from the columns in `read`.
    pub columns: Vec<Expression>,
    pub schema: SchemaRef,
    pub watermark: Option<Watermark>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Watermark {
    /// A `TIMESTAMP` in the table's `schema`.
    pub column: usize,
    pub delay: Duration,
}

/// The `WITH (…)` of a table.
#[derive(Clone, Debug, Default)]
pub(crate) struct TableOptions {
    pub path: Option<String>,
    pub format: Option<TableFormat>,
    pub delimiter: Option<u8>,
    /// `header = false`: columns go by position.
    pub headerless: bool,
    pub skip_lines: usize,
    /// Text that stands for NULL, besides an empty field.
    pub null: Option<String>,
    /// From `timestamp_format` and `time_zone`.
    pub time_format: TimeFormat,
    /// `on_error = 'skip'`.
    pub skip_bad_rows: bool,
    pub max_jump: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TableFormat {
    Csv,
    Json,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub operator: Operator,
    pub schema: SchemaRef,
}

#[derive(Clone, Debug)]
pub(crate) enum Operator {
    /// Every row of `Plan::tables[table]`, with the table's `schema`.
    Scan {
        table: usize,
    },
    Project {
        input: Box<Node>,
        columns: Vec<Expression>,
    },
    Filter {
        input: Box<Node>,
        predicate: Expression,
    },
    /// The inputs have the same column types.
    Union {
        inputs: Vec<Node>,
    },
    Deduplicate(Deduplicate),
    Aggregate(Aggregate),
    /// Sorts and cuts each batch's whole table. `order` may be empty.
    Sort {
        input: Box<Node>,
        order: Vec<PhysicalSortExpr>,
        skip: usize,
        limit: Option<usize>,
    },
}

/// Gives the first row of each key, with all of the input's columns.
#[derive(Clone, Debug)]
pub(crate) struct Deduplicate {
    /// Unique in the job, and the same after edits elsewhere: `deduplicate`, `deduplicate_2`, ….
    pub name: String,
    pub input: Box<Node>,
    /// Without the event time under [`Retention::UntilEventTime`], which adds it to the key.
    pub keys: Vec<usize>,
    /// The input's watermarked column, if it has one. Rows at or behind the watermark are late.
    pub time: Option<usize>,
    pub retention: Retention,
}

/// Gives the group's time (a window's start and end, or the one instant, or nothing), then the
/// keys, then the aggregates.
#[derive(Clone, Debug)]
pub(crate) struct Aggregate {
    /// Unique in the job, and the same after edits elsewhere: `window`, `group`, `window_2`, ….
    pub name: String,
    pub input: Box<Node>,
    pub grouping: Grouping,
    /// The `TIMESTAMP` column that `grouping` divides; `None` for [`Grouping::Whole`].
    pub time: Option<usize>,
    /// Whether the watermark applies to `time`. If not, nothing is late or closes before the end.
    pub watermarked: bool,
    pub keys: Vec<usize>,
    pub aggregates: Vec<AggregateCall>,
    pub mode: Mode,
}

/// One aggregate, with its arguments and its `FILTER` already computed as columns of the input.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AggregateCall {
    pub function: AggregateFunction,
    pub arguments: Vec<usize>,
    /// A `BOOLEAN` column: only rows where it is true count.
    pub filter: Option<usize>,
    /// Spark's result type.
    pub result: DataType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AggregateFunction {
    /// Rows in which no argument is NULL. `count_if(x)` is this with no argument and a filter.
    Count,
    /// Of `Int64`, `Float64` or `Decimal128`.
    Sum,
    /// Of `Int64`, `Float64` or `Decimal128`.
    Avg,
    /// Of any type that a table can have. `bool_and` is this over a `BOOLEAN`.
    Min,
    /// Of any type that a table can have. `bool_or` is this over a `BOOLEAN`.
    Max,
    /// Of the value, then the ordering.
    MinBy,
    /// Of the value, then the ordering.
    MaxBy,
    /// Of `Float64`: the variance, or with `root` the standard deviation.
    Spread { sample: bool, root: bool },
}
