//! A bound query: a tree of steps over columns that are addressed by position.

use std::rc::Rc;

use arrow::compute::SortOptions;
use datafusion_sql::sqlparser::ast::Ident;
use datafusion_sql::sqlparser::tokenizer::Span;

use super::error::{Result, refuse};
use crate::operators::{Grouping, Retention};
use crate::sql::expression::types::TIMESTAMP;
use crate::sql::expression::{Built, EventTime, Typed, logic, structure, to_sql};
use crate::sql::plan::AggregateCall;

/// A view counts each time that it is used, because a plan is a tree that spells out each use.
const MAX_STEPS: usize = 1000;
const MAX_COLUMNS: usize = 2000;

// These stand for the positions of columns that a step has yet to add.
pub const NOW: usize = usize::MAX;
pub const RANK: usize = usize::MAX - 1;
pub const RANKED_WINDOW: usize = usize::MAX - 2;
pub const ELEMENT: usize = usize::MAX - 3;

/// `current_timestamp()`. A projection or filter that uses it adds the step that supplies it.
pub fn now() -> Typed {
    Typed::column(NOW, "current_timestamp()", TIMESTAMP, EventTime::No)
}

pub fn check_width(columns: usize) -> Result<()> {
    if columns > MAX_COLUMNS {
        return refuse(
            Span::empty(),
            format!("this has over {MAX_COLUMNS} columns"),
            "select fewer",
        );
    }
    Ok(())
}

#[derive(Clone)]
pub struct Relation {
    pub step: Rc<Step>,
    /// Each value is a plain reference to its own position.
    pub columns: Rc<[Output]>,
    /// Whether all of its rows come from static tables.
    pub is_static: bool,
    /// Whether any of its rows come from an aggregate or a ranking.
    pub is_aggregated: bool,
    steps: usize,
}

/// A named value, and the place in the SQL that gave rise to it.
#[derive(Clone)]
pub struct Output {
    pub name: String,
    pub span: Span,
    pub value: Typed,
}

/// The fields mean what they do in [`crate::sql::plan::Operator`].
pub enum Step {
    Scan {
        table: usize,
    },
    Project {
        input: Relation,
        values: Vec<Typed>,
    },
    Filter {
        input: Relation,
        predicate: Typed,
    },
    Union {
        inputs: Vec<Relation>,
    },
    Deduplicate(Deduplication),
    Aggregate(Aggregation),
    Join(Box<Joining>),
    TopN(Ranked),
    Now {
        input: Relation,
        span: Span,
    },
    /// Of the input's last column.
    Explode {
        input: Relation,
        outer: bool,
    },
    Sort(Sorting),
}

pub struct Deduplication {
    pub input: Relation,
    pub keys: Vec<usize>,
    pub time: Option<usize>,
    pub retention: Retention,
    pub span: Span,
}

pub struct Aggregation {
    pub input: Relation,
    pub grouping: Grouping,
    pub time: Option<usize>,
    /// If set, the groups are sessions.
    pub gap: Option<usize>,
    pub watermarked: bool,
    pub keys: Vec<usize>,
    pub aggregates: Vec<AggregateCall>,
    pub span: Span,
}

/// A static table is on the right.
pub struct Joining {
    pub left: Side,
    pub right: Side,
    pub range: (Option<i64>, Option<i64>),
    pub condition: Option<Typed>,
    pub span: Span,
}

pub struct Side {
    pub input: Relation,
    pub keys: Vec<usize>,
    pub time: Option<usize>,
    pub lifetime: Option<i64>,
    pub is_outer: bool,
}

/// Gives the group's time, the keys, all of the input's columns, then the rank.
#[derive(Clone)]
pub struct Ranked {
    pub input: Relation,
    pub grouping: Grouping,
    pub time: Option<usize>,
    pub watermarked: bool,
    pub keys: Vec<usize>,
    pub order: Vec<(usize, SortOptions)>,
    /// `None` until a condition on the rank is met with.
    pub limit: Option<usize>,
    pub span: Span,
}

pub struct Sorting {
    pub input: Relation,
    pub order: Vec<(usize, SortOptions)>,
    pub skip: usize,
    pub limit: Option<usize>,
    pub span: Span,
}

impl Joining {
    pub fn is_lookup(&self) -> bool {
        self.right.input.is_static
    }
}

impl Step {
    /// What it is and where, if it keeps rows of its input from batch to batch.
    pub fn stateful(&self) -> Option<(&'static str, Span)> {
        match self {
            Self::Deduplicate(step) => Some(("deduplication", step.span)),
            Self::Aggregate(step) => Some(("an aggregate", step.span)),
            Self::TopN(step) => Some(("a ranking", step.span)),
            Self::Join(step) if !step.is_lookup() => Some(("a join", step.span)),
            _ => None,
        }
    }

    pub fn inputs(&self) -> Vec<&Relation> {
        match self {
            Self::Scan { .. } => Vec::new(),
            Self::Union { inputs } => inputs.iter().collect(),
            Self::Join(step) => vec![&step.left.input, &step.right.input],
            Self::Project { input, .. }
            | Self::Filter { input, .. }
            | Self::Deduplicate(Deduplication { input, .. })
            | Self::Aggregate(Aggregation { input, .. })
            | Self::TopN(Ranked { input, .. })
            | Self::Now { input, .. }
            | Self::Explode { input, .. }
            | Self::Sort(Sorting { input, .. }) => vec![input],
        }
    }
}

impl Output {
    /// A value that has no name but its SQL.
    pub fn unnamed(value: Typed, span: Span) -> Self {
        Self { name: to_sql(&value.expression), span, value }
    }

