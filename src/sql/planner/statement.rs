//! The statements of a job file. Queries and expressions are left to the SQL parser.

use datafusion_sql::sqlparser::ast::{DataType, Expr, Ident, Query};
use datafusion_sql::sqlparser::keywords::Keyword;
use datafusion_sql::sqlparser::parser::{IsOptional, Parser, ParserError};
use datafusion_sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};

use super::dialect::JobDialect;
use super::error::{Result, point, refuse};
use super::table::WATERMARK_EXAMPLE;
use super::tokens::tokenize;

const MAX_NESTING: usize = 100;
const LAYOUT: &str = "a job is CREATE TABLE and CREATE VIEW statements and then one SELECT, \
                      separated by semicolons";

type Parsed<T> = Result<T, ParserError>;

pub struct Job {
    pub definitions: Vec<Statement>,
    pub query: Box<Query>,
    /// Of the query's first word.
    pub query_span: Span,
}

pub enum Statement {
    Table(TableDefinition),
    View { name: Ident, columns: Vec<Ident>, query: Box<Query> },
}

pub struct TableDefinition {
    pub name: Ident,
    pub elements: Vec<Element>,
    pub options: Vec<TableOption>,
}

pub enum Element {
    Stored(Ident, DataType),
    Computed(Ident, Expr),
    Watermark(Ident, Expr),
}

pub struct TableOption {
    pub name: Ident,
    pub value: String,
    pub value_span: Span,
}

impl Statement {
    pub fn name(&self) -> &Ident {
        match self {
            Self::Table(TableDefinition { name, .. }) | Self::View { name, .. } => name,
        }
    }
}

pub fn parse(sql: &str) -> Result<Job> {
    let tokens = tokenize(sql)?;
    let end = tokens.last().map_or(Span::empty(), |last| point(last.span.end));
    let spark_watermark = spark_watermark(&tokens);
    let parser = Parser::new(&JobDialect).with_recursion_limit(MAX_NESTING);
    let mut parser = parser.with_tokens_with_locations(tokens);
    let mut advice = LAYOUT;
    job(&mut parser, &mut advice)
        .or_else(|error| match spark_watermark {
            Some(span) => refuse(
                span,
                "WATERMARK … DELAY OF is not supported",
                format!("declare it among the columns of CREATE TABLE, as in {WATERMARK_EXAMPLE}"),
            ),
            None => syntax_error(&error, parser.peek_token().span, advice),
        })
        .map_err(|error| error.or_at(end))
}

/// Where Spark's `WATERMARK t DELAY OF INTERVAL …` starts, if the job has one.
fn spark_watermark(tokens: &[TokenWithSpan]) -> Option<Span> {
    let is = |found: &TokenWithSpan, name: &str| matches!(&found.token, Token::Word(word) if word.value.eq_ignore_ascii_case(name));
    let delay = tokens.windows(2).position(|pair| is(&pair[0], "delay") && is(&pair[1], "of"))?;
    tokens[..delay].iter().rfind(|token| is(token, "watermark")).map(|token| token.span)
}

/// Keeps `advice` to what would help with a syntax error at the point that it has reached.
fn job(parser: &mut Parser, advice: &mut &'static str) -> Parsed<Job> {
    const QUERY: &str = "check the syntax here and just before; a name that is a keyword or has \
                         spaces goes in `backticks`";
    let mut definitions = Vec::new();
    skip_semicolons(parser);
    while parser.parse_keyword(Keyword::CREATE) {
        let _ = parser.parse_keywords(&[Keyword::OR, Keyword::REPLACE]);
        let _ = parser.parse_one_of_keywords(&[Keyword::TEMPORARY, Keyword::TEMP]);
        let kind = parser.expect_one_of_keywords(&[Keyword::TABLE, Keyword::VIEW])?;
        let _ = parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]);
        let name = parser.parse_identifier()?;
        definitions.push(if kind == Keyword::TABLE {
            *advice = "write CREATE TABLE name (column TYPE, …) WITH (path = 'file.csv');";
            Statement::Table(table(parser, name)?)
        } else {
            *advice = QUERY;
            let columns = parser.parse_parenthesized_column_list(IsOptional::Optional, false)?;
            parser.expect_keyword_is(Keyword::AS)?;
            Statement::View { name, columns, query: parser.parse_query()? }
        });
        if parser.peek_token() != Token::EOF {
            parser.expect_token(&Token::SemiColon)?;
        }
        skip_semicolons(parser);
        *advice = LAYOUT;
    }
    let first = parser.peek_token();
    if !parser.peek_keyword(Keyword::SELECT)
        && !parser.peek_keyword(Keyword::WITH)
        && first != Token::LParen
    {
        return parser.expected("CREATE or SELECT", first);
    }
    *advice = QUERY;
    let query = parser.parse_query()?;
    if skip_semicolons(parser) {
        *advice = LAYOUT;
    }
    if parser.peek_token() != Token::EOF {
        return parser.expected("the end of the job", parser.peek_token());
    }
    Ok(Job { definitions, query, query_span: first.span })
}

