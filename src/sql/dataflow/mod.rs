//! Turns a plan into a dataflow of the shared operators, with Arrow arrays for rows.

mod aggregate;
mod evaluate;
mod keys;
mod meaning;
mod rank;
mod read;
mod show;
mod sort;
mod states;
mod write;

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::TimestampMicrosecondType;

use self::aggregate::SqlAggregation;
use self::keys::KeyCodec;
pub(super) use self::read::{TableSource, infer_columns};
pub(super) use self::show::stored_rows;
pub use self::write::Format;
pub(super) use self::write::{ResultOutput, Shelf, print};
use super::plan::{Deduplicate, Node, Operator, Plan, Table};
use crate::operators::{Aggregate, Deduplication, union};
use crate::runtime::{Block, Blocks, JobScope, Monitor, Rows, map_blocks};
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

    fn split_front(&mut self, count: usize) -> Self {
        let front = self.slice(0, count);
        *self = self.slice(count, self.num_rows() - count);
        front
    }

    fn describe(&self, row: usize) -> String {
        write::describe_row(self, row)
    }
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
    Renderer { tables: &plan.tables, scans, monitor: job.monitor() }.node(&plan.root)
}

struct Renderer<'a, 'scope> {
    tables: &'a [Table],
    scans: Vec<Option<Batches<'scope>>>,
    monitor: &'a Monitor,
}

impl<'scope> Renderer<'_, 'scope> {
    fn node(&self, node: &Node) -> Batches<'scope> {
        let (monitor, schema) = (self.monitor, Arc::clone(&node.schema));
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
            Operator::Deduplicate(deduplicate) => self.deduplicate(deduplicate),
            Operator::Aggregate(aggregate) => Aggregate {
                name: &aggregate.name,
                meaning: meaning::of_aggregate(aggregate, self.tables),
                aggregation: SqlAggregation::new(aggregate, schema),
                grouping: aggregate.grouping,
                watermarked: aggregate.watermarked,
                mode: aggregate.mode,
            }
            .apply(self.node(&aggregate.input), monitor),
            Operator::Sort { input, order, skip, limit } => {
                sort::sort(self.node(input), schema, order.clone(), *skip, *limit, monitor)
            }
            _ => unreachable!("not planned"),
        }
    }

    fn deduplicate(&self, plan: &Deduplicate) -> Batches<'scope> {
        fn times_of(column: usize) -> impl Fn(&Block<RecordBatch>) -> Cow<'_, [i64]> {
            move |block| times_in(&block.rows, column)
        }
        let codec = KeyCodec::new(&plan.input.schema, &plan.keys);
        let deduplication = Deduplication {
            name: &plan.name,
            meaning: meaning::of_deduplicate(plan, self.tables),
            retention: plan.retention,
            shape: codec.shape(),
            keys_of: move |rows: &RecordBatch| codec.encode(rows),
            times_of: plan.time.map(times_of),
        };
        deduplication.apply(self.node(&plan.input), self.monitor).0
    }
}
