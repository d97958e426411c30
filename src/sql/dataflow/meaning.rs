//! What each operator's state means, in terms of the files' own columns.
//!
//! Names of views and results, filters and paths play no part, so a checkpoint survives edits to
//! them. The wording is part of the stored format.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_physical_expr::expressions::Column;

use crate::operators::Grouping;
use crate::runtime::{Meaning, meaning};
use crate::sql::expression::{to_sql, type_name};
use crate::sql::plan::{
    Aggregate, AggregateCall, AggregateFunction, Deduplicate, Expression, Node, Operator, Table,
};

/// Longer expressions stand by their checksum, so that nested views cannot make them explode.
const LONGEST: usize = 300;

pub(super) fn of_deduplicate(plan: &Deduplicate, tables: &[Table]) -> Meaning {
    of_keys(&lineage(&plan.input, tables), &plan.input.schema, &plan.keys, plan.time)
}

pub(super) fn of_aggregate(plan: &Aggregate, tables: &[Table]) -> Meaning {
    let inputs = lineage(&plan.input, tables);
    let calls = plan
        .aggregates
        .iter()
        .map(|aggregate| format!("{} {}", call(aggregate, &inputs), type_name(&aggregate.result)));
    let orderings = plan.aggregates.iter().flat_map(|aggregate| &aggregate.arguments);
    let types = orderings.map(|&column| type_name(plan.input.schema.field(column).data_type()));
    let mut described = of_keys(&inputs, &plan.input.schema, &plan.keys, plan.time);
    described.extend(meaning([("aggregates", list(calls)), ("argument types", list(types))]));
    described
}

pub(super) fn of_keys(
    inputs: &[String],
    schema: &Schema,
    keys: &[usize],
    time: Option<usize>,
) -> Meaning {
    let typed = keys
        .iter()
        .map(|&key| format!("{} {}", inputs[key], type_name(schema.field(key).data_type())));
    meaning([
        ("keys", list(typed)),
        ("event time", time.map(|time| inputs[time].clone()).unwrap_or_default()),
    ])
}

/// Each of a node's columns as an expression over stored columns.
pub(super) fn lineage(node: &Node, tables: &[Table]) -> Vec<String> {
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
        Operator::Aggregate(plan) => {
            let inputs = lineage(&plan.input, tables);
            let times = match plan.grouping {
                Grouping::Windows(_) => vec!["window.start".to_owned(), "window.end".to_owned()],
                _ => plan.time.iter().map(|&time| inputs[time].clone()).collect(),
            };
            let keys = plan.keys.iter().map(|&key| inputs[key].clone());
            times
                .into_iter()
                .chain(keys)
                .chain(plan.aggregates.iter().map(|aggregate| shorten(call(aggregate, &inputs))))
                .collect()
        }
        _ => unreachable!("not planned"),
    }
}

pub(super) fn substitute(expression: &Expression, inputs: &[String]) -> String {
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
        _ => unreachable!("not planned"),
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

pub(super) fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
