//! An operator's stored state as rows.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};

use super::aggregate::SqlAggregation;
use super::keys::{KeyCodec, PackedKeys};
use super::rank::from_optional_words;
use crate::operators::Aggregate;
use crate::runtime::{Checkpoint, Error, Meaning};
use crate::sql::plan::{Deduplicate, Node, Operator};
use crate::state::{Column, Entries, Keys};
use crate::time::{NO_TIME, Timestamp};

/// `None` if the plan under `node` has no operator called `name`.
pub(crate) fn stored_rows(
    node: &Node,
    name: &str,
    checkpoint: &Checkpoint,
) -> Option<Result<(SchemaRef, Vec<RecordBatch>), Error>> {
    match &node.operator {
        Operator::Deduplicate(plan) if plan.name == name => Some(seen_keys(plan, checkpoint)),
        Operator::Aggregate(plan) if plan.name == name => {
            let aggregate = Aggregate {
                name,
                meaning: Meaning::new(),
                aggregation: SqlAggregation::new(plan, Arc::clone(&node.schema)),
                grouping: plan.grouping,
                watermarked: plan.watermarked,
                mode: plan.mode,
            };
            let rows =
                aggregate.open_groups(entries(checkpoint, name, 0), watermark(checkpoint, name));
            Some(rows.map(|rows| (Arc::clone(&node.schema), rows)))
        }
        operator => {
            operator.inputs().into_iter().find_map(|input| stored_rows(input, name, checkpoint))
        }
    }
}

/// The live entries of one of an operator's arrangements.
pub(super) fn entries<'a, K: Keys, V: Column>(
    checkpoint: &'a Checkpoint,
    name: &str,
    arrangement: usize,
) -> impl Iterator<Item = Result<Entries<K, V>, Error>> + use<'a, K, V> {
    let workers =
        checkpoint.manifest.operators.get(name).into_iter().flat_map(|operator| &operator.shards);
    workers
        .flat_map(move |shards| shards[arrangement].read(&checkpoint.folder))
        .map(|entries| entries.map_err(Error::damaged))
}

fn watermark(checkpoint: &Checkpoint, name: &str) -> i64 {
    let shard = checkpoint
        .manifest
        .operators
        .get(name)
        .and_then(|operator| operator.shards.first()?.first());
    shard.map_or(NO_TIME, |shard| shard.watermark)
}

fn seen_keys(
    plan: &Deduplicate,
    checkpoint: &Checkpoint,
) -> Result<(SchemaRef, Vec<RecordBatch>), Error> {
    let (input, codec) = (&plan.input.schema, KeyCodec::new(&plan.input.schema, &plan.keys));
    let fields = plan.keys.iter().chain(&plan.time).map(|&column| input.field(column).clone());
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let rows = entries::<PackedKeys, Vec<()>>(checkpoint, &plan.name, 0).map(|entries| {
        let entries = entries?;
        let times = entries.times.iter().map(|&time| {
            Timestamp::unless_null(time).filter(|_| time > NO_TIME + 1).map(Timestamp::as_micros)
        });
        let times = plan.time.map(|time| from_optional_words(input.field(time).data_type(), times));
        let options = RecordBatchOptions::new().with_row_count(Some(entries.len()));
        let rows = RecordBatch::try_new_with_options(
            Arc::clone(&schema),
            codec.decode(&entries.keys).chain(times).collect(),
            &options,
        );
        rows.map_err(|error| Error::BadResult(error.to_string()))
    });
    Ok((Arc::clone(&schema), rows.collect::<Result<_, _>>()?))
}
