//! `ORDER BY` and `LIMIT`: one worker gathers each batch's table, sorts it and cuts it.

use arrow::array::RecordBatch;
use arrow::compute::{SortColumn, concat_batches, lexsort_to_indices, take_record_batch};
use arrow::datatypes::SchemaRef;
use arrow::ipc::{reader::StreamReader, writer::StreamWriter};
use datafusion_physical_expr::PhysicalSortExpr;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::Batches;
use crate::runtime::{Block, Error, Monitor, Origin, Stage, add_stage, map_blocks, send};
use crate::sql::expression::describe_error;
use crate::time::Time;

pub(super) fn sort<'scope>(
    input: Batches<'scope>,
    schema: SchemaRef,
    order: Vec<PhysicalSortExpr>,
    skip: usize,
    limit: Option<usize>,
    monitor: &Monitor,
) -> Batches<'scope> {
    let gathered = map_blocks(input, "gather", monitor, |block, _| Ok([(0, Shipped(block.rows))]));
    add_stage(
        send(gathered),
        "sort",
        monitor,
        Sort { schema, order, skip, limit, parts: Vec::new() },
    )
}

struct Sort {
    schema: SchemaRef,
    order: Vec<PhysicalSortExpr>,
    skip: usize,
    limit: Option<usize>,
    parts: Vec<RecordBatch>,
}

impl Sort {
    fn sorted(&self, parts: &[RecordBatch]) -> datafusion_common::Result<RecordBatch> {
        let table = concat_batches(&self.schema, parts)?;
        let asked = self.order.iter().map(|key| key.evaluate_to_sort_column(&table));
        // Ties break by value, so that the order does not depend on which worker was first.
        let rest = table
            .columns()
            .iter()
            .map(|values| Ok(SortColumn { values: values.clone(), options: None }));
        let keys = asked.chain(rest).collect::<Result<Vec<_>, _>>()?;
        let order =
            lexsort_to_indices(&keys, self.limit.map(|limit| limit.saturating_add(self.skip)))?;
        let skip = self.skip.min(order.len());
        Ok(take_record_batch(&table, &order.slice(skip, order.len() - skip))?)
    }
}

impl Stage for Sort {
    type Input = Shipped;
    type Output = Block<RecordBatch>;

    fn accept(
        &mut self,
        _: Time,
        Shipped(rows): Self::Input,
        _: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        self.parts.push(rows);
        Ok(())
    }

    fn finish(&mut self, _: Time, _: Time, output: &mut Vec<Self::Output>) -> Result<(), Error> {
        let parts = std::mem::take(&mut self.parts);
        if !parts.is_empty() {
            let rows =
                self.sorted(&parts).map_err(|error| Error::BadResult(describe_error(&error)))?;
            let positions = (0..rows.num_rows() as u64).map(Block::position_of).collect();
            output.push(Block {
                rows,
                times: Vec::new(),
                positions,
                origin: Origin::Result,
                retraction: false,
            });
        }
        Ok(())
    }
}

/// Rows on their way to another worker. Between processes they travel as Arrow IPC.
#[derive(Clone)]
struct Shipped(RecordBatch);

impl Serialize for Shipped {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let encoded =
            StreamWriter::try_new(Vec::new(), self.0.schema_ref()).and_then(|mut writer| {
                writer.write(&self.0)?;
                writer.into_inner()
            });
        encoded.map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Shipped {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = Vec::<u8>::deserialize(deserializer)?;
        let rows =
            StreamReader::try_new(&*bytes, None).and_then(|mut reader| reader.next().transpose());
        rows.map_err(de::Error::custom)?.map(Self).ok_or_else(|| de::Error::custom("no rows"))
    }
}
