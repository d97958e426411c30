//! Top N: an aggregate whose result is a list of rows, which is then spread out.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::aggregate::SqlAggregation;
use super::explode::explode;
use super::keys::KeyCodec;
use super::{Batches, rows_of};
use crate::operators::Aggregate;
use crate::runtime::{Block, Error, Meaning, Monitor, Stage, add_stage, map_blocks};
use crate::sql::plan::TopN;
use crate::state::Keys;
use crate::time::Time;

/// The aggregate, and the function that spreads its results out into rows of `output`.
pub(super) fn ranking<'a>(
    plan: &'a TopN,
    output: &SchemaRef,
    meaning: Meaning,
) -> (Aggregate<'a, SqlAggregation>, impl Fn(&Block<RecordBatch>) -> Block<RecordBatch> + use<>) {
    let (group, ranked) = output.fields().split_at(output.fields().len() - plan.columns.len() - 1);
    let with_last =
        |kind| Arc::new(Schema::new([group, &[Arc::new(Field::new("top", kind, true))]].concat()));
    let (row, last) = (DataType::Struct(ranked.into()), group.len());
    let aggregation =
        SqlAggregation::of_top(plan, with_last(DataType::new_list(row.clone(), true)));
    let (nested, output) = (with_last(row), Arc::clone(output));
    let spread = move |lists: &Block<RecordBatch>| {
        explode(lists, last, false, &nested).map_rows(|rows| {
            rows_of(
                &output,
                [&rows.columns()[..last], rows.column(last).as_struct().columns()].concat(),
                rows.num_rows(),
            )
        })
    };
    let TopN { name, grouping, watermarked, mode, takes_retractions, .. } = plan;
    (
        Aggregate {
            name,
            meaning,
            aggregation,
            grouping: *grouping,
            watermarked: *watermarked,
            mode: *mode,
            takes_retractions: *takes_retractions,
        },
        spread,
    )
}

pub(super) fn top<'scope>(
    plan: &TopN,
    input: Batches<'scope>,
    (output, meaning): (SchemaRef, Meaning),
    monitor: &Monitor,
) -> Batches<'scope> {
    let (aggregate, spread) = ranking(plan, &output, meaning);
    let rows = map_blocks(aggregate.apply(input, monitor), &plan.name, monitor, move |lists, _| {
        Ok([spread(&lists)])
    });
    if !plan.mode.has_retractions() {
        return rows;
    }
    add_stage(
        rows,
        &plan.name,
        monitor,
        Cancel { codec: KeyCodec::of_rows(&output), blocks: Vec::new() },
    )
}

/// A list that changes is retracted and emitted whole. This drops the rows that are in both.
struct Cancel {
    codec: KeyCodec,
    blocks: Vec<Block<RecordBatch>>,
}

impl Stage for Cancel {
    type Input = Block<RecordBatch>;
    type Output = Block<RecordBatch>;

    fn accept(
        &mut self,
        _: Time,
        block: Self::Input,
        _: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        self.blocks.push(block);
        Ok(())
    }

    fn finish(&mut self, _: Time, _: Time, output: &mut Vec<Self::Output>) -> Result<(), Error> {
        // A row has its group and its rank, so it comes at most once each way.
        let mut sightings = HashMap::<_, u8, foldhash::fast::RandomState>::default();
        let packed: Vec<_> =
            self.blocks.iter().map(|block| self.codec.encode(&block.rows)).collect();
        for (block, rows) in self.blocks.iter().zip(&packed) {
            (0..block.len()).for_each(|row| *sightings.entry(rows.key(row)).or_default() += 1);
        }
        for (block, rows) in self.blocks.drain(..).zip(&packed) {
            let keep: Vec<bool> =
                (0..block.len()).map(|row| sightings[&rows.key(row)] == 1).collect();
            output.extend(Some(block.retain(&keep)).filter(|block| !block.is_empty()));
        }
        Ok(())
    }
}
