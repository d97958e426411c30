//! A planned job, as plain data: typed, checked, and cut down to the columns that it uses.
//!
//! Columns are addressed by position. `TIMESTAMP` is `Timestamp(Microsecond, None)` holding UTC,
//! `STRING` is `Utf8`, `DATE` is `Date32` and `DECIMAL` is `Decimal128`. Every field is nullable.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion_physical_expr::{PhysicalExpr, PhysicalSortExpr};

pub(crate) use super::options::{TableFormat, TableOptions};
use crate::operators::{Grouping, Retention};
use crate::runtime::Mode;
use crate::time::Duration;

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
    /// The event time is `current_timestamp()`. `column` then means nothing: the scan lacks it, and
    /// an [`Operator::Now`] adds it.
    pub follows_wall_clock: bool,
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
    Sessions(Sessions),
    Join(Join),
    Lookup(Lookup),
    TopN(TopN),
    /// Adds a last column: the `TIMESTAMP` at which the batch began.
    Now {
        input: Box<Node>,
    },
    /// One row for each element of the `List` in `column`, which the element replaces.
    Explode {
        input: Box<Node>,
        column: usize,
        /// A NULL or empty list gives one row with a NULL, and not none.
        outer: bool,
    },
    /// Sorts and cuts each batch's whole table. `order` may be empty.
    Sort {
        input: Box<Node>,
        order: Vec<PhysicalSortExpr>,
        skip: usize,
        limit: Option<usize>,
    },
}

impl Operator {
    /// The name of one that holds state. Nodes with the same name are uses of one operator.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Deduplicate(Deduplicate { name, .. })
            | Self::Aggregate(Aggregate { name, .. })
            | Self::Sessions(Sessions { name, .. })
            | Self::Join(Join { name, .. })
            | Self::Lookup(Lookup { name, .. })
            | Self::TopN(TopN { name, .. }) => Some(name),
            _ => None,
        }
    }

    pub fn inputs(&self) -> Vec<&Node> {
        match self {
            Self::Scan { .. } => Vec::new(),
            Self::Union { inputs } => inputs.iter().collect(),
            Self::Join(Join { left, right, .. }) => vec![&left.input, &right.input],
            Self::Lookup(Lookup { stream, table, .. }) => vec![stream, table],
            Self::Project { input, .. }
            | Self::Filter { input, .. }
            | Self::Sort { input, .. }
            | Self::Now { input }
            | Self::Explode { input, .. }
            | Self::Sessions(Sessions { input, .. })
            | Self::TopN(TopN { input, .. })
            | Self::Deduplicate(Deduplicate { input, .. })
            | Self::Aggregate(Aggregate { input, .. }) => vec![input],
        }
    }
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
    /// The job's mode at the top, and changelog under another stateful operator unless that is append.
    pub mode: Mode,
    /// Whether the input can take rows back.
    pub takes_retractions: bool,
}

/// Gives a session's start and end, then the keys, then the aggregates. Its input takes no row back.
#[derive(Clone, Debug)]
pub(crate) struct Sessions {
    /// `session`, `session_2`, ….
    pub name: String,
    pub input: Box<Node>,
    pub time: usize,
    /// An `Int64` column of microseconds. A row whose gap is NULL or not above zero is in no session.
    pub gap: usize,
    pub watermarked: bool,
    pub keys: Vec<usize>,
    pub aggregates: Vec<AggregateCall>,
    /// Not update.
    pub mode: Mode,
}

/// A join of two streams. Gives all the left input's columns, then all the right's. Each must be of a
/// type that a key can have. An outer row with no partner comes out when it expires.
#[derive(Clone, Debug)]
pub(crate) struct Join {
    /// `join`, `join_2`, ….
    pub name: String,
    pub left: JoinSide,
    pub right: JoinSide,
    /// The least and the greatest `right time - left time` of a pair, in microseconds, inclusive. Both
    /// are `None` unless both sides have a `time`.
    pub range: (Option<i64>, Option<i64>),
    /// The rest of `ON`, over the output's columns.
    pub condition: Option<Expression>,
}

#[derive(Clone, Debug)]
pub(crate) struct JoinSide {
    pub input: Box<Node>,
    /// Of the same types on both sides. A NULL matches nothing. There may be none.
    pub keys: Vec<usize>,
    /// The watermarked column, if there is one. Rows at or behind the watermark are late.
    pub time: Option<usize>,
    /// A row expires when the watermark is this many microseconds past its time. With `None`, at the
    /// end of input. The output's watermark trails by the greater of the two.
    pub lifetime: Option<i64>,
    /// Whether its rows come out even with no partner.
    pub is_outer: bool,
    pub takes_retractions: bool,
}

/// A join of a stream with a static table. Gives all the stream's columns, of any types, then all the
/// table's, each of a type that a key can have.
#[derive(Clone, Debug)]
pub(crate) struct Lookup {
    /// `lookup`, `lookup_2`, ….
    pub name: String,
    pub stream: Box<Node>,
    /// Stateless operators over static tables.
    pub table: Box<Node>,
    /// Of the same types on both sides. A NULL matches nothing. There may be none.
    pub stream_keys: Vec<usize>,
    pub table_keys: Vec<usize>,
    /// The rest of `ON`, over the output's columns.
    pub condition: Option<Expression>,
    /// Whether the stream's rows come out even with no partner.
    pub is_outer: bool,
}

/// The first rows of each group. Gives the group's time as [`Aggregate`] does, then the keys, then
/// `columns`, then the rank from 1 as an `Int32`. All are of types that a key can have.
#[derive(Clone, Debug)]
pub(crate) struct TopN {
    /// `top`, `top_2`, ….
    pub name: String,
    pub input: Box<Node>,
    pub grouping: Grouping,
    pub time: Option<usize>,
    pub watermarked: bool,
    pub keys: Vec<usize>,
    pub order: Vec<(usize, arrow::compute::SortOptions)>,
    pub columns: Vec<usize>,
    pub limit: usize,
    pub mode: Mode,
    pub takes_retractions: bool,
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

#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// Of any arguments of key types: the distinct combinations in which none is NULL.
    CountDistinct,
    /// Of one argument of a key type.
    ApproxCountDistinct,
    /// Of a number, date or timestamp. The result has its type, and is one of its values.
    Percentile { fraction: f64 },
    /// Of one argument of a key type. The result is a `List` of nullable `item`s, ascending.
    CollectSet,
}
