//! Spark's grammar, where the parser's own Spark dialect falls short of it.

use std::any::TypeId;

use datafusion_sql::sqlparser::ast::{Expr, Interval, ObjectName, Value};
use datafusion_sql::sqlparser::dialect::{Dialect, Precedence, SparkSqlDialect};
use datafusion_sql::sqlparser::keywords::Keyword;
use datafusion_sql::sqlparser::parser::{Parser, ParserError};
use datafusion_sql::sqlparser::tokenizer::Token;

#[derive(Debug)]
pub struct JobDialect;

macro_rules! enable {
    ($($feature:ident),*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for JobDialect {
    enable!(
        supports_bang_not_operator,
        supports_comma_separated_trim,
        supports_cte_without_as,
        supports_filter_during_aggregation,
        supports_group_by_expr,
        supports_group_by_with_modifier,
        supports_long_type_as_bigint,
        supports_map_literal_with_angle_brackets,
        supports_nested_comments,
        supports_select_item_multi_column_alias,
        supports_select_wildcard_except,
        supports_string_literal_backslash_escape,
        supports_struct_literal
    );

    fn dialect(&self) -> TypeId {
        SparkSqlDialect.dialect()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    /// Otherwise the parser would read a `CASE` with a mistake in it as a column named `case`.
    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        keyword == Keyword::CASE || SparkSqlDialect.is_reserved_for_identifier(keyword)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let concatenates = parser.peek_token_ref().token == Token::StringConcat;
        concatenates.then(|| Ok(self.prec_value(Precedence::PlusMinus)))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        let Token::Word(word) = &parser.peek_token_ref().token else { return None };
        let next = &parser.peek_nth_token_ref(1).token;
        match word.keyword {
            Keyword::INTERVAL if count_at(parser, 1).is_some() => Some(Ok(interval(parser))),
            Keyword::INTERVAL | Keyword::USER | Keyword::TRIM | Keyword::SUBSTRING
                if *next != Token::LParen =>
            {
                Some(parser.parse_identifier().map(Expr::Identifier))
            }
            Keyword::FLOOR | Keyword::CEIL if *next == Token::LParen => {
                let name = parser.parse_identifier().map(|name| ObjectName::from(vec![name]));
                Some(name.and_then(|name| parser.parse_function(name)))
            }
            _ => None,
        }
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        SparkSqlDialect.parse_infix(parser, left, precedence)
    }
}

/// Reads `INTERVAL '1 day 2 hours'`, `INTERVAL 1 DAY 2 HOURS` or `INTERVAL '1' DAY` as the first.
fn interval(parser: &mut Parser) -> Expr {
    let mut span = parser.next_token().span;
    let mut parts = Vec::new();
    while let Some((count, mut length)) = count_at(parser, 0) {
        let unit = unit_at(parser, length).filter(|_| !count.contains(char::is_alphabetic));
        if unit.is_none() && !parts.is_empty() {
            break;
        }
        length += usize::from(unit.is_some());
        parts.extend([count].into_iter().chain(unit));
        for _ in 0..length {
            span = span.union(&parser.next_token().span);
        }
    }
    Expr::Interval(Interval {
        value: Box::new(Expr::Value(Value::SingleQuotedString(parts.join(" ")).with_span(span))),
        leading_field: None,
        leading_precision: None,
        last_field: None,
        fractional_seconds_precision: None,
    })
}

/// The string or signed number that lies `ahead`, and how many tokens it takes up.
fn count_at(parser: &Parser, ahead: usize) -> Option<(String, usize)> {
    match [ahead, ahead + 1].map(|n| &parser.peek_nth_token_ref(n).token) {
        [Token::SingleQuotedString(count) | Token::Number(count, _), _] => Some((count.clone(), 1)),
        [Token::Minus, Token::Number(count, _)] if unit_at(parser, ahead + 2).is_some() => {
            Some((format!("-{count}"), 2))
        }
        _ => None,
    }
}

fn unit_at(parser: &Parser, ahead: usize) -> Option<String> {
    const UNITS: [&str; 9] =
        ["year", "month", "week", "day", "hour", "minute", "second", "millisecond", "microsecond"];
    let Token::Word(word) = &parser.peek_nth_token_ref(ahead).token else { return None };
    let unit = word.value.to_ascii_lowercase();
    UNITS.contains(&unit.strip_suffix('s').unwrap_or(&unit)).then_some(unit)
}
