//! A plan as rows for `ebbtide explain`: each operator, the state it holds and when that is freed.

use std::collections::HashSet;

use arrow::datatypes::Schema;

use super::expression::{to_sql, type_name};
use super::plan::{
    Aggregate, AggregateCall, AggregateFunction, Deduplicate, Expression, Join, JoinSide, Lookup,
    Node, Operator, Plan, Sessions, Table, TopN,
};
use crate::operators::{Grouping, Retention};
use crate::runtime::Mode;
use crate::time::micros;

/// One operator of a job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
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
    /// Whether this is another use of an earlier row's operator, whose inputs are not listed again.
    pub is_repeat: bool,
}

pub(crate) fn explain(plan: &Plan) -> Vec<ExplainRow> {
    let (mut rows, mut seen) = (Vec::new(), HashSet::new());
    let mut pending = vec![(&plan.root, 0)];
    while let Some((node, depth)) = pending.pop() {
        if let Some(name) = node.operator.name().filter(|name| !seen.insert(*name)) {
            let detail = "the same operator as above".to_owned();
            rows.push(ExplainRow { depth, is_repeat: true, ..stateless(name, detail) });
            continue;
        }
        rows.push(ExplainRow { depth, ..describe(node, &plan.tables) });
        pending.extend(node.operator.inputs().into_iter().rev().map(|input| (input, depth + 1)));
    }
    rows
}

fn describe(node: &Node, tables: &[Table]) -> ExplainRow {
    match &node.operator {
        Operator::Scan { table } => stateless("scan", scan(&tables[*table])),
        Operator::Project { columns, .. } => {
            stateless("project", list(named(columns, &node.schema).map(|(sql, _)| sql)))
        }
        Operator::Filter { predicate, .. } => stateless("filter", to_sql(predicate)),
        Operator::Union { inputs } => stateless("union", format!("{} inputs", inputs.len())),
        Operator::Deduplicate(step) => deduplicate(step),
        Operator::Aggregate(step) => aggregate(step, &node.schema),
        Operator::Sessions(step) => sessions(step, &node.schema),
        Operator::Join(step) => join(step),
        Operator::Lookup(step) => lookup(step),
        Operator::TopN(step) => top(step),
        Operator::Now { .. } => stateless("now", "the time at which the batch began".to_owned()),
        Operator::Explode { input, column, outer } => {
            let empty = outer.then(|| "a NULL if there is none".to_owned());
            stateless(
                "explode",
                sentence([Some(format!("each element of {}", name(input, *column))), empty]),
            )
        }
        Operator::Sort { order, skip, limit, .. } => {
            let keys = order.iter().map(|key| format!("{} {}", to_sql(&key.expr), key.options));
            let parts = [
                (!order.is_empty()).then(|| format!("by {}", list(keys))),
                (*skip > 0).then(|| format!("skip {skip}")),
                limit.map(|limit| format!("limit {limit}")),
            ];
            stateless("sort", sentence(parts))
        }
    }
}

fn stateless(operator: &str, detail: String) -> ExplainRow {
    ExplainRow { operator: operator.to_owned(), detail, ..ExplainRow::default() }
}

fn scan(table: &Table) -> String {
    let read = table.read.iter().map(|column| table.stored[*column].name().clone());
    let typed = table.stored.iter().map(|f| format!("{} {}", f.name(), type_name(f.data_type())));
    let computed = named(&table.columns, &table.schema).filter(|(_, renamed)| *renamed);
    let computed: Vec<_> = computed.map(|(sql, _)| sql).collect();
    sentence([
        Some(format!("{}: {}", table.name, list(read))),
        (!computed.is_empty()).then(|| list(computed)),
        table.options.is_inferred.then(|| format!("inferred {}", list(typed))),
        table.options.is_static.then(|| "static".to_owned()),
        table.watermark.map(|watermark| {
            let time = match watermark.follows_wall_clock {
                true => "current_timestamp()",
                false => table.schema.field(watermark.column).name(),
            };
            format!("watermark {time} - {}", watermark.delay)
        }),
    ])
}

fn deduplicate(step: &Deduplicate) -> ExplainRow {
    let name = |column: &usize| name(&step.input, *column);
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

/// How an operator divides its rows, in words.
struct Groups {
    division: Option<String>,
    /// What besides the keys tells groups apart.
    unit: Option<String>,
    /// What the watermark has to reach to close one.
    end: String,
    keys: Vec<String>,
}

impl Groups {
    fn new(input: &Node, grouping: Grouping, time: Option<usize>, keys: &[usize]) -> Self {
        let time = time.map(|time| name(input, time)).unwrap_or_default();
        let (division, unit, end) = match grouping {
            Grouping::Whole => (None, None, time),
            Grouping::Instant => (Some(format!("each {time}")), Some(time.clone()), time),
            Grouping::Windows(_) | Grouping::Calendar(_) => (
                Some(format!("{grouping} on {time}")),
                Some("window".to_owned()),
                "the window's end".to_owned(),
            ),
        };
        Self { division, unit, end, keys: keys.iter().map(|key| name(input, *key)).collect() }
    }

    /// `work` is what the operator does with a group, and `held` what it keeps of one.
    fn row(
        self,
        operator: &str,
        work: Option<String>,
        held: &str,
        closing: (bool, Mode),
    ) -> ExplainRow {
        let by = (!self.keys.is_empty()).then(|| format!("by {}", self.keys.join(", ")));
        let group: Vec<_> = self.unit.into_iter().chain(self.keys).collect();
        let state = if group.is_empty() {
            held.to_owned()
        } else {
            format!("{held} for each {}", list(group))
        };
        let freed = match closing {
            (true, _) => format!("when the watermark reaches {}", self.end),
            (false, Mode::Append) => AT_END.to_owned(),
            (false, _) => "never".to_owned(),
        };
        ExplainRow { state, freed, ..stateless(operator, sentence([self.division, by, work])) }
    }
}

const AT_END: &str = "at the end of input";

/// The names of the last `count` columns.
fn results(output: &Schema, count: usize) -> Option<String> {
    let results = &output.fields()[output.fields().len() - count..];
    (count > 0).then(|| list(results.iter().map(|field| field.name().clone())))
}

fn held(aggregates: &[AggregateCall], takes_retractions: bool) -> &'static str {
    use AggregateFunction::{CollectSet, CountDistinct};
    if takes_retractions {
        "the input rows"
    } else if aggregates.iter().any(|call| matches!(call.function, CountDistinct | CollectSet)) {
        "a row and its distinct values"
    } else {
        "a row"
    }
}

