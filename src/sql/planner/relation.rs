//! A bound query: a tree of steps over columns that are addressed by position.

use std::rc::Rc;

use arrow::compute::SortOptions;
use datafusion_sql::sqlparser::ast::Ident;
use datafusion_sql::sqlparser::tokenizer::Span;

use super::error::{Result, refuse};
use crate::operators::{Grouping, Retention};
use crate::sql::expression::Typed;
use crate::sql::plan::AggregateCall;

/// A view counts each time that it is used, because each use runs it again.
const MAX_STEPS: usize = 1000;
pub const MAX_COLUMNS: usize = 2000;

#[derive(Clone)]
pub struct Relation {
    pub step: Rc<Step>,
    /// Each value is a plain reference to its own position.
    pub columns: Rc<[Output]>,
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
    Scan { table: usize },
    Project { input: Relation, values: Vec<Typed> },
    Filter { input: Relation, predicate: Typed },
    Union { inputs: Vec<Relation> },
    Deduplicate(Deduplication),
    Aggregate(Aggregation),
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
    pub watermarked: bool,
    pub keys: Vec<usize>,
    pub aggregates: Vec<AggregateCall>,
    pub span: Span,
}

pub struct Sorting {
    pub input: Relation,
    pub order: Vec<(usize, SortOptions)>,
    pub skip: usize,
    pub limit: Option<usize>,
    pub span: Span,
}

impl Step {
    pub fn inputs(&self) -> &[Relation] {
        match self {
            Self::Scan { .. } => &[],
            Self::Union { inputs } => inputs,
            Self::Project { input, .. }
            | Self::Filter { input, .. }
            | Self::Deduplicate(Deduplication { input, .. })
            | Self::Aggregate(Aggregation { input, .. })
            | Self::Sort(Sorting { input, .. }) => std::slice::from_ref(input),
        }
    }
}

impl Output {
    /// A value that has no name but its SQL.
    pub fn unnamed(value: Typed, span: Span) -> Self {
        Self { name: crate::sql::expression::to_sql(&value.expression), span, value }
    }

    /// A reference to this, once it is the column at `position`.
    pub fn at(&self, position: usize) -> Self {
        let Typed { data_type, event_time, .. } = &self.value;
        let value = Typed::column(position, &self.name, data_type.clone(), *event_time);
        Self { name: self.name.clone(), span: self.span, value }
    }
}

impl Relation {
    pub fn new(step: Step, columns: &[Output]) -> Result<Self> {
        let steps = 1 + step.inputs().iter().map(|input| input.steps).sum::<usize>();
        if steps > MAX_STEPS || columns.len() > MAX_COLUMNS {
            return refuse(
                Span::empty(),
                format!("this has over {MAX_STEPS} steps or over {MAX_COLUMNS} columns"),
                "a view counts each time that it is used; simplify the job, or split it in two",
            );
        }
        let columns = columns.iter().enumerate().map(|(position, column)| column.at(position));
        Ok(Self { step: Rc::new(step), columns: columns.collect(), steps })
    }

    pub fn scan(table: usize, columns: &[Output]) -> Result<Self> {
        Self::new(Step::Scan { table }, columns)
    }

    pub fn outputs(&self) -> Vec<Output> {
        self.columns.to_vec()
    }

    pub fn project(self, outputs: Vec<Output>) -> Result<Self> {
        let values = outputs.iter().map(|output| output.value.clone()).collect();
        Self::new(Step::Project { input: self, values }, &outputs)
    }

    pub fn filter(self, predicate: Typed) -> Result<Self> {
        let columns = self.columns.clone();
        Self::new(Step::Filter { input: self, predicate }, &columns)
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
        let known =
            value.as_column().or_else(|| self.outputs.iter().position(|o| o.value == *value));
        known.unwrap_or_else(|| {
            self.outputs.push(Output::unnamed(value.clone(), Span::empty()));
            self.outputs.len() - 1
        })
    }

    pub fn finish(self) -> Result<Relation> {
        if self.outputs.len() == self.input.columns.len() {
            return Ok(self.input);
        }
        self.input.project(self.outputs)
    }
}
