//! Turns a plan into a dataflow of the shared operators, with Arrow arrays for rows.

mod aggregate;
mod evaluate;
mod explode;
mod join;
mod keys;
mod meaning;
mod rank;
mod read;
#[cfg(feature = "cli")]
mod show;
mod sort;
mod top;
mod write;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, TimestampMicrosecondArray,
    UInt32Array,
};
use arrow::datatypes::{SchemaRef, TimestampMicrosecondType};

use self::keys::KeyCodec;
pub(super) use self::read::{TableSource, infer_columns};
#[cfg(feature = "cli")]
pub(super) use self::show::stored_rows;
pub use self::write::Format;
pub(super) use self::write::{ResultOutput, Shelf};
#[cfg(feature = "cli")]
pub use self::write::{RowWriter, clear_parts};
use super::plan::{Deduplicate, Node, Operator, Plan, Table};
use crate::operators::{Deduplication, union};
use crate::runtime::{Block, Blocks, JobScope, Meaning, Monitor, Rows, map_blocks};
use crate::time::NO_TIME;

type Batches<'scope> = Blocks<'scope, RecordBatch>;

impl Rows for RecordBatch {
    fn count(&self) -> usize {
        self.num_rows()
    }

    fn retain(self, keep: &[bool]) -> Self {
        let mask = arrow::buffer::BooleanBuffer::collect_bool(keep.len(), |row| keep[row]);
        arrow::compute::filter_record_batch(&self, &BooleanArray::new(mask, None))
            .expect("a flag for each row")
    }

    fn gather(&self, rows: &[u32]) -> Self {
        let rows = UInt32Array::from(rows.to_vec());
        let take = |column| arrow::compute::take(column, &rows, None).expect("rows of this block");
        rows_of(
            self.schema_ref(),
            self.columns().iter().map(|column| take(&**column)).collect(),
            rows.len(),
        )
    }

    fn split_front(&mut self, count: usize) -> Self {
        let front = self.slice(0, count);
        *self = self.slice(count, self.num_rows() - count);
        front
    }

    fn describe(&self, row: usize) -> String {
        write::describe_row(self, row)
    }
}

/// `len` rows, even if there are no columns.
fn rows_of(schema: &SchemaRef, columns: Vec<ArrayRef>, len: usize) -> RecordBatch {
    let options = RecordBatchOptions::new().with_row_count(Some(len));
    RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)
        .expect("columns have their planned types")
}

/// A `TIMESTAMP` column as the operators take it.
fn times_in(rows: &RecordBatch, column: usize) -> Cow<'_, [i64]> {
    let times = rows.column(column).as_primitive::<TimestampMicrosecondType>();
    match arrow::array::Array::null_count(times) {
        0 => Cow::Borrowed(times.values()),
        _ => times.iter().map(|time| time.unwrap_or(NO_TIME)).collect(),
    }
}

/// Builds the dataflow of `plan`. `sources` has one for each table that is used.
pub(super) fn render<'scope>(
    plan: &Plan,
    sources: &[Option<Arc<TableSource>>],
    job: &JobScope<'scope>,
) -> Batches<'scope> {
    let read = |source: &Arc<TableSource>| {
        job.add_table(Some(source.name()), Arc::clone(source), source.settings())
    };
    let scans = sources.iter().map(|source| source.as_ref().map(read)).collect();
    Renderer { tables: &plan.tables, scans, stateful: HashMap::new(), monitor: job.monitor() }
        .node(&plan.root)
}

struct Renderer<'a, 'scope> {
    tables: &'a [Table],
    scans: Vec<Option<Batches<'scope>>>,
    /// The results of the stateful operators so far, by name.
    stateful: HashMap<String, Batches<'scope>>,
    monitor: &'a Monitor,
}

