//! The types that can be declared and cast to.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field};
use datafusion_sql::sqlparser::ast::{self, ArrayElemTypeDef, ExactNumberInfo, StructField};

use crate::sql::expression::types::{MAX_PRECISION, TIMESTAMP, is_storable};
use crate::sql::expression::{Refusal, type_name};

pub fn resolve(written: &ast::DataType) -> Result<DataType, Refusal> {
    match written {
        ast::DataType::Decimal(size) | ast::DataType::Dec(size) | ast::DataType::Numeric(size) => {
            decimal(size)
        }
        ast::DataType::Array(ArrayElemTypeDef::AngleBracket(item)) => {
            Ok(DataType::new_list(resolve(item)?, true))
        }
        ast::DataType::Map(key, value, _) => map(resolve(key)?, resolve(value)?),
        ast::DataType::Struct(fields, _) => structure(fields),
        _ => plain(written),
    }
}

fn map(key: DataType, value: DataType) -> Result<DataType, Refusal> {
    if !is_storable(&key) {
        let problem = format!("a map's keys cannot be of type {}", type_name(&key));
        return Err(Refusal::new(problem, "write MAP<STRING, …>"));
    }
    let (key, value) = (Field::new("key", key, false), Field::new("value", value, true));
    Ok(Field::new_map("", "entries", key, value, false, true).data_type().clone())
}

fn structure(written: &[StructField]) -> Result<DataType, Refusal> {
    let unnamed = || {
        Refusal::new(
            "a STRUCT needs fields, each with a name of its own",
            "write STRUCT<id: BIGINT, name: STRING>",
        )
    };
    let (mut fields, mut names) = (Vec::new(), HashSet::new());
    for StructField { field_name, field_type, .. } in written {
        let name = field_name.as_ref().filter(|name| names.insert(name.value.to_lowercase()));
        fields.push(Field::new(&name.ok_or_else(unnamed)?.value, resolve(field_type)?, true));
    }
    if fields.is_empty() { Err(unnamed()) } else { Ok(DataType::Struct(fields.into())) }
}

fn plain(written: &ast::DataType) -> Result<DataType, Refusal> {
    let text = written.to_string().to_ascii_uppercase();
    let name = text.split(['(', '<']).next().unwrap_or_default();
    named(name).ok_or_else(|| {
        Refusal::new(
            format!("the type {name} is not supported"),
            "use BOOLEAN, TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE, DECIMAL(p, s), STRING, \
             DATE, TIMESTAMP, STRUCT<name: TYPE, …>, ARRAY<TYPE> or MAP<STRING, TYPE>",
        )
    })
}

/// The type with this name, in any letter case.
pub fn named(name: &str) -> Option<DataType> {
    Some(match name.to_ascii_uppercase().as_str() {
        "BOOLEAN" | "BOOL" => DataType::Boolean,
        "TINYINT" | "BYTE" => DataType::Int8,
        "SMALLINT" | "SHORT" => DataType::Int16,
        "INT" | "INTEGER" => DataType::Int32,
        "BIGINT" | "LONG" => DataType::Int64,
        "FLOAT" | "REAL" => DataType::Float32,
        "DOUBLE" | "DOUBLE PRECISION" => DataType::Float64,
        "STRING" | "VARCHAR" | "CHAR" | "TEXT" => DataType::Utf8,
        "DATE" => DataType::Date32,
        "TIMESTAMP" | "TIMESTAMP_LTZ" | "TIMESTAMP_NTZ" => TIMESTAMP,
        _ => return None,
    })
}

fn decimal(size: &ExactNumberInfo) -> Result<DataType, Refusal> {
    let (precision, scale) = match *size {
        ExactNumberInfo::None => (10, 0),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    if (1..=MAX_PRECISION as u64).contains(&precision) && (0..=precision as i64).contains(&scale) {
        return Ok(DataType::Decimal128(precision as u8, scale as i8));
    }
    Err(Refusal::new(
        format!("there is no DECIMAL({precision},{scale})"),
        format!(
            "the precision is from 1 to {MAX_PRECISION}, and the scale from 0 to the precision"
        ),
    ))
}
