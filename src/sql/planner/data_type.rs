//! The types that can be declared and cast to.

use arrow::datatypes::DataType;
use datafusion_sql::sqlparser::ast::{self, ExactNumberInfo};

use crate::sql::expression::Refusal;
use crate::sql::expression::types::{MAX_PRECISION, TIMESTAMP};

pub fn resolve(written: &ast::DataType) -> Result<DataType, Refusal> {
    if let ast::DataType::Decimal(size) | ast::DataType::Dec(size) | ast::DataType::Numeric(size) =
        written
    {
        return decimal(size);
    }
    let text = written.to_string().to_ascii_uppercase();
    let name = text.split(['(', '<']).next().unwrap_or_default();
    named(name).ok_or_else(|| {
        Refusal::new(
            format!("the type {name} is not supported"),
            "use BOOLEAN, TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE, DECIMAL(p, s), STRING, \
             DATE or TIMESTAMP",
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
