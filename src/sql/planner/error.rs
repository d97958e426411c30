//! Refusals that point into the SQL.

use std::fmt;

use datafusion_sql::sqlparser::tokenizer::{Location, Span};

use crate::sql::expression::Refusal;

pub(super) type Result<T, E = SqlError> = std::result::Result<T, E>;

/// How much of a long line is shown on each side of the place.
const CONTEXT: usize = 100;

/// Why a job cannot run, where in its SQL, and what would work.
#[derive(Clone, Debug)]
pub struct SqlError {
    message: String,
    advice: String,
    span: Span,
    source_line: String,
}

impl SqlError {
    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The line of the SQL, from 1.
    pub fn line(&self) -> usize {
        self.span.start.line as usize
    }

    /// The character in that line, from 1.
    pub fn column(&self) -> usize {
        self.span.start.column as usize
    }

    /// The place and the message, the line with the place underlined, and what would work.
    pub fn render(&self, file_name: &str) -> String {
        let characters: Vec<char> = self.source_line.replace('\t', " ").chars().collect();
        let start = self.column().saturating_sub(1).min(characters.len());
        let end = self.underline_end(&characters, start).min(start + CONTEXT);
        let from = start.saturating_sub(CONTEXT);
        let shown: String = characters.iter().take(end + CONTEXT).skip(from).collect();
        let (line, column) = (self.line(), self.column());
        let margin = " ".repeat(line.to_string().len());
        let underline = " ".repeat(start - from) + &"^".repeat(end.saturating_sub(start).max(1));
        format!(
            "{file_name}:{line}:{column}: {}\n {line} | {shown}\n {margin} | {underline}\nhelp: {}",
            self.message, self.advice
        )
    }

    /// The parser's spans stop short of closing parentheses, so those are taken in here.
    fn underline_end(&self, characters: &[char], start: usize) -> usize {
        let same_line = self.span.end.line == self.span.start.line;
        let end =
            if same_line { self.span.end.column.saturating_sub(1) as usize } else { usize::MAX };
        let end = end.clamp(start, characters.len());
        let count = |wanted| characters[start..end].iter().filter(|c| **c == wanted).count();
        let open = count('(').saturating_sub(count(')'));
        end + characters[end..].iter().take(open).take_while(|c| **c == ')').count()
    }

    pub(super) fn at(span: Span, refusal: Refusal) -> Self {
        Self { message: refusal.problem, advice: refusal.advice, span, source_line: String::new() }
    }

    /// Supplies a place, if there is none yet.
    pub(super) fn or_at(self, span: Span) -> Self {
        if self.line() == 0 { Self { span, ..self } } else { self }
    }

    pub(super) fn within(self, sql: &str) -> Self {
        let error = self.or_at(point(Location::new(1, 1)));
        Self { source_line: sql.lines().nth(error.line() - 1).unwrap_or("").to_owned(), ..error }
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { message, advice, .. } = self;
        write!(f, "line {}, column {}: {message}; {advice}", self.line(), self.column())
    }
}

impl std::error::Error for SqlError {}

/// For refusals whose place a caller supplies.
impl From<Refusal> for SqlError {
    fn from(refusal: Refusal) -> Self {
        Self::at(Span::empty(), refusal)
    }
}

pub(super) fn point(location: Location) -> Span {
    Span::new(location, location)
}

pub(super) fn refuse<T>(span: Span, problem: impl ToString, advice: impl ToString) -> Result<T> {
    Err(SqlError::at(span, Refusal::new(problem, advice)))
}

pub(super) fn unsupported<T>(span: Span, feature: &str, advice: &str) -> Result<T> {
    refuse(span, format!("{feature} is not supported"), advice)
}

/// Suggests the closest of `known`, or else lists them.
pub(super) fn suggest(name: &str, known: &[&str], plural: &str) -> String {
    match crate::sql::expression::closest(name, known.iter().copied()) {
        Some(closest) => format!("did you mean {closest}?"),
        None if known.is_empty() => format!("there are no {plural} here"),
        None => format!("the {plural} are {}", known.join(", ")),
    }
}
