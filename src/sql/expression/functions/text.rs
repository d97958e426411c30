//! Functions of strings.

use std::sync::Arc;

use arrow::array::{Int32Array, StringArray};
use arrow::datatypes::DataType::{self, Boolean, Int32, Int64, Utf8};
use arrow::datatypes::Int32Type;
use datafusion_functions::{string, unicode};
use datafusion_spark::function::{hash, math, string as spark, url};

use super::{Function, Parameter::*};
use crate::sql::expression::call::Call;
use crate::sql::expression::print::Syntax;
use crate::sql::expression::{Built, Refusal, Typed};

pub const FUNCTIONS: &[Function] = &[
    ("upper ucase", &[Text], |call| call.library(string::upper(), Utf8)),
    ("lower lcase", &[Text], |call| call.library(string::lower(), Utf8)),
    ("initcap", &[Text], |call| call.map_text::<_, StringArray>(Utf8, capitalize_words)),
    ("length len char_length character_length", &[Text], |call| {
        call.library(spark::length(), Int32)
    }),
    ("octet_length", &[Text], |call| call.library(string::octet_length(), Int32)),
    ("bit_length", &[Text], |call| call.library(string::bit_length(), Int32)),
    ("trim", &[Text, Optional, Text], |call| trim(call, string::btrim())),
    ("ltrim", &[Text, Optional, Text], |call| trim(call, string::ltrim())),
    ("rtrim", &[Text, Optional, Text], |call| trim(call, string::rtrim())),
    ("btrim", &[Text, Optional, Text], |call| call.library(string::btrim(), Utf8)),
    ("lpad", &[Text, Int, Optional, Text], |call| call.library(unicode::lpad(), Utf8)),
    ("rpad", &[Text, Int, Optional, Text], |call| call.library(unicode::rpad(), Utf8)),
    ("substring substr", &[Text, Int, Optional, Int], |call| {
        call.library(spark::substring(), Utf8)
    }),
    ("left", &[Text, Int], |call| at_least_zero(call)?.library(unicode::left(), Utf8)),
    ("right", &[Text, Int], |call| at_least_zero(call)?.library(unicode::right(), Utf8)),
    ("substring_index", &[Text, Text, Int], |call| call.library(unicode::substr_index(), Utf8)),
    ("split_part", &[Text, Text, Int], |call| call.library(string::split_part(), Utf8)),
    ("concat", &[Text, Repeated], |call| call.library(spark::concat(), Utf8)),
    ("concat_ws", &[Text, Optional, Any, Repeated], join),
    ("format_string printf", &[Text, Optional, Any, Repeated], |call| {
        call.library(spark::format_string(), Utf8)
    }),
    ("replace", &[Text, Text, Optional, Text], |call| {
        call.or_default(2, Typed::constant("")).library(string::replace(), Utf8)
    }),
    ("translate", &[Text, Text, Text], |call| call.library(unicode::translate(), Utf8)),
    ("reverse", &[Text], |call| call.library(unicode::reverse(), Utf8)),
    ("repeat", &[Text, Int], |call| call.library(string::repeat(), Utf8)),
    ("space", &[Int], |call| call.library(spark::space(), Utf8)),
    ("contains", &[Text, Text], |call| call.library(string::contains(), Boolean)),
    ("startswith", &[Text, Text], |call| call.library(string::starts_with(), Boolean)),
    ("endswith", &[Text, Text], |call| call.library(string::ends_with(), Boolean)),
    ("instr", &[Text, Text], |call| call.library(unicode::strpos(), Int32)),
    ("locate position", &[Text, Text, Optional, Int], locate),
    ("find_in_set", &[Text, Text], |call| call.library(unicode::find_in_set(), Int32)),
    ("elt", &[Int, Text, Repeated], |call| call.library(spark::elt(), Utf8)),
    ("luhn_check", &[Text], |call| call.library(spark::luhn_check(), Boolean)),
    ("levenshtein", &[Text, Text], |call| call.library(string::levenshtein(), Int32)),
    ("soundex", &[Text], |call| call.library(spark::soundex(), Utf8)),
    ("ascii", &[Text], |call| call.library(spark::ascii(), Int32)),
    ("char chr", &[BigInt], |call| call.library(spark::char(), Utf8)),
    ("hex", &[Any], |call| call.library(math::hex(), Utf8)),
    ("bin", &[BigInt], |call| call.library(math::bin(), Utf8)),
    ("sha1 sha", &[Text], |call| call.library(hash::sha1(), Utf8)),
    ("sha2", &[Text, Int], |call| call.library(hash::sha2(), Utf8)),
    ("crc32", &[Text], |call| call.library(hash::crc32(), Int64)),
    ("xxhash64", &[Any, Repeated], |call| call.library(hash::xxhash64(), Int64)),
    ("parse_url", &[Text, Text, Optional, Text], |call| call.library(url::parse_url(), Utf8)),
    ("try_parse_url", &[Text, Text, Optional, Text], |call| {
        call.library(url::try_parse_url(), Utf8)
    }),
    ("try_url_decode", &[Text], |call| call.library(url::try_url_decode(), Utf8)),
    ("url_encode", &[Text], |call| call.library(url::url_encode(), Utf8)),
    ("url_decode", &[Text], |call| call.library(url::url_decode(), Utf8)),
];

/// `concat_ws` takes arrays as well as strings.
fn join(mut call: Call) -> Built {
    for position in 1..call.arguments.len() {
        if call.type_of(position) != DataType::new_list(Utf8, true) {
            call.convert(position, &Utf8)?;
        }
    }
    call.library(spark::concat_ws(), Utf8)
}

/// Spark puts the characters to trim first, and DataFusion last.
fn trim(mut call: Call, function: Arc<datafusion_expr::ScalarUDF>) -> Built {
    call.arguments.reverse();
    call.library(function, Utf8)
}

/// To DataFusion a negative length counts from the other end; to Spark it is no length.
fn at_least_zero(mut call: Call) -> Result<Call, Refusal> {
    let length = Call::new(Syntax::Hidden, [call.arguments.remove(1)]);
    call.arguments.push(length.map::<Int32Type, Int32Type>(|length| Some(length.max(0)))?);
    Ok(call)
}

/// Only a space ends a word.
fn capitalize_words(text: &str) -> Option<String> {
    let capitalize = |word: &str| {
        let mut letters = word.chars();
        let first = letters.next().into_iter().flat_map(char::to_uppercase);
        first.chain(letters.flat_map(char::to_lowercase)).collect::<String>()
    };
    Some(text.split_inclusive(' ').map(capitalize).collect())
}

fn locate(call: Call) -> Built {
    let find = |wanted: Option<&str>, text: Option<&str>, from: Option<i32>| {
        let Some(from) = from else { return Some(0) };
        let (wanted, text) = (wanted?, text?);
        if from < 1 || wanted.is_empty() {
            return Some(i32::from(from >= 1));
        }
        let skipped = text.char_indices().nth(from as usize - 1).map_or(text.len(), |(at, _)| at);
        let rest = &text[skipped..];
        Some(rest.find(wanted).map_or(0, |at| from + rest[..at].chars().count() as i32))
    };
    call.or_default(2, Typed::constant(1)).kernel(Int32, move |arguments| {
        let rows = arguments.texts(0)?.iter().zip(arguments.texts(1)?);
        let rows = rows.zip(arguments.values::<Int32Type>(2)?);
        let positions = rows.map(|((wanted, text), from)| find(wanted, text, from));
        Ok(Arc::new(positions.collect::<Int32Array>()))
    })
}
