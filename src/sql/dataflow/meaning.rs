//! What each operator's state means, in terms of the files' own columns.
//!
//! Names of views and results, filters and paths play no part, so a checkpoint survives edits to
//! them. The wording is part of the stored format.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_physical_expr::expressions::Column;

use crate::operators::Grouping;
use crate::runtime::{Meaning, meaning};
use crate::sql::expression::{to_sql, type_name};
use crate::sql::plan::{
    AggregateCall, AggregateFunction, Deduplicate, Expression, Join, Node, Operator, Table,
};

/// Longer expressions stand by their checksum, so that nested views cannot make them explode.
const LONGEST: usize = 300;

pub(super) fn of(operator: &Operator, tables: &[Table]) -> Meaning {
    let inputs: Vec<_> =
        operator.inputs().into_iter().map(|node| (lineage(node, tables), &*node.schema)).collect();
    let typed = |input: usize, columns: &[usize]| {
        let (names, schema) = &inputs[input];
        list(columns.iter().map(|&column| {
            format!("{} {}", names[column], type_name(schema.field(column).data_type()))
        }))
    };
    let whole = |input: usize| typed(input, &Vec::from_iter(0..inputs[input].0.len()));
    let time = |input: usize, time: Option<usize>| {
        time.map(|time| inputs[input].0[time].clone()).unwrap_or_default()
    };
    let grouped =
        |keys, column| meaning([("keys", typed(0, keys)), ("event time", time(0, column))]);
    let calls = |calls: &[AggregateCall]| {
        let described = calls.iter().map(|aggregate| {
            format!("{} {}", call(aggregate, &inputs[0].0), type_name(&aggregate.result))
        });
        let arguments: Vec<usize> =
            calls.iter().flat_map(|aggregate| aggregate.arguments.clone()).collect();
        meaning([("aggregates", list(described)), ("arguments", typed(0, &arguments))])
    };
    let input = |takes_retractions| {
        meaning([(
            "input",
            if takes_retractions { "changing rows" } else { "final rows" }.to_owned(),
        )])
    };
    let parts = match operator {
        Operator::Deduplicate(plan) => vec![grouped(&plan.keys, plan.time)],
        Operator::Aggregate(plan) => vec![
            grouped(&plan.keys, plan.time),
            calls(&plan.aggregates),
            input(plan.takes_retractions),
        ],
        Operator::Sessions(plan) => vec![
            grouped(&plan.keys, Some(plan.time)),
            calls(&plan.aggregates),
            meaning([("gap", time(0, Some(plan.gap)))]),
        ],
        Operator::TopN(plan) => {
            let order =
                plan.order.iter().map(|(column, SortOptions { descending, nulls_first })| {
                    format!(
                        "{} {} NULLS {}",
                        typed(0, &[*column]),
                        if *descending { "DESC" } else { "ASC" },
                        if *nulls_first { "FIRST" } else { "LAST" }
                    )
                });
            let ranking = meaning([
                ("order", list(order)),
                ("columns", typed(0, &plan.columns)),
                ("limit", plan.limit.to_string()),
            ]);
            vec![grouped(&plan.keys, plan.time), ranking, input(plan.takes_retractions)]
        }
        Operator::Join(Join { left, right, condition, .. }) => {
            let columns = [&*inputs[0].0, &*inputs[1].0].concat();
            vec![meaning([
                (
                    "tables",
                    list(operator.inputs().into_iter().map(|side| first_table(side, tables))),
                ),
                ("keys", format!("{} = {}", typed(0, &left.keys), typed(1, &right.keys))),
                ("event time", list([time(0, left.time), time(1, right.time)].into_iter())),
                ("columns", format!("{}; {}", whole(0), whole(1))),
                (
                    "condition",
                    condition
                        .as_ref()
                        .map(|condition| substitute(condition, &columns))
                        .unwrap_or_default(),
                ),
            ])]
        }
        Operator::Lookup(plan) => {
            vec![meaning([("keys", typed(1, &plan.table_keys)), ("columns", whole(1))])]
        }
        _ => Vec::new(),
    };
    parts.into_iter().flatten().collect()
}

/// Tells apart the sides of a join that have the same columns.
fn first_table(node: &Node, tables: &[Table]) -> String {
    match node.operator {
        Operator::Scan { table } => tables[table].name.to_lowercase(),
        _ => first_table(node.operator.inputs()[0], tables),
    }
}

