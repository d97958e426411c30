//! From bound relations to plan nodes that hold only the columns that the result needs.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion_physical_expr::PhysicalSortExpr;
use datafusion_sql::sqlparser::tokenizer::Span;

use super::error::{Result, refuse};
use super::modes;
use super::relation::{
    Aggregation, Deduplication, Joining, Output, Ranked, Relation, Side, Sorting, Step,
};
use super::table::DeclaredTable;
use crate::operators::Grouping;
use crate::runtime::Mode;
use crate::sql::expression::types::is_storable;
use crate::sql::expression::{Typed, type_name};
use crate::sql::plan::{
    Aggregate, AggregateCall, Deduplicate, Expression, Join, JoinSide, Lookup, Node, Operator,
    Sessions, Table, TopN, Watermark,
};

/// Positions among the columns of a relation.
type Columns = BTreeSet<usize>;

pub fn lower(
    result: &Relation,
    tables: &[DeclaredTable],
    mode: Mode,
) -> Result<(Node, Vec<Table>)> {
    let scanned = tables.iter().map(|table| {
        table.watermark.iter().filter(|w| !w.follows_wall_clock).map(|w| w.column).collect()
    });
    let (scanned, used) = (scanned.collect(), vec![false; tables.len()]);
    let mut lowering = Lowering { scanned, used, mode, ..Lowering::default() };
    let everything = (0..result.columns.len()).collect();
    // All uses of a table or a stateful step share one schema, known only after all have been seen.
    lowering.lower(result, &everything)?;
    lowering.names.clear();
    lowering.shared.values_mut().for_each(|shared| shared.lowered = None);
    let root = lowering.exactly(result, &everything)?.node;
    let tables = tables.iter().zip(&lowering.scanned).zip(lowering.used);
    let tables = tables.map(|((table, scanned), used)| lower_table(table, scanned, used));
    Ok((root, tables.collect::<Result<_>>()?))
}

fn lower_table(table: &DeclaredTable, scanned: &Columns, used: bool) -> Result<Table> {
    let columns = table.scanned();
    let values = || scanned.iter().map(|column| &columns[*column].value);
    let inputs = columns_in(values());
    Ok(Table {
        name: table.name.clone(),
        used,
        options: table.options.clone(),
        stored: table.stored.clone(),
        read: inputs.range(..table.stored.len()).copied().collect(),
        reads_file_name: inputs.contains(&table.stored.len()),
        columns: values().map(|value| renumber(value, &inputs)).collect::<Result<_>>()?,
        schema: schema(&columns, scanned),
        watermark: table.watermark.map(|w| Watermark { column: rank(scanned, w.column), ..w }),
    })
}

#[derive(Default)]
struct Lowering {
    /// For each table, the columns that some scan needs.
    scanned: Vec<Columns>,
    used: Vec<bool>,
    /// The stateful steps, by their identity and the mode in which they are wanted.
    shared: HashMap<(*const Step, Mode), Shared>,
    /// How many stateful operators of each kind there are so far.
    names: HashMap<&'static str, usize>,
    /// That of the step being lowered.
    mode: Mode,
}

/// A stateful step, which runs once for all uses of the view that it is in.
#[derive(Default)]
struct Shared {
    /// The columns that some use needs.
    wanted: Columns,
    lowered: Option<(Operator, Columns)>,
}

/// A node, and which columns of its relation it gives.
struct Lowered {
    node: Node,
    columns: Columns,
}

