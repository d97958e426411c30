//! Expressions with Spark's types and ANSI meanings, built as DataFusion physical expressions.
//!
//! Each constructor checks and converts its arguments by Spark's rules, so a [`Typed`] can be
//! evaluated as it stands. DataFusion's operators and functions do the work where they agree with
//! Spark, and a [`kernel::Kernel`] does it where they do not.

pub(super) mod arithmetic;
mod call;
mod cast;
mod decimal;
mod difference;
pub(super) mod functions;
mod kernel;
pub(super) mod literal;
pub(super) mod logic;
mod print;
pub(super) mod structure;
#[cfg(test)]
mod tests;
mod typed;
pub(super) mod types;
pub(super) mod window;

use arrow::error::ArrowError;
use datafusion_common::DataFusionError;

pub(super) use cast::{cast, try_cast};
pub(crate) use decimal::parse_decimal;
pub(super) use difference::Difference;
pub(super) use print::to_sql;
pub(super) use typed::{EventTime, Typed};
pub(crate) use types::type_name;

/// Why an expression cannot be built, and what would work.
#[derive(Clone, Debug)]
pub(super) struct Refusal {
    pub problem: String,
    pub advice: String,
}

impl Refusal {
    pub fn new(problem: impl ToString, advice: impl ToString) -> Self {
        Self { problem: problem.to_string(), advice: advice.to_string() }
    }
}

impl From<DataFusionError> for Refusal {
    fn from(error: DataFusionError) -> Self {
        Self::new(describe_error(&error), "check the arguments against docs/sql.md")
    }
}

pub(super) type Built = Result<Typed, Refusal>;

/// What went wrong in evaluating an expression, without the names of the layers that reported it.
pub(crate) fn describe_error(error: &DataFusionError) -> String {
    let message = match error.find_root() {
        DataFusionError::ArrowError(error, _) => match &**error {
            ArrowError::ComputeError(message)
            | ArrowError::CastError(message)
            | ArrowError::ParseError(message)
            | ArrowError::ArithmeticOverflow(message)
            | ArrowError::InvalidArgumentError(message) => message.clone(),
            other => other.to_string(),
        },
        DataFusionError::Internal(message) => message.clone(),
        other => other.message().into_owned(),
    };
    message.split(DataFusionError::BACK_TRACE_SEP).next().unwrap_or_default().to_owned()
}

/// The candidate that `name` is most likely a misspelling of.
pub(super) fn closest<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    use datafusion_common::utils::datafusion_strsim::levenshtein;
    let name = name.to_lowercase();
    let distances = candidates.into_iter().map(|c| (levenshtein(&name, &c.to_lowercase()), c));
    let (distance, candidate) = distances.min_by_key(|(distance, _)| *distance)?;
    (distance <= (name.len() / 2).min(2)).then_some(candidate)
}