fn skip_semicolons(parser: &mut Parser) -> bool {
    std::iter::from_fn(|| parser.consume_token(&Token::SemiColon).then_some(())).count() > 0
}

fn table(parser: &mut Parser, name: Ident) -> Parsed<TableDefinition> {
    let has_columns = parser.peek_token() == Token::LParen;
    let elements = if has_columns { parenthesized(parser, element)? } else { Vec::new() };
    let has_options = parser.parse_keyword(Keyword::WITH);
    let options = if has_options { parenthesized(parser, option)? } else { Vec::new() };
    Ok(TableDefinition { name, elements, options })
}

fn parenthesized<T>(parser: &mut Parser, item: fn(&mut Parser) -> Parsed<T>) -> Parsed<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let mut items = Vec::new();
    while !parser.consume_token(&Token::RParen) {
        items.push(item(parser)?);
        if !parser.consume_token(&Token::Comma) && parser.peek_token() != Token::RParen {
            return parser.expected("a comma or )", parser.peek_token());
        }
    }
    Ok(items)
}

fn element(parser: &mut Parser) -> Parsed<Element> {
    let name = parser.parse_identifier()?;
    if super::is_named(&name, "watermark") && parser.parse_keyword(Keyword::FOR) {
        let column = parser.parse_identifier()?;
        parser.expect_keyword_is(Keyword::AS)?;
        Ok(Element::Watermark(column, parser.parse_expr()?))
    } else if parser.parse_keyword(Keyword::AS) {
        Ok(Element::Computed(name, parser.parse_expr()?))
    } else {
        let data_type = parser.parse_data_type()?;
        // Spark reads every column of a file as nullable, whatever is declared.
        let _ = parser.parse_keywords(&[Keyword::NOT, Keyword::NULL]);
        Ok(Element::Stored(name, data_type))
    }
}

fn option(parser: &mut Parser) -> Parsed<TableOption> {
    let name_span = parser.peek_token().span;
    let name = Ident { span: name_span, ..parser.parse_identifier()? };
    parser.expect_token(&Token::Eq)?;
    let found = parser.next_token();
    let value = match &found.token {
        Token::SingleQuotedString(text) | Token::Number(text, _) => text.clone(),
        Token::Word(word) => word.value.clone(),
        _ => return parser.expected("a value", found),
    };
    Ok(TableOption { name, value, value_span: found.span })
}

/// The parser gives the place of an error only as the tail of its message.
fn syntax_error<T>(error: &ParserError, reached: Span, advice: &str) -> Result<T> {
    let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
        let problem = format!("the SQL is nested over {MAX_NESTING} levels deep");
        return refuse(reached, problem, "move inner parts to views");
    };
    let located = || {
        let (message, place) = text.rsplit_once(" at Line: ")?;
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, point(Location::new(line.parse().ok()?, column.parse().ok()?))))
    };
    let (message, span) = located().unwrap_or((text, reached));
    let message = message
        .replace("Expected:", "Expected")
        .replace("Expected", "expected")
        .replace("found:", "found");
    refuse(span, message.replace("found EOF", "found the end of the job"), advice)
}