impl<'scope> Renderer<'_, 'scope> {
    fn node(&mut self, node: &Node) -> Batches<'scope> {
        let Some(name) = node.operator.name() else { return self.build(node) };
        if !self.stateful.contains_key(name) {
            let results = self.build(node);
            self.stateful.insert(name.to_owned(), results);
        }
        self.stateful[name].clone()
    }

    fn build(&mut self, node: &Node) -> Batches<'scope> {
        let (monitor, tables, schema) = (self.monitor, self.tables, Arc::clone(&node.schema));
        let described = || meaning::of(&node.operator, tables);
        match &node.operator {
            Operator::Scan { table } => {
                self.scans[*table].clone().expect("a scanned table is used")
            }
            Operator::Project { input, columns } => {
                let columns = columns.clone();
                map_blocks(self.node(input), "project", monitor, move |block, _| {
                    let rows = evaluate::in_block(&block, |rows| {
                        evaluate::project(rows, &columns, &schema)
                    })?;
                    Ok([block.map_rows(|_| rows)])
                })
            }
            Operator::Filter { input, predicate } => {
                let predicate = Arc::clone(predicate);
                map_blocks(self.node(input), "filter", monitor, move |block, _| {
                    let keep =
                        evaluate::in_block(&block, |rows| evaluate::select(rows, &predicate))?;
                    Ok(Some(block.retain(&keep)).filter(|block| !block.is_empty()))
                })
            }
            Operator::Union { inputs } => {
                union(inputs.iter().map(|input| self.node(input)).collect(), monitor)
            }
            Operator::Deduplicate(deduplicate) => self.deduplicate(deduplicate, described()),
            Operator::Aggregate(plan) => {
                aggregate::grouped(plan, schema, described()).apply(self.node(&plan.input), monitor)
            }
            Operator::Sessions(plan) => aggregate::sessions(plan, &schema, described())
                .apply(self.node(&plan.input), monitor),
            Operator::TopN(plan) => {
                top::top(plan, self.node(&plan.input), (schema, described()), monitor)
            }
            Operator::Join(plan) => join::streams(
                plan,
                [&plan.left.input, &plan.right.input].map(|input| self.node(input)),
                (schema, described()),
                monitor,
            ),
            Operator::Lookup(plan) => join::lookup(
                plan,
                [&plan.stream, &plan.table].map(|input| self.node(input)),
                (schema, described()),
                monitor,
            ),
            Operator::Now { input } => {
                let clock = monitor.clone();
                map_blocks(self.node(input), "now", monitor, move |block, now| {
                    let times = TimestampMicrosecondArray::from_value(
                        clock.wall_clock(now.outer).as_micros(),
                        block.len(),
                    );
                    Ok([block.map_rows(|rows| {
                        rows_of(
                            &schema,
                            [rows.columns(), &[Arc::new(times)]].concat(),
                            rows.num_rows(),
                        )
                    })])
                })
            }
            &Operator::Explode { ref input, column, outer } => {
                map_blocks(self.node(input), "explode", monitor, move |block, _| {
                    Ok(Some(explode::explode(&block, column, outer, &schema))
                        .filter(|block| !block.is_empty()))
                })
            }
            Operator::Sort { input, order, skip, limit } => {
                sort::sort(self.node(input), schema, order.clone(), *skip, *limit, monitor)
            }
        }
    }

    fn deduplicate(&mut self, plan: &Deduplicate, meaning: Meaning) -> Batches<'scope> {
        fn times_of(column: usize) -> impl Fn(&Block<RecordBatch>) -> Cow<'_, [i64]> {
            move |block| times_in(&block.rows, column)
        }
        let codec = KeyCodec::new(&plan.input.schema, &plan.keys);
        let deduplication = Deduplication {
            name: &plan.name,
            meaning,
            retention: plan.retention,
            shape: codec.shape(),
            keys_of: move |rows: &RecordBatch| codec.encode(rows),
            times_of: plan.time.map(times_of),
        };
        deduplication.apply(self.node(&plan.input), self.monitor).0
    }
}
