//! SQL's joins over the shared operators. Rows are kept packed, as keys are.

use std::{borrow::Cow, sync::Arc};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::SchemaRef;

use super::keys::{KeyCodec, PackedKeys};
use super::{Batches, evaluate, rows_of, times_in};
use crate::operators::join::{self, Enrichment, Join, JoinInput, Pairing, Side};
use crate::runtime::{Block, Error, Meaning, Monitor, Origin};
use crate::sql::plan::{self, Expression, JoinSide};
use crate::state::Keys;

pub(super) fn streams<'scope>(
    plan: &plan::Join,
    [lefts, rights]: [Batches<'scope>; 2],
    (output, meaning): (SchemaRef, Meaning),
    monitor: &Monitor,
) -> Batches<'scope> {
    let side = |side: &JoinSide| Side {
        input: Input::new(&side.input.schema, &side.keys, side.time),
        lifetime: side.lifetime,
        is_outer: side.is_outer,
        takes_retractions: side.takes_retractions,
    };
    let sides = [&plan.left, &plan.right]
        .map(|side| (KeyCodec::of_rows(&side.input.schema), Arc::clone(&side.input.schema)));
    let pairing = Pairs { sides, output, condition: plan.condition.clone() };
    Join {
        name: &plan.name,
        meaning,
        left: side(&plan.left),
        right: side(&plan.right),
        range: plan.range,
        pairing,
    }
    .apply(lefts, rights, monitor)
}

pub(super) fn lookup<'scope>(
    plan: &plan::Lookup,
    [stream, table]: [Batches<'scope>; 2],
    (output, meaning): (SchemaRef, Meaning),
    monitor: &Monitor,
) -> Batches<'scope> {
    let (keys, rows) = (
        KeyCodec::new(&plan.stream.schema, &plan.stream_keys),
        KeyCodec::of_rows(&plan.table.schema),
    );
    let stream = (stream, Lookup { keys, rows, output, condition: plan.condition.clone() });
    let table = (table, Input::new(&plan.table.schema, &plan.table_keys, None));
    join::lookup(stream, table, plan.is_outer, (&plan.name, meaning), monitor)
}

pub(super) struct Input {
    key_columns: Vec<usize>,
    keys: KeyCodec,
    rows: KeyCodec,
    time: Option<usize>,
}

impl Input {
    fn new(schema: &SchemaRef, keys: &[usize], time: Option<usize>) -> Self {
        Self {
            key_columns: keys.to_vec(),
            keys: KeyCodec::new(schema, keys),
            rows: KeyCodec::of_rows(schema),
            time,
        }
    }
}

impl JoinInput for Input {
    type Rows = RecordBatch;
    type Keys = PackedKeys;
    type Stored = PackedKeys;

    fn shape(&self) -> (PackedKeys, PackedKeys) {
        (self.keys.shape(), self.rows.shape())
    }

    fn keys(&self, rows: &RecordBatch) -> PackedKeys {
        self.keys.encode(rows)
    }

    fn null_keys(&self, rows: &RecordBatch) -> Option<Vec<bool>> {
        let masks = self.key_columns.iter().map(|&column| rows.column(column).logical_nulls());
        let valid = masks.fold(None, |all, mask| NullBuffer::union(all.as_ref(), mask.as_ref()));
        valid
            .filter(|valid| valid.null_count() > 0)
            .map(|valid| valid.iter().map(|is_valid| !is_valid).collect())
    }

    fn times<'a>(&self, block: &'a Block<RecordBatch>) -> Option<Cow<'a, [i64]>> {
        self.time.map(|column| times_in(&block.rows, column))
    }

    fn store(&self, rows: RecordBatch) -> PackedKeys {
        self.rows.encode(&rows)
    }

    fn same(&self, stored: &PackedKeys, row: usize, other: &PackedKeys, other_row: usize) -> bool {
        stored.same(row, other, other_row)
    }
}

struct Pairs {
    sides: [(KeyCodec, SchemaRef); 2],
    output: SchemaRef,
    condition: Option<Expression>,
}

impl Pairing<PackedKeys, PackedKeys> for Pairs {
    type Output = RecordBatch;

    fn pair(
        &self,
        left: Option<&PackedKeys>,
        right: Option<&PackedKeys>,
        len: usize,
    ) -> Result<(RecordBatch, Option<Vec<bool>>), Error> {
        let columns =
            self.sides.iter().zip([left, right]).flat_map(|((codec, schema), rows)| match rows {
                Some(rows) => codec.decode(rows).collect::<Vec<_>>(),
                None => schema
                    .fields()
                    .iter()
                    .map(|field| new_null_array(field.data_type(), len))
                    .collect(),
            });
        let rows = rows_of(&self.output, columns.collect(), len);
        let pairs = Block {
            rows,
            times: Vec::new(),
            positions: Vec::new(),
            origin: Origin::Result,
            retraction: false,
        };
        let keep = accepted(
            &pairs,
            self.condition.as_ref().filter(|_| left.is_some() && right.is_some()),
        )?;
        Ok((pairs.rows, keep))
    }
}

fn accepted(
    pairs: &Block<RecordBatch>,
    condition: Option<&Expression>,
) -> Result<Option<Vec<bool>>, Error> {
    condition
        .map(|condition| evaluate::in_block(pairs, |rows| evaluate::select(rows, condition)))
        .transpose()
}

struct Lookup {
    keys: KeyCodec,
    rows: KeyCodec,
    output: SchemaRef,
    condition: Option<Expression>,
}

impl Enrichment<Input> for Lookup {
    type Input = RecordBatch;
    type Table = Vec<ArrayRef>;
    type Output = RecordBatch;

    fn keys(&self, rows: &RecordBatch) -> PackedKeys {
        self.keys.encode(rows)
    }

    fn load(&self, table: PackedKeys) -> Vec<ArrayRef> {
        self.rows.decode(&table).collect()
    }

    fn enrich(
        &self,
        rows: RecordBatch,
        table: &Vec<ArrayRef>,
        partners: &[Option<u32>],
    ) -> RecordBatch {
        let partners: UInt32Array = partners.iter().collect();
        let added = table.iter().map(|column| {
            arrow::compute::take(column, &partners, None).expect("partners are rows of the table")
        });
        rows_of(
            &self.output,
            rows.columns().iter().cloned().chain(added).collect(),
            rows.num_rows(),
        )
    }

    fn accepts(&self, pairs: &Block<RecordBatch>) -> Result<Option<Vec<bool>>, Error> {
        accepted(pairs, self.condition.as_ref())
    }
}
