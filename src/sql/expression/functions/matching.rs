//! `LIKE` and regular expressions.

use std::sync::Arc;

use arrow::array::{BooleanArray, Int32Array, ListBuilder, StringArray, StringBuilder};
use arrow::datatypes::DataType::{self, Boolean, Int32, Utf8};
use datafusion_spark::function::string as spark;
use regex::Regex;

use super::{Function, Parameter::*};
use crate::sql::expression::call::Call;
use crate::sql::expression::{Built, Refusal, Typed};

pub const FUNCTIONS: &[Function] = &[
    ("like", &[Text, Text], |call| call.library(spark::like(), Boolean)),
    ("ilike", &[Text, Text], |call| call.library(spark::ilike(), Boolean)),
    ("rlike regexp regexp_like", &[Text, Text], |call| {
        let regex = compile(&call)?;
        call.map_text::<_, BooleanArray>(Boolean, move |text| Some(regex.is_match(text)))
    }),
    ("regexp_count", &[Text, Text], |call| {
        let regex = compile(&call)?;
        call.map_text::<_, Int32Array>(
            Int32,
            move |text| Some(regex.find_iter(text).count() as i32),
        )
    }),
    ("regexp_substr", &[Text, Text], |call| {
        let regex = compile(&call)?;
        call.map_text::<_, StringArray>(Utf8, move |text| {
            regex
                .find(text)
                .filter(|found| !found.is_empty())
                .map(|found| found.as_str().to_owned())
        })
    }),
    ("regexp_extract", &[Text, Text, Optional, Int], extract),
    ("regexp_replace", &[Text, Text, Text], replace),
    ("split", &[Text, Text, Optional, Int], split),
];

/// Compiles the second argument. In Java, and so in Spark, `\d`, `\w` and `\s` are ASCII only.
fn compile(call: &Call) -> Result<Regex, Refusal> {
    let written = call.constant_text(1)?;
    let mut pattern = String::new();
    let mut characters = written.chars();
    while let Some(character) = characters.next() {
        match (character, (character == '\\').then(|| characters.next()).flatten()) {
            (_, Some('d')) => pattern += "[0-9]",
            (_, Some('D')) => pattern += "[^0-9]",
            (_, Some('w')) => pattern += "[[:word:]]",
            (_, Some('W')) => pattern += "[[:^word:]]",
            (_, Some('s')) => pattern += "[[:space:]]",
            (_, Some('S')) => pattern += "[[:^space:]]",
            (_, Some(bracket @ ('<' | '>'))) => pattern.push(bracket),
            (_, escaped) => pattern.extend([character].into_iter().chain(escaped)),
        }
    }
    Regex::new(&pattern).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Refusal::new(
            format!("the regular expression {written} cannot be used: {cause}"),
            r"in a string, write each backslash twice ('\\d'), or use a raw string (r'\d')",
        )
    })
}

fn check_group(regex: &Regex, group: i64) -> Result<usize, Refusal> {
    usize::try_from(group).ok().filter(|group| *group < regex.captures_len()).ok_or_else(|| {
        let problem = format!("the regular expression has no group {group}");
        Refusal::new(problem, "put a group in parentheses, or use 0 for the whole match")
    })
}

fn extract(call: Call) -> Built {
    let call = call.or_default(2, Typed::constant(1));
    let regex = compile(&call)?;
    let group = check_group(&regex, call.constant_integer(2)?)?;
    call.kernel(Utf8, move |arguments| {
        let mut groups = regex.capture_locations();
        let parts = arguments.texts(0)?.iter().map(|text| {
            let text = text?;
            let found = regex.captures_read(&mut groups, text).and_then(|_| groups.get(group));
            Some(found.map_or("", |(start, end)| &text[start..end]))
        });
        Ok(Arc::new(parts.collect::<StringArray>()))
    })
}

fn replace(call: Call) -> Built {
    let regex = compile(&call)?;
    let replacement = translate_replacement(call.constant_text(2)?, &regex)?;
    call.map_text::<_, StringArray>(Utf8, move |text| {
        Some(regex.replace_all(text, &replacement).into_owned())
    })
}

/// In Java `$1st` is group 1 and then letters, and a backslash escapes the next character.
fn translate_replacement(java: &str, regex: &Regex) -> Result<String, Refusal> {
    let mut translated = String::new();
    let mut characters = java.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => match characters.next() {
                Some('$') => translated += "$$",
                other => translated.extend(other),
            },
            '$' if characters.peek().is_some_and(char::is_ascii_digit) => {
                let digit = |digit: &char| digit.to_digit(10).map(i64::from);
                let mut group = characters.next().as_ref().and_then(digit).unwrap_or(0);
                let longer = characters.peek().and_then(digit).map(|last| group * 10 + last);
                if let Some(longer) = longer.filter(|longer| check_group(regex, *longer).is_ok()) {
                    group = longer;
                    characters.next();
                }
                translated += &format!("${{{}}}", check_group(regex, group)?);
            }
            '$' if characters.peek() != Some(&'{') => translated += "$$",
            other => translated.push(other),
        }
    }
    Ok(translated)
}

fn split(call: Call) -> Built {
    let regex = compile(&call)?;
    let limit = if call.arguments.len() > 2 { call.constant_integer(2)? } else { 0 };
    let limit = if limit > 0 { limit as usize } else { usize::MAX };
    call.kernel(DataType::new_list(Utf8, true), move |arguments| {
        let mut lists = ListBuilder::new(StringBuilder::new());
        for text in arguments.texts(0)? {
            if let Some(text) = text {
                // An empty match at either end separates nothing.
                let separates = |found: &regex::Match| {
                    !found.is_empty() || (1..text.len()).contains(&found.start())
                };
                let mut start = 0;
                for separator in regex.find_iter(text).filter(separates).take(limit - 1) {
                    lists.values().append_value(&text[start..separator.start()]);
                    start = separator.end();
                }
                lists.values().append_value(&text[start..]);
            }
            lists.append(text.is_some());
        }
        Ok(Arc::new(lists.finish()))
    })
}
