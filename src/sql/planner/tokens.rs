//! Tokens, with Spark's strings and number suffixes.

use datafusion_sql::sqlparser::keywords::Keyword;
use datafusion_sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer, Word};

use super::dialect::JobDialect;
use super::error::{Result, point, refuse};

/// This also bounds the depth of the syntax tree, which a chain of operators deepens.
const MAX_TOKENS: usize = 100_000;
const MAX_BYTES: usize = 4 << 20;

/// Leaves out spaces and comments.
pub fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>> {
    const SHORTEN: &str = "check that this is the job file, and split a long job in two";
    if sql.len() > MAX_BYTES {
        return refuse(Span::empty(), format!("the job is over {} MiB", MAX_BYTES >> 20), SHORTEN);
    }
    let raw = Tokenizer::new(&JobDialect, sql).with_unescape(false).tokenize_with_location();
    let raw = raw.or_else(|error| {
        let advice = "check that every quote and comment is closed";
        refuse(point(error.location), error.message.to_lowercase(), advice)
    })?;
    let mut tokens: Vec<TokenWithSpan> = Vec::new();
    for TokenWithSpan { token, span } in raw {
        let touching = tokens.last_mut().filter(|last| last.span.end == span.start);
        if let Some(last) = touching
            && let Some(joined) = join(&last.token, &token)
        {
            *last = TokenWithSpan::new(joined, last.span.union(&span));
            continue;
        }
        let token = match token {
            Token::Whitespace(_) => continue,
            Token::SingleQuotedString(text) => Token::SingleQuotedString(unescape(&text, '\'')),
            Token::DoubleQuotedString(text) => Token::SingleQuotedString(unescape(&text, '"')),
            // There is no such operator, so this closes two nested types.
            Token::ShiftRight => {
                tokens.push(TokenWithSpan::new(Token::Gt, span));
                Token::Gt
            }
            Token::Number(digits, true) => Token::Number(digits + "L", false),
            Token::Word(word) if word.quote_style.is_some() => {
                Token::make_word(&word.value.replace("``", "`"), word.quote_style)
            }
            // Spark has no `SELECT TOP`, so this is an ordinary name.
            Token::Word(word) if word.keyword == Keyword::TOP => {
                Token::Word(Word { keyword: Keyword::NoKeyword, ..word })
            }
            other => other,
        };
        if tokens.len() >= MAX_TOKENS {
            return refuse(
                span,
                format!("the job has over {MAX_TOKENS} words and symbols"),
                SHORTEN,
            );
        }
        tokens.push(TokenWithSpan::new(token, span));
    }
    Ok(tokens)
}

/// The one token that Spark sees in `1.5D` or `r'\d'`.
fn join(first: &Token, second: &Token) -> Option<Token> {
    match (first, second) {
        (Token::Number(digits, _), Token::Word(suffix)) if suffix.quote_style.is_none() => {
            Some(Token::Number(format!("{digits}{suffix}"), false))
        }
        (Token::Word(prefix), Token::SingleQuotedString(raw) | Token::DoubleQuotedString(raw))
            if prefix.value.eq_ignore_ascii_case("r") =>
        {
            Some(Token::SingleQuotedString(raw.clone()))
        }
        _ => None,
    }
}

fn unescape(text: &str, quote: char) -> String {
    let mut plain = String::new();
    let mut rest = text.chars();
    while let Some(character) = rest.next() {
        if character != '\\' && character != quote {
            plain.push(character);
            continue;
        }
        let escaped = rest.next().unwrap_or(character);
        let code = rest.as_str().get(..4).and_then(|hex| u32::from_str_radix(hex, 16).ok());
        match (escaped, code.and_then(char::from_u32)) {
            ('u', Some(coded)) => {
                plain.push(coded);
                rest.nth(3);
            }
            ('n', _) => plain.push('\n'),
            ('r', _) => plain.push('\r'),
            ('t', _) => plain.push('\t'),
            ('b', _) => plain.push('\u{8}'),
            ('0', _) => plain.push('\0'),
            // These stay escaped, for LIKE.
            ('%' | '_', _) => plain.extend(['\\', escaped]),
            _ => plain.push(escaped),
        }
    }
    plain
}
