//! SQL's aggregates, sessions and rankings, as the shared operators take them.

mod datum;
mod functions;
mod rows;
mod sets;
mod states;

use std::{borrow::Cow, sync::Arc};

use arrow::array::{ArrayRef, RecordBatch, TimestampMicrosecondArray, make_comparator};
use arrow::datatypes::{DataType, Schema, SchemaRef};

use self::rows::RowEncoder;
use self::sets::Ranking;
use self::states::{StateColumn, StateColumns};
use super::keys::{KeyCodec, PackedKeys};
use super::rank::{from_optional_words, words_of};
use super::{rows_of, times_in};
use crate::operators::session::{SessionAggregation, Sessions};
use crate::operators::{Aggregate, Aggregation, Grouping};
use crate::runtime::{Block, Error, Meaning};
use crate::sql::expression::type_name;
use crate::sql::plan::{self, AggregateCall, AggregateFunction};
use crate::state::Entries;
use crate::time::Timestamp;

pub(super) fn grouped(
    plan: &plan::Aggregate,
    output: SchemaRef,
    meaning: Meaning,
) -> Aggregate<'_, SqlAggregation> {
    let &plan::Aggregate { grouping, time, watermarked, mode, takes_retractions, .. } = plan;
    let (input, calls) = (&plan.input.schema, calls(&plan.aggregates, &plan.input.schema));
    let aggregation = SqlAggregation {
        grouping,
        time,
        keys: KeyCodec::new(input, &plan.keys),
        calls,
        takes_retractions,
        sessions: None,
        output,
    };
    Aggregate {
        name: &plan.name,
        meaning,
        aggregation,
        grouping,
        watermarked,
        mode,
        takes_retractions,
    }
}

pub(super) fn sessions<'a>(
    plan: &'a plan::Sessions,
    output: &SchemaRef,
    meaning: Meaning,
) -> Sessions<'a, SqlAggregation> {
    let aggregation = SqlAggregation {
        grouping: Grouping::Whole,
        time: Some(plan.time),
        keys: KeyCodec::new(&plan.input.schema, &plan.keys),
        calls: calls(&plan.aggregates, &plan.input.schema),
        takes_retractions: false,
        sessions: Some((plan.gap, Arc::clone(output))),
        output: Arc::new(Schema::new(&output.fields()[2..])),
    };
    Sessions {
        name: &plan.name,
        meaning,
        aggregation,
        watermarked: plan.watermarked,
        mode: plan.mode,
    }
}

fn calls(aggregates: &[AggregateCall], input: &Schema) -> Vec<Call> {
    let argument = |call: &AggregateCall| {
        call.arguments
            .first()
            .map_or(DataType::Null, |&column| input.field(column).data_type().clone())
    };
    aggregates.iter().map(|call| Call::Function(call.clone(), argument(call))).collect()
}

enum Call {
    /// With the type of its first argument.
    Function(AggregateCall, DataType),
    Top(Ranking),
}

pub(super) struct SqlAggregation {
    grouping: Grouping,
    time: Option<usize>,
    keys: KeyCodec,
    calls: Vec<Call>,
    /// If so, a last column of states counts each group's rows.
    takes_retractions: bool,
    /// The column of gaps, and the output with a session's bounds.
    sessions: Option<(usize, SchemaRef)>,
    output: SchemaRef,
}

impl SqlAggregation {
    /// `output` ends with the list of each group's first rows.
    pub fn of_top(plan: &plan::TopN, output: SchemaRef) -> Self {
        let &plan::TopN { grouping, time, limit, takes_retractions, .. } = plan;
        let result = output.field(output.fields().len() - 1).data_type().clone();
        let calls = vec![Call::Top(Ranking {
            order: plan.order.clone(),
            columns: plan.columns.clone(),
            limit,
            result,
        })];
        Self {
            grouping,
            time,
            keys: KeyCodec::new(&plan.input.schema, &plan.keys),
            calls,
            takes_retractions,
            sessions: None,
            output,
        }
    }

    fn time_columns(&self, times: &[i64]) -> Vec<ArrayRef> {
        if self.grouping == Grouping::Instant {
            let known =
                times.iter().map(|&time| Timestamp::unless_null(time).map(Timestamp::as_micros));
            return vec![from_optional_words(self.output.field(0).data_type(), known)];
        }
        let (mut starts, mut ends) =
            (Vec::with_capacity(times.len()), Vec::with_capacity(times.len()));
        for run in times.chunk_by(|a, b| a == b) {
            let Some(window) = self.grouping.window(run[0]) else { return Vec::new() };
            starts.resize(starts.len() + run.len(), window.start.as_micros());
            ends.resize(starts.len(), window.end.as_micros());
        }
        if self.grouping == Grouping::Whole {
            Vec::new()
        } else {
            vec![timestamps(starts), timestamps(ends)]
        }
    }
}

fn timestamps(micros: Vec<i64>) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from(micros))
}

impl Aggregation for SqlAggregation {
    type Input = RecordBatch;
    type Keys = PackedKeys;
    type States = StateColumns;
    type Output = RecordBatch;

    fn shape(&self) -> Entries<PackedKeys, StateColumns> {
        let states = self.calls.iter().map(|call| match call {
            Call::Function(call, argument) => {
                functions::no_states(call, argument, self.takes_retractions)
            }
            Call::Top(_) if self.takes_retractions => StateColumn::Ranked(Vec::new()),
            Call::Top(_) => StateColumn::Best(Vec::new()),
        });
        let row_counts = self.takes_retractions.then(|| StateColumn::Count(Vec::new()));
        Entries::shaped(&self.keys.shape(), &StateColumns(states.chain(row_counts).collect()))
    }

