//! A plan as rows for `ebbtide explain`: each operator, the state it holds and when that is freed.

use arrow::datatypes::Schema;

use super::expression::to_sql;
use super::plan::{Aggregate, Deduplicate, Expression, Node, Operator, Plan, Table};
use crate::operators::{Grouping, Retention};
use crate::runtime::Mode;

/// One operator of a job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ExplainRow {
    /// 0 for the result; an operator's inputs follow it, one deeper.
    pub depth: usize,
    /// Its kind, or the name that its state is saved under.
    pub operator: String,
    /// What it computes.
    pub detail: String,
    /// What it keeps between batches; empty if nothing.
    pub state: String,
    /// When that is freed.
    pub freed: String,
}

pub(crate) fn explain(plan: &Plan) -> Vec<ExplainRow> {
    let mut rows = Vec::new();
    let mut pending = vec![(&plan.root, 0)];
    while let Some((node, depth)) = pending.pop() {
        let (row, inputs) = describe(node, &plan.tables);
        rows.push(ExplainRow { depth, ..row });
        pending.extend(inputs.iter().rev().map(|input| (input, depth + 1)));
    }
    rows
}

fn describe<'a>(node: &'a Node, tables: &[Table]) -> (ExplainRow, &'a [Node]) {
    let one = std::slice::from_ref::<Node>;
    match &node.operator {
        Operator::Scan { table } => (stateless("scan", scan(&tables[*table])), &[]),
        Operator::Project { input, columns } => (
            stateless("project", list(named(columns, &node.schema).map(|(sql, _)| sql))),
            one(input),
        ),
        Operator::Filter { input, predicate } => {
            (stateless("filter", to_sql(predicate)), one(input))
        }
        Operator::Union { inputs } => {
            (stateless("union", format!("{} inputs", inputs.len())), inputs)
        }
        Operator::Deduplicate(step) => (deduplicate(step), one(&step.input)),
        Operator::Aggregate(step) => (aggregate(step, &node.schema), one(&step.input)),
        Operator::Sort { input, order, skip, limit } => {
            let keys = order.iter().map(|key| format!("{} {}", to_sql(&key.expr), key.options));
            let parts = [
                (!order.is_empty()).then(|| format!("by {}", list(keys))),
                (*skip > 0).then(|| format!("skip {skip}")),
                limit.map(|limit| format!("limit {limit}")),
            ];
            (stateless("sort", sentence(parts)), one(input))
        }
        _ => unreachable!("not planned"),
    }
}

fn stateless(operator: &str, detail: String) -> ExplainRow {
    ExplainRow { operator: operator.to_owned(), detail, ..ExplainRow::default() }
}

fn scan(table: &Table) -> String {
    let read = table.read.iter().map(|column| table.stored[*column].name().clone());
    let computed = named(&table.columns, &table.schema).filter(|(_, renamed)| *renamed);
    let computed: Vec<_> = computed.map(|(sql, _)| sql).collect();
    sentence([
        Some(format!("{}: {}", table.name, list(read))),
        (!computed.is_empty()).then(|| list(computed)),
        table.watermark.map(|watermark| {
            format!(
                "watermark {} - {}",
                table.schema.field(watermark.column).name(),
                watermark.delay
            )
        }),
    ])
}

fn deduplicate(step: &Deduplicate) -> ExplainRow {
    let name = |column: &usize| step.input.schema.field(*column).name().clone();
    let time = step.time.as_ref().map(name);
    let time_key = time.clone().filter(|_| step.retention == Retention::UntilEventTime);
    let keys = list(step.keys.iter().map(name).chain(time_key));
    let freed = match (step.retention, &time) {
        (Retention::UntilEventTime, Some(time)) => format!("when the watermark reaches {time}"),
        (Retention::Within(delay), Some(time)) => {
            format!("when the watermark reaches {time} + {delay}")
        }
        _ => "never".to_owned(),
    };
    let detail = sentence([
        Some(format!("on {keys}")),
        time.map(|time| format!("drops rows late by {time}")),
    ]);
    ExplainRow { state: format!("each {keys} seen"), freed, ..stateless(&step.name, detail) }
}

fn aggregate(step: &Aggregate, output: &Schema) -> ExplainRow {
    let name = |column: &usize| step.input.schema.field(*column).name().clone();
    let time = step.time.as_ref().map(name).unwrap_or_default();
    let (division, unit, end) = match step.grouping {
        Grouping::Whole => (None, None, ""),
        Grouping::Instant => (Some(format!("each {time}")), Some(time.clone()), time.as_str()),
        Grouping::Windows(windows) => {
            (Some(format!("{windows} on {time}")), Some("window".to_owned()), "the window's end")
        }
        _ => unreachable!("not planned"),
    };
    let results = &output.fields()[output.fields().len() - step.aggregates.len()..];
    let detail = sentence([
        division,
        (!step.keys.is_empty()).then(|| format!("by {}", list(step.keys.iter().map(name)))),
        (!results.is_empty()).then(|| list(results.iter().map(|field| field.name().clone()))),
    ]);
    let group: Vec<_> = unit.into_iter().chain(step.keys.iter().map(name)).collect();
    let state = if group.is_empty() {
        "one row".to_owned()
    } else {
        format!("a row for each {}", list(group))
    };
    let freed = match step.mode {
        _ if step.watermarked => format!("when the watermark reaches {end}"),
        Mode::Append => "at the end of input".to_owned(),
        _ => "never".to_owned(),
    };
    ExplainRow { state, freed, ..stateless(&step.name, detail) }
}

/// Each expression as SQL, and whether it needed an `AS` to get its column's name.
fn named(columns: &[Expression], schema: &Schema) -> impl Iterator<Item = (String, bool)> {
    columns.iter().map(to_sql).zip(schema.fields()).map(|(sql, field)| match field.name() {
        name if *name == sql => (sql, false),
        name => (format!("{sql} AS {name}"), true),
    })
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    if items.is_empty() { "no columns".to_owned() } else { items.join(", ") }
}

fn sentence<const N: usize>(parts: [Option<String>; N]) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