/// Each of a node's columns as an expression over stored columns.
fn lineage(node: &Node, tables: &[Table]) -> Vec<String> {
    match &node.operator {
        Operator::Scan { table } => {
            let table = &tables[*table];
            let stored =
                table.read.iter().map(|&column| table.stored[column].name().to_lowercase());
            let inputs: Vec<String> = stored.chain(["_metadata.file_name".to_owned()]).collect();
            table.columns.iter().map(|column| substitute(column, &inputs)).collect()
        }
        Operator::Project { input, columns } => {
            let inputs = lineage(input, tables);
            columns.iter().map(|column| substitute(column, &inputs)).collect()
        }
        Operator::Filter { input, .. }
        | Operator::Sort { input, .. }
        | Operator::Deduplicate(Deduplicate { input, .. }) => lineage(input, tables),
        Operator::Union { inputs } => {
            let branches: Vec<_> = inputs.iter().map(|input| lineage(input, tables)).collect();
            let either = |column: usize| {
                Vec::from_iter(
                    branches.iter().map(|branch| &*branch[column]).collect::<BTreeSet<_>>(),
                )
                .join(" or ")
            };
            (0..node.schema.fields().len()).map(either).map(shorten).collect()
        }
        Operator::Aggregate(plan) => results(
            &lineage(&plan.input, tables),
            plan.grouping,
            plan.time,
            &plan.keys,
            &plan.aggregates,
        ),
        Operator::Sessions(plan) => {
            let bounds = ["session_window.start", "session_window.end"].map(str::to_owned).to_vec();
            [
                bounds,
                results(
                    &lineage(&plan.input, tables),
                    Grouping::Whole,
                    None,
                    &plan.keys,
                    &plan.aggregates,
                ),
            ]
            .concat()
        }
        Operator::TopN(plan) => {
            let kept = results(
                &lineage(&plan.input, tables),
                plan.grouping,
                plan.time,
                &[&*plan.keys, &*plan.columns].concat(),
                &[],
            );
            [kept, vec!["row_number()".to_owned()]].concat()
        }
        Operator::Join(_) | Operator::Lookup(_) => {
            let sides = node.operator.inputs().into_iter().zip(["left", "right"]);
            sides
                .flat_map(|(input, side)| {
                    lineage(input, tables)
                        .into_iter()
                        .map(move |column| shorten(format!("{side}.{column}")))
                })
                .collect()
        }
        Operator::Now { input } => {
            [lineage(input, tables), vec!["current_timestamp()".to_owned()]].concat()
        }
        Operator::Explode { input, column, .. } => {
            let mut columns = lineage(input, tables);
            columns[*column] = shorten(format!("explode({})", columns[*column]));
            columns
        }
    }
}

fn results(
    inputs: &[String],
    grouping: Grouping,
    time: Option<usize>,
    keys: &[usize],
    calls: &[AggregateCall],
) -> Vec<String> {
    let times = match grouping {
        Grouping::Windows(_) | Grouping::Calendar(_) => {
            vec!["window.start".to_owned(), "window.end".to_owned()]
        }
        Grouping::Whole | Grouping::Instant => {
            time.iter().map(|&time| inputs[time].clone()).collect()
        }
    };
    let keys = keys.iter().map(|&key| inputs[key].clone());
    times
        .into_iter()
        .chain(keys)
        .chain(calls.iter().map(|aggregate| shorten(call(aggregate, inputs))))
        .collect()
}

fn substitute(expression: &Expression, inputs: &[String]) -> String {
    let renamed = Arc::clone(expression).transform(|part| {
        Ok(match part.downcast_ref::<Column>().map(Column::index) {
            Some(index) => {
                Transformed::yes(Arc::new(Column::new(&inputs[index], index)) as Expression)
            }
            None => Transformed::no(part),
        })
    });
    shorten(to_sql(renamed.as_ref().map_or(expression, |renamed| &renamed.data)))
}

fn call(call: &AggregateCall, inputs: &[String]) -> String {
    let name = match call.function {
        AggregateFunction::Count => "count",
        AggregateFunction::Sum => "sum",
        AggregateFunction::Avg => "avg",
        AggregateFunction::Min => "min",
        AggregateFunction::Max => "max",
        AggregateFunction::MinBy => "min_by",
        AggregateFunction::MaxBy => "max_by",
        AggregateFunction::Spread { sample: true, root: true } => "stddev",
        AggregateFunction::Spread { sample: false, root: true } => "stddev_pop",
        AggregateFunction::Spread { sample: true, root: false } => "variance",
        AggregateFunction::Spread { sample: false, root: false } => "var_pop",
        AggregateFunction::CountDistinct | AggregateFunction::ApproxCountDistinct => {
            "count_distinct"
        }
        AggregateFunction::Percentile { fraction } => &format!("percentile_{fraction}"),
        AggregateFunction::CollectSet => "collect_set",
    };
    let arguments = if call.arguments.is_empty() {
        "*".to_owned()
    } else {
        list(call.arguments.iter().map(|&column| inputs[column].clone()))
    };
    let filter = call.filter.map(|filter| format!(" FILTER (WHERE {})", inputs[filter]));
    format!("{name}({arguments}){}", filter.unwrap_or_default())
}

fn shorten(text: String) -> String {
    if text.len() <= LONGEST {
        text
    } else {
        format!("expression {:08x}", crc32fast::hash(text.as_bytes()))
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