impl Lowering {
    /// Gives at least the `wanted` columns.
    fn lower(&mut self, relation: &Relation, wanted: &Columns) -> Result<Lowered> {
        let width = relation.columns.len();
        let (operator, columns) = match &*relation.step {
            Step::Scan { table } => {
                self.used[*table] = true;
                self.scanned[*table].extend(wanted);
                (Operator::Scan { table: *table }, self.scanned[*table].clone())
            }
            Step::Project { input, values } => {
                let values: Vec<_> = wanted.iter().map(|column| &values[*column]).collect();
                let input = self.lower(input, &columns_in(values.iter().copied()))?;
                return project(input, &values, relation, wanted);
            }
            Step::Filter { input, predicate } => {
                let input = self.lower(input, &(wanted | &columns_in([predicate])))?;
                let predicate = renumber(predicate, &input.columns)?;
                (Operator::Filter { input: Box::new(input.node), predicate }, input.columns)
            }
            Step::Union { inputs } => {
                let inputs = inputs.iter().map(|input| Ok(self.exactly(input, wanted)?.node));
                (Operator::Union { inputs: inputs.collect::<Result<_>>()? }, wanted.clone())
            }
            Step::Deduplicate(step) => {
                self.once(relation, wanted, |this, all| this.deduplicate(step, all))?
            }
            Step::Aggregate(step) => {
                self.once(relation, wanted, |this, all| this.aggregate(step, width, all))?
            }
            Step::Join(step) => self.once(relation, wanted, |this, all| this.join(step, all))?,
            Step::TopN(step) => {
                self.once(relation, wanted, |this, all| this.top(step, width, all))?
            }
            Step::Now { input, .. } => {
                let last = input.columns.len();
                let input = self.lower(input, &wanted.range(..last).copied().collect())?;
                if !wanted.contains(&last) {
                    return Ok(input);
                }
                (Operator::Now { input: Box::new(input.node) }, &input.columns | &[last].into())
            }
            Step::Explode { input, outer } => {
                let needed = wanted | &[input.columns.len() - 1].into();
                let input = Box::new(self.exactly(input, &needed)?.node);
                (Operator::Explode { input, column: needed.len() - 1, outer: *outer }, needed)
            }
            Step::Sort(step) => self.sort(step, wanted)?,
        };
        Ok(Lowered {
            node: Node { operator, schema: schema(&relation.columns, &columns) },
            columns,
        })
    }

    fn exactly(&mut self, relation: &Relation, wanted: &Columns) -> Result<Lowered> {
        let values: Vec<_> = wanted.iter().map(|column| &relation.columns[*column].value).collect();
        project(self.lower(relation, wanted)?, &values, relation, wanted)
    }

    /// Lowers a stateful step with `lower`, unless an earlier use has all that this one wants.
    fn once(
        &mut self,
        relation: &Relation,
        wanted: &Columns,
        lower: impl FnOnce(&mut Self, &Columns) -> Result<(Operator, Columns)>,
    ) -> Result<(Operator, Columns)> {
        // Only the results of an aggregate or a ranking depend on the mode.
        let mode = if relation.is_aggregated { self.mode } else { Mode::Append };
        let key = (Rc::as_ptr(&relation.step), mode);
        let shared = self.shared.entry(key).or_default();
        if let Some(lowered) = shared.lowered.as_ref().filter(|_| wanted.is_subset(&shared.wanted))
        {
            return Ok(lowered.clone());
        }
        let wanted = wanted | &shared.wanted;
        let lowered = lower(self, &wanted)?;
        self.shared.insert(key, Shared { wanted, lowered: Some(lowered.clone()) });
        Ok(lowered)
    }

    /// Lowers the input of a stateful step with `lower`.
    fn beneath(&mut self, lower: impl FnOnce(&mut Self) -> Result<Lowered>) -> Result<Lowered> {
        let mode = self.mode;
        self.mode = modes::beneath(mode);
        let lowered = lower(self);
        self.mode = mode;
        lowered
    }

    fn deduplicate(
        &mut self,
        step: &Deduplication,
        wanted: &Columns,
    ) -> Result<(Operator, Columns)> {
        let needed = wanted.iter().chain(&step.keys).chain(&step.time).copied().collect();
        let Lowered { node, columns } = self.exactly(&step.input, &needed)?;
        let deduplicate = Deduplicate {
            name: self.name("deduplicate"),
            input: Box::new(node),
            keys: ranks(&columns, &step.keys),
            time: step.time.map(|time| rank(&columns, time)),
            retention: step.retention,
        };
        Ok((Operator::Deduplicate(deduplicate), columns))
    }