    fn only_key(&self) -> Option<PackedKeys> {
        self.keys.only_key().filter(|_| self.grouping == Grouping::Whole)
    }

    fn times<'a>(&self, block: &'a Block<RecordBatch>) -> Cow<'a, [i64]> {
        times_in(&block.rows, self.time.expect("a grouping by time has a column"))
    }

    fn keys(&self, rows: &RecordBatch) -> PackedKeys {
        self.keys.encode(rows)
    }

    fn add(
        &self,
        states: &mut StateColumns,
        groups: &[u32],
        block: &Block<RecordBatch>,
    ) -> Result<(), Error> {
        for (index, states) in states.0.iter_mut().enumerate() {
            match (self.calls.get(index), states) {
                (Some(Call::Function(call, _)), states) => {
                    functions::add(states, groups, call, block)
                }
                (Some(Call::Top(ranking)), states) => {
                    let order =
                        RowEncoder::ordered(&block.rows, ranking.order.iter().copied(), false);
                    let kept = RowEncoder::new(&block.rows, &ranking.columns, false);
                    for (row, &group) in groups.iter().enumerate() {
                        let (ordering, position) = (order.datum(row), block.positions[row]);
                        match states {
                            StateColumn::Best(best) => {
                                best[group as usize]
                                    .add(ranking.limit, &ordering, position, || kept.datum(row))
                            }
                            StateColumn::Ranked(bags) => {
                                bags[group as usize].add((ordering, kept.datum(row)))
                            }
                            _ => unreachable!("a ranking keeps rows"),
                        }
                    }
                }
                (None, StateColumn::Count(counts)) => {
                    groups.iter().for_each(|&group| counts[group as usize].0 += 1)
                }
                (None, _) => unreachable!("only the row counts belong to no call"),
            }
        }
        Ok(())
    }

    fn is_empty(&self, states: &StateColumns, group: usize) -> bool {
        self.takes_retractions
            && matches!(states.0.last(), Some(StateColumn::Count(counts)) if counts[group].0 == 0)
            && self.only_key().is_none()
    }

    fn finish(
        &self,
        keys: &PackedKeys,
        times: &[i64],
        states: &StateColumns,
    ) -> Result<RecordBatch, Error> {
        let mut columns = self.time_columns(times);
        columns.extend(self.keys.decode(keys));
        let group_columns = columns.len();
        for (states, call) in states.0.iter().zip(&self.calls) {
            columns.push(match (call, states) {
                (Call::Function(call, argument), _) => functions::finish(states, call, argument)
                    .map_err(|row| overflow(call, &columns[..group_columns], row))?,
                (Call::Top(ranking), StateColumn::Best(best)) => {
                    ranking.finish(best.iter().map(|best| best.values()))
                }
                (Call::Top(ranking), StateColumn::Ranked(bags)) => {
                    let tallies: Vec<_> = bags.iter().map(|bag| bag.tally()).collect();
                    ranking.finish(tallies.iter().map(|tally| tally.all().map(|(_, row)| row)))
                }
                (Call::Top(_), _) => unreachable!("a ranking keeps rows"),
            });
        }
        Ok(rows_of(&self.output, columns, times.len()))
    }

    fn differ(&self, old: &RecordBatch, new: &RecordBatch) -> Result<Vec<bool>, Error> {
        let mut differ = vec![false; old.num_rows()];
        for (old, new) in old.columns().iter().zip(new.columns()).rev().take(self.calls.len()) {
            let compare = make_comparator(old, new, Default::default())
                .map_err(|error| Error::BadResult(error.to_string()))?;
            differ
                .iter_mut()
                .enumerate()
                .for_each(|(row, differs)| *differs = *differs || compare(row, row).is_ne());
        }
        Ok(differ)
    }
}

impl SessionAggregation for SqlAggregation {
    type Bounded = RecordBatch;

    fn gaps(&self, rows: &RecordBatch) -> Vec<i64> {
        let gaps = rows.column(self.sessions.as_ref().expect("sessions have a gap").0);
        let mut micros = words_of(gaps).into_owned();
        gaps.logical_nulls().iter().for_each(|valid| {
            micros.iter_mut().zip(valid).for_each(|(gap, is_valid)| *gap *= i64::from(is_valid))
        });
        micros
    }

    fn with_bounds(&self, results: RecordBatch, starts: &[i64], ends: &[i64]) -> RecordBatch {
        let (_, output) = self.sessions.as_ref().expect("sessions have bounds");
        rows_of(
            output,
            [&[timestamps(starts.to_vec()), timestamps(ends.to_vec())], results.columns()].concat(),
            starts.len(),
        )
    }
}

fn overflow(call: &AggregateCall, group: &[ArrayRef], row: usize) -> Error {
    let group: Vec<_> =
        group.iter().map(|column| super::write::describe_value(column, row)).collect();
    let name = if call.function == AggregateFunction::Sum { "a sum" } else { "an average" };
    Error::Overflow(format!(
        "{name} overflows {} in the group ({}); cast its argument to a wider DECIMAL or to DOUBLE",
        type_name(&call.result),
        group.join(", ")
    ))
}