fn aggregate(step: &Aggregate, output: &Schema) -> ExplainRow {
    let work = results(output, step.aggregates.len());
    let held = held(&step.aggregates, step.takes_retractions);
    let groups = Groups::new(&step.input, step.grouping, step.time, &step.keys);
    groups.row(&step.name, work, held, (step.watermarked, step.mode))
}

fn sessions(step: &Sessions, output: &Schema) -> ExplainRow {
    let (time, gap) = (name(&step.input, step.time), name(&step.input, step.gap));
    let gap = gap.parse().map_or(gap, |length| micros(length).to_string());
    let groups = Groups {
        division: Some(format!("sessions on {time} with a gap of {gap}")),
        unit: Some("session".to_owned()),
        end: "the session's end".to_owned(),
        ..Groups::new(&step.input, Grouping::Whole, None, &step.keys)
    };
    let work = results(output, step.aggregates.len());
    groups.row(&step.name, work, held(&step.aggregates, false), (step.watermarked, step.mode))
}

fn top(step: &TopN) -> ExplainRow {
    let order =
        step.order.iter().map(|(key, options)| format!("{} {options}", name(&step.input, *key)));
    let work = format!("the first {} by {}", step.limit, list(order));
    let held = match step.limit {
        _ if step.takes_retractions => held(&[], true).to_owned(),
        1 => "a row".to_owned(),
        limit => format!("up to {limit} rows"),
    };
    let groups = Groups::new(&step.input, step.grouping, step.time, &step.keys);
    groups.row(&step.name, Some(work), &held, (step.watermarked, step.mode))
}

fn join(Join { name: operator, left, right, range, condition }: &Join) -> ExplainRow {
    let time = |side: &JoinSide| side.time.map(|time| name(&side.input, time));
    let apart =
        time(left).zip(time(right)).filter(|_| *range != (None, None)).map(|(left, right)| {
            // An exclusive bound is held as the microsecond within it.
            let bound =
                |limit: i64, step: i64, [inclusive, exclusive]: [&str; 2]| match limit + step {
                    round if round % 1000 == 0 => format!("{exclusive} {}", micros(round)),
                    _ => format!("{inclusive} {}", micros(limit)),
                };
            let least = range.0.map(|least| bound(least, -1, ["at least", "over"]));
            let greatest = range.1.map(|greatest| bound(greatest, 1, ["at most", "under"]));
            format!("right {right} minus left {left} {}", list(least.into_iter().chain(greatest)))
        });
    let late: Vec<_> = [left, right].into_iter().filter_map(time).collect();
    let detail = sentence([
        Some(kind(left.is_outer, right.is_outer)),
        equalities((&left.input, &left.keys), (&right.input, &right.keys)),
        apart,
        condition.as_ref().map(to_sql),
        (!late.is_empty()).then(|| format!("drops rows late by {}", list(late))),
    ]);
    let freed = |side: &JoinSide| match time(side).zip(side.lifetime) {
        Some((time, 0)) => format!("when the watermark reaches {time}"),
        Some((time, lifetime)) => {
            let sign = if lifetime < 0 { '-' } else { '+' };
            format!("when the watermark reaches {time} {sign} {}", micros(lifetime.abs()))
        }
        None => AT_END.to_owned(),
    };
    let freed = format!("left: {}; right: {}", freed(left), freed(right));
    ExplainRow { state: "the rows of both sides".to_owned(), freed, ..stateless(operator, detail) }
}

fn lookup(step: &Lookup) -> ExplainRow {
    let detail = sentence([
        Some(kind(step.is_outer, false)),
        equalities((&step.stream, &step.stream_keys), (&step.table, &step.table_keys)),
        step.condition.as_ref().map(to_sql),
    ]);
    let (state, freed) = ("the static table's rows".to_owned(), "never".to_owned());
    ExplainRow { state, freed, ..stateless(&step.name, detail) }
}

fn kind(keeps_left: bool, keeps_right: bool) -> String {
    match (keeps_left, keeps_right) {
        (false, false) => "inner",
        (true, false) => "left",
        (false, true) => "right",
        (true, true) => "full",
    }
    .to_owned()
}

fn equalities(left: (&Node, &[usize]), right: (&Node, &[usize])) -> Option<String> {
    let pairs = left.1.iter().zip(right.1);
    let pairs = pairs.map(|(a, b)| format!("{} = {}", name(left.0, *a), name(right.0, *b)));
    (!left.1.is_empty()).then(|| format!("on {}", list(pairs)))
}

fn name(node: &Node, column: usize) -> String {
    node.schema.field(column).name().clone()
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