    fn aggregate(
        &mut self,
        step: &Aggregation,
        width: usize,
        wanted: &Columns,
    ) -> Result<(Operator, Columns)> {
        let first_aggregate = width - step.aggregates.len();
        let kept =
            || wanted.range(first_aggregate..).map(|c| &step.aggregates[c - first_aggregate]);
        let arguments = kept().flat_map(|call| call.arguments.iter().chain(&call.filter));
        let needed =
            arguments.chain(&step.keys).chain(&step.time).chain(&step.gap).copied().collect();
        let Lowered { node, columns } = self.beneath(|this| this.lower(&step.input, &needed))?;
        let aggregates = kept().map(|call| AggregateCall {
            arguments: ranks(&columns, &call.arguments),
            filter: call.filter.map(|filter| rank(&columns, filter)),
            ..call.clone()
        });
        let (input, keys) = (Box::new(node), ranks(&columns, &step.keys));
        let [time, gap] = [step.time, step.gap].map(|column| Some(rank(&columns, column?)));
        let (aggregates, watermarked, mode) = (aggregates.collect(), step.watermarked, self.mode);
        let operator = if let (Some(time), Some(gap)) = (time, gap) {
            let name = self.name("session");
            Operator::Sessions(Sessions {
                name,
                input,
                time,
                gap,
                watermarked,
                keys,
                aggregates,
                mode,
            })
        } else {
            let is_windowed = matches!(step.grouping, Grouping::Windows(_) | Grouping::Calendar(_));
            Operator::Aggregate(Aggregate {
                name: self.name(if is_windowed { "window" } else { "group" }),
                input,
                grouping: step.grouping,
                time,
                watermarked,
                keys,
                aggregates,
                mode,
                takes_retractions: modes::changes(&step.input, mode),
            })
        };
        Ok((operator, (0..first_aggregate).chain(wanted.clone()).collect()))
    }

    fn top(
        &mut self,
        step: &Ranked,
        width: usize,
        wanted: &Columns,
    ) -> Result<(Operator, Columns)> {
        let first = width - 1 - step.input.columns.len();
        let kept: Vec<_> = wanted.range(first..width - 1).map(|column| column - first).collect();
        require_storable(&step.input, &kept, step.span)?;
        let order = step.order.iter().map(|(column, _)| column);
        let needed = order.chain(&kept).chain(&step.keys).chain(&step.time).copied().collect();
        let Lowered { node, columns } = self.beneath(|this| this.exactly(&step.input, &needed))?;
        let top = TopN {
            name: self.name("top"),
            input: Box::new(node),
            grouping: step.grouping,
            time: step.time.map(|time| rank(&columns, time)),
            watermarked: step.watermarked,
            keys: ranks(&columns, &step.keys),
            order: step
                .order
                .iter()
                .map(|(key, options)| (rank(&columns, *key), *options))
                .collect(),
            columns: ranks(&columns, &kept),
            limit: step.limit.unwrap_or(usize::MAX),
            mode: self.mode,
            takes_retractions: modes::changes(&step.input, self.mode),
        };
        Ok((Operator::TopN(top), (0..first).chain(wanted.clone()).chain([width - 1]).collect()))
    }

    fn join(&mut self, step: &Joining, wanted: &Columns) -> Result<(Operator, Columns)> {
        let (width, needed) =
            (step.left.input.columns.len(), wanted | &columns_in(&step.condition));
        let of_left = needed.range(..width).copied().collect();
        let of_right = needed.range(width..).map(|column| column - width).collect();
        let (left, mut columns) = self.side(&step.left, of_left, !step.is_lookup(), step.span)?;
        let (right, of_right) = self.side(&step.right, of_right, true, step.span)?;
        columns.extend(of_right.iter().map(|column| column + width));
        let condition = step.condition.as_ref().map(|rest| renumber(rest, &columns)).transpose()?;
        let operator = if step.is_lookup() {
            Operator::Lookup(Lookup {
                name: self.name("lookup"),
                stream: left.input,
                table: right.input,
                stream_keys: left.keys,
                table_keys: right.keys,
                condition,
                is_outer: left.is_outer,
            })
        } else {
            Operator::Join(Join {
                name: self.name("join"),
                left,
                right,
                range: step.range,
                condition,
            })
        };
        Ok((operator, columns))
    }