    /// A reference to this, once it is the column at `position`.
    pub fn at(&self, position: usize) -> Self {
        let value =
            Typed::column(position, &self.name, self.value.data_type.clone(), EventTime::No);
        let value = value.timed_like(&self.value);
        Self { name: self.name.clone(), span: self.span, value }
    }
}

impl Relation {
    pub fn new(step: Step, columns: &[Output]) -> Result<Self> {
        check_width(columns.len())?;
        let inputs = step.inputs();
        let is_static = !inputs.is_empty() && inputs.iter().all(|input| input.is_static);
        let is_aggregated = matches!(step, Step::Aggregate(_) | Step::TopN(_))
            || inputs.iter().any(|input| input.is_aggregated);
        let steps = 1 + inputs.iter().map(|input| input.steps).sum::<usize>();
        if steps > MAX_STEPS {
            return refuse(
                Span::empty(),
                format!("this has over {MAX_STEPS} steps"),
                "a view counts each time that it is used; simplify the job, or split it in two",
            );
        }
        let columns = columns.iter().enumerate().map(|(position, column)| column.at(position));
        Ok(Self {
            step: Rc::new(step),
            columns: columns.collect(),
            is_static,
            is_aggregated,
            steps,
        })
    }

    pub fn scan(table: usize, columns: &[Output], is_static: bool) -> Result<Self> {
        Ok(Self { is_static, ..Self::new(Step::Scan { table }, columns)? })
    }

    pub fn outputs(&self) -> Vec<Output> {
        self.columns.to_vec()
    }

    /// Adds the current time as a last column, and points `outputs` at it.
    fn with_now(self, outputs: &mut [Output], span: Span) -> Result<Self> {
        let mut columns = self.outputs();
        for output in outputs {
            output.value = output.value.renumbered(|column| column.min(columns.len()))?;
        }
        columns.push(Output::unnamed(now(), span));
        Self::new(Step::Now { input: self, span }, &columns)
    }

    pub fn project(mut self, mut outputs: Vec<Output>) -> Result<Self> {
        if let Some(span) = outputs.iter().find(|o| o.value.uses(NOW)).map(|output| output.span) {
            self = self.with_now(&mut outputs, span)?;
        }
        let values = outputs.iter().map(|output| output.value.clone()).collect();
        Self::new(Step::Project { input: self, values }, &outputs)
    }

    /// As in Spark, a condition also guards the expressions of a view that it does not use: with
    /// `WHERE b <> 0`, a view's `a / b` does not fail.
    pub fn filter(self, mut predicate: Typed) -> Result<Self> {
        if predicate.uses(NOW) {
            let (columns, mut wanted) =
                (self.outputs(), [Output::unnamed(predicate, Span::empty())]);
            let rows = self.with_now(&mut wanted, Span::empty())?;
            let [Output { value, .. }] = wanted;
            return rows.filter(value)?.project(columns);
        }
        let mut rows = self.clone();
        match &*self.step {
            Step::Project { input, values }
                if self.may_fail()
                    && predicate.columns().all(|c| values[c].as_column().is_some()) =>
            {
                let earlier = predicate.renumbered(|c| values[c].as_column().unwrap_or(c))?;
                let (input, values) = (input.clone().filter(earlier)?, values.clone());
                return Self::new(Step::Project { input, values }, &self.columns);
            }
            Step::Filter { input, predicate: first } => {
                (rows, predicate) = (input.clone(), logic::and(first.clone(), predicate)?);
            }
            _ => {}
        }
        Self::new(Step::Filter { input: rows, predicate }, &self.columns)
    }

    /// Whether the projections that end this relation can fail on some row.
    fn may_fail(&self) -> bool {
        let Step::Project { input, values } = &*self.step else { return false };
        values.iter().any(|value| value.fallible) || input.may_fail()
    }

    /// With no `names`, the columns keep theirs.
    pub fn renamed(self, names: &[Ident]) -> Result<Self> {
        let Some(first) = names.first() else { return Ok(self) };
        if names.len() != self.columns.len() {
            let problem =
                format!("{} names are given to {} columns", names.len(), self.columns.len());
            return refuse(first.span, problem, "give each column one name");
        }
        let outputs = self.outputs().into_iter().zip(names);
        let outputs =
            outputs.map(|(old, new)| Output { name: new.value.clone(), span: new.span, ..old });
        self.project(outputs.collect())
    }
}

/// A relation's columns, followed by the computed ones that the next step needs.
pub struct Widened {
    input: Relation,
    outputs: Vec<Output>,
}

impl Widened {
    pub fn new(input: Relation) -> Self {
        Self { outputs: input.outputs(), input }
    }

    /// The column that holds `value`, added if there is none yet.
    pub fn position(&mut self, value: &Typed) -> usize {
        let known = value.as_column().filter(|column| *column != NOW);
        let known = known.or_else(|| self.outputs.iter().position(|o| o.value == *value));
        known.unwrap_or_else(|| {
            self.outputs.push(Output::unnamed(value.clone(), Span::empty()));
            self.outputs.len() - 1
        })
    }

    /// Adds the parts that state holds of `value`, and gives it as it is made from them again once
    /// each column has moved to its `place`.
    pub fn stored(&mut self, value: &Typed, place: impl Fn(usize) -> usize) -> Built {
        let mut parts = structure::parts(value)?.into_iter().map(|part| {
            let position = self.position(&part);
            self.outputs[position].at(place(position)).value.timeless()
        });
        match structure::assemble(&value.data_type, &mut parts)? {
            _ if value.data_type.is_null() => Ok(Typed::null()),
            assembled => Ok(assembled),
        }
    }

    pub fn finish(self) -> Result<Relation> {
        if self.outputs.len() == self.input.columns.len() {
            return Ok(self.input);
        }
        self.input.project(self.outputs)
    }
}
