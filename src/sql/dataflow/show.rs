//! An operator's stored state as rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};

use super::keys::{KeyCodec, PackedKeys};
use super::rank::from_optional_words;
use super::{aggregate, rows_of, top};
use crate::operators::join::Standing;
use crate::operators::session::bounded;
use crate::runtime::{Block, Checkpoint, Error, Meaning, Origin};
use crate::sql::plan::{Deduplicate, Node, Operator};
use crate::state::{Column, Entries};
use crate::time::NO_TIME;

type Shown = Result<(SchemaRef, Vec<RecordBatch>), Error>;

/// `None` if the plan under `node` has no operator called `name`.
pub(crate) fn stored_rows(node: &Node, name: &str, checkpoint: &Checkpoint) -> Option<Shown> {
    let (stored, schema) = (Stored { checkpoint, name }, Arc::clone(&node.schema));
    let rows = match &node.operator {
        Operator::Deduplicate(plan) if plan.name == name => return Some(stored.seen_keys(plan)),
        Operator::Lookup(plan) if plan.name == name => {
            return Some(stored.table(&plan.table.schema));
        }
        Operator::Aggregate(plan) if plan.name == name => {
            aggregate::grouped(plan, Arc::clone(&schema), Meaning::new())
                .open_groups(stored.entries(0), stored.watermark())
        }
        Operator::Sessions(plan) if plan.name == name => {
            let sessions = aggregate::sessions(plan, &schema, Meaning::new());
            stored.entries(0).map(|spans| bounded(&sessions.aggregation, &spans?)).collect()
        }
        Operator::TopN(plan) if plan.name == name => {
            let (ranking, spread) = top::ranking(plan, &schema, Meaning::new());
            let spread = |rows: RecordBatch| {
                let positions = vec![0; rows.num_rows()];
                spread(&Block {
                    rows,
                    times: Vec::new(),
                    positions,
                    origin: Origin::Result,
                    retraction: false,
                })
                .rows
            };
            ranking
                .open_groups(stored.entries(0), stored.watermark())
                .map(|lists| lists.into_iter().map(spread).collect())
        }
        Operator::Join(plan) if plan.name == name => {
            let (left, right) = (&plan.left.input.schema, &plan.right.input.schema);
            return Some(stored.sides(left, right));
        }
        operator => {
            return operator
                .inputs()
                .into_iter()
                .find_map(|input| stored_rows(input, name, checkpoint));
        }
    };
    Some(rows.map(|rows| (schema, rows)))
}

struct Stored<'a> {
    checkpoint: &'a Checkpoint,
    name: &'a str,
}

impl Stored<'_> {
    /// The live entries of one of the operator's arrangements.
    fn entries<V: Column>(
        &self,
        arrangement: usize,
    ) -> impl Iterator<Item = Result<Entries<PackedKeys, V>, Error>> {
        let workers = self
            .checkpoint
            .manifest
            .operators
            .get(self.name)
            .into_iter()
            .flat_map(|operator| &operator.shards);
        workers
            .flat_map(move |shards| shards[arrangement].read(&self.checkpoint.folder))
            .map(|entries| entries.map_err(Error::damaged))
    }

    fn watermark(&self) -> i64 {
        let shard = self
            .checkpoint
            .manifest
            .operators
            .get(self.name)
            .and_then(|operator| operator.shards.first()?.first());
        shard.map_or(NO_TIME, |shard| shard.watermark)
    }

    fn seen_keys(&self, plan: &Deduplicate) -> Shown {
        let (input, codec) = (&plan.input.schema, KeyCodec::new(&plan.input.schema, &plan.keys));
        let fields = plan.keys.iter().chain(&plan.time).map(|&column| input.field(column).clone());
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let rows = self.entries::<Vec<()>>(0).map(|entries| {
            let Entries { keys, times, .. } = entries?;
            let known = times.iter().map(|&time| (time > NO_TIME + 1).then_some(time));
            let column =
                plan.time.map(|time| from_optional_words(input.field(time).data_type(), known));
            Ok(rows_of(&schema, codec.decode(&keys).chain(column).collect(), times.len()))
        });
        Ok((Arc::clone(&schema), rows.collect::<Result<_, Error>>()?))
    }

    fn table(&self, schema: &SchemaRef) -> Shown {
        let unpack = |rows: Entries<_, PackedKeys>| {
            rows_of(schema, KeyCodec::of_rows(schema).decode(&rows.values).collect(), rows.len())
        };
        Ok((
            Arc::clone(schema),
            self.entries(0).map(|rows| rows.map(unpack)).collect::<Result<_, _>>()?,
        ))
    }

    /// Both sides of a join often have the same names, so each column is named after its side.
    fn sides(&self, left: &Schema, right: &Schema) -> Shown {
        let fields = [("left", left), ("right", right)].into_iter().flat_map(|(side, schema)| {
            let named = move |field: &FieldRef| {
                Field::clone(field).with_name(format!("{side}.{}", field.name()))
            };
            schema.fields().iter().map(named)
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let lefts = self.side(0, left, 0, &schema);
        let rows = lefts.chain(self.side(1, right, left.fields().len(), &schema));
        Ok((Arc::clone(&schema), rows.collect::<Result<_, _>>()?))
    }

    /// A join's rows of one side, from column `first` of `output`, with NULLs for the other side.
    fn side(
        &self,
        arrangement: usize,
        side: &Schema,
        first: usize,
        output: &SchemaRef,
    ) -> impl Iterator<Item = Result<RecordBatch, Error>> {
        self.entries::<(PackedKeys, Vec<Standing>)>(arrangement).map(move |rows| {
            let rows = rows?;
            let mut columns: Vec<ArrayRef> = output
                .fields()
                .iter()
                .map(|field| new_null_array(field.data_type(), rows.len()))
                .collect();
            columns.splice(
                first..first + side.fields().len(),
                KeyCodec::of_rows(side).decode(&rows.values.0),
            );
            Ok(rows_of(output, columns, rows.len()))
        })
    }
}