    fn side(
        &mut self,
        side: &Side,
        mut needed: Columns,
        is_stored: bool,
        span: Span,
    ) -> Result<(JoinSide, Columns)> {
        needed.extend(side.keys.iter().chain(&side.time));
        let Lowered { node, columns } = if is_stored {
            require_storable(&side.input, &needed, span)?;
            self.beneath(|this| this.exactly(&side.input, &needed))?
        } else {
            self.exactly(&side.input, &needed)?
        };
        let side = JoinSide {
            input: Box::new(node),
            keys: ranks(&columns, &side.keys),
            time: side.time.map(|time| rank(&columns, time)),
            lifetime: side.lifetime,
            is_outer: side.is_outer,
            takes_retractions: modes::changes(&side.input, self.mode),
        };
        Ok((side, columns))
    }

    fn sort(&mut self, step: &Sorting, wanted: &Columns) -> Result<(Operator, Columns)> {
        let needed = step.order.iter().map(|(column, _)| *column).chain(wanted.clone()).collect();
        let Lowered { node, columns } = self.exactly(&step.input, &needed)?;
        let order = step.order.iter().map(|(column, options)| {
            Ok(PhysicalSortExpr::new(
                renumber(&step.input.columns[*column].value, &columns)?,
                *options,
            ))
        });
        let order = order.collect::<Result<_>>()?;
        Ok((
            Operator::Sort { input: Box::new(node), order, skip: step.skip, limit: step.limit },
            columns,
        ))
    }

    fn name(&mut self, kind: &'static str) -> String {
        let count = self.names.entry(kind).or_default();
        *count += 1;
        if *count == 1 { kind.to_owned() } else { format!("{kind}_{count}") }
    }
}

/// Only now is it known which columns a join or a ranking has to hold.
fn require_storable<'a>(
    input: &Relation,
    held: impl IntoIterator<Item = &'a usize>,
    span: Span,
) -> Result<()> {
    let mut held = held.into_iter().map(|column| &input.columns[*column]);
    let Some(Output { name, value, .. }) = held.find(|c| !is_storable(&c.value.data_type)) else {
        return Ok(());
    };
    refuse(
        span,
        format!("a join or a ranking cannot hold {name}, of type {}", type_name(&value.data_type)),
        format!("leave it out, or first select plain values in a view: {}", super::FLATTEN),
    )
}

/// Computes the `wanted` columns of `relation` as `values`, unless `input` is just that already.
fn project(
    input: Lowered,
    values: &[&Typed],
    relation: &Relation,
    wanted: &Columns,
) -> Result<Lowered> {
    let schema = schema(&relation.columns, wanted);
    let unchanged =
        values.iter().map(|value| value.as_column()).eq(input.columns.iter().map(|c| Some(*c)));
    if unchanged && schema == input.node.schema {
        return Ok(Lowered { node: input.node, columns: wanted.clone() });
    }
    let columns =
        values.iter().map(|value| renumber(value, &input.columns)).collect::<Result<_>>()?;
    let operator = Operator::Project { input: Box::new(input.node), columns };
    Ok(Lowered { node: Node { operator, schema }, columns: wanted.clone() })
}

fn schema(columns: &[Output], kept: &Columns) -> SchemaRef {
    let kept = kept.iter().map(|position| &columns[*position]);
    let fields = kept.map(|column| Field::new(&column.name, column.value.data_type.clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

fn columns_in<'a>(values: impl IntoIterator<Item = &'a Typed>) -> Columns {
    values.into_iter().flat_map(Typed::columns).collect()
}

/// Where `column` ends up once only `kept` remain.
fn rank(kept: &Columns, column: usize) -> usize {
    kept.range(..column).count()
}

fn ranks(kept: &Columns, columns: &[usize]) -> Vec<usize> {
    columns.iter().map(|column| rank(kept, *column)).collect()
}

fn renumber(value: &Typed, kept: &Columns) -> Result<Expression> {
    Ok(value.renumbered(|column| rank(kept, column))?.expression)
}
