//! SQL's types, and Spark's rules for mixing them.

use arrow::datatypes::{DataType, TimeUnit};

use super::{Refusal, Typed, cast};

pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
/// An interval of fixed length.
pub const INTERVAL: DataType = DataType::Duration(TimeUnit::Microsecond);

pub const MAX_PRECISION: i32 = 38;

/// The type as SQL spells it.
pub(crate) fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Null => "NULL",
        DataType::Boolean => "BOOLEAN",
        DataType::Int8 => "TINYINT",
        DataType::Int16 => "SMALLINT",
        DataType::Int32 => "INT",
        DataType::Int64 => "BIGINT",
        DataType::Float32 => "FLOAT",
        DataType::Float64 => "DOUBLE",
        DataType::Utf8 => "STRING",
        DataType::Date32 => "DATE",
        DataType::Timestamp(..) => "TIMESTAMP",
        DataType::Duration(_) => "INTERVAL",
        DataType::Interval(_) => "INTERVAL MONTH",
        DataType::Struct(fields) => {
            let fields =
                fields.iter().map(|f| format!("{}: {}", f.name(), type_name(f.data_type())));
            return format!("STRUCT<{}>", fields.collect::<Vec<_>>().join(", "));
        }
        _ if let Some([key, value]) = map_types(data_type) => {
            return format!("MAP<{}, {}>", type_name(&key), type_name(&value));
        }
        DataType::Decimal128(precision, scale) => return format!("DECIMAL({precision},{scale})"),
        DataType::List(item) => return format!("ARRAY<{}>", type_name(item.data_type())),
        other => return other.to_string(),
    }
    .to_owned()
}

/// The types of a map's keys and values.
pub fn map_types(data_type: &DataType) -> Option<[DataType; 2]> {
    let DataType::Map(entries, _) = data_type else { return None };
    let DataType::Struct(fields) = entries.data_type() else { return None };
    Some([fields.first()?, fields.get(1)?].map(|field| field.data_type().clone()))
}

/// Whether a table or the result can have a column of this type.
pub fn is_column_type(data_type: &DataType) -> bool {
    is_storable(data_type)
        || matches!(data_type, DataType::Struct(_) | DataType::List(_) | DataType::Map(..))
}

/// Whether state can hold a value of this type.
pub fn is_storable(data_type: &DataType) -> bool {
    data_type.is_numeric()
        || is_time(data_type)
        || matches!(data_type, DataType::Boolean | DataType::Utf8)
}

pub fn is_time(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
}

/// The precision and scale of the narrowest decimal that holds every value of an exact type.
pub fn decimal_digits(data_type: &DataType) -> Option<(i32, i32)> {
    Some(match data_type {
        DataType::Int8 => (3, 0),
        DataType::Int16 => (5, 0),
        DataType::Int32 => (10, 0),
        DataType::Int64 => (20, 0),
        DataType::Decimal128(precision, scale) => ((*precision).into(), (*scale).into()),
        _ => return None,
    })
}

/// A decimal type, with each of its sizes cut down to the greatest precision.
pub fn bounded_decimal(precision: i32, scale: i32) -> DataType {
    DataType::Decimal128(precision.min(MAX_PRECISION) as u8, scale.min(MAX_PRECISION) as i8)
}

/// A decimal type that gives up places, down to `least_scale`, to keep its whole digits.
pub fn fitted_decimal(precision: i32, scale: i32, least_scale: i32) -> DataType {
    let excess = (precision - MAX_PRECISION).max(0);
    bounded_decimal(precision, (scale - excess).max(scale.min(least_scale)))
}

/// The type in which values of two types are compared or mixed.
pub fn common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::{Float64, Int64, Null, Utf8};
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Utf8, other) | (other, Utf8) if other.is_integer() => Int64,
        (Utf8, other) | (other, Utf8) if other.is_numeric() => Float64,
        (Utf8, other) | (other, Utf8) if is_storable(other) => other.clone(),
        _ if is_time(left) && is_time(right) => TIMESTAMP,
        _ if !left.is_numeric() || !right.is_numeric() => return None,
        _ if left.is_floating() || right.is_floating() => Float64,
        _ if left.is_integer() && right.is_integer() => {
            std::cmp::max_by_key(left, right, |integer| integer.primitive_width()).clone()
        }
        _ => {
            let ((p1, s1), (p2, s2)) = (decimal_digits(left)?, decimal_digits(right)?);
            fitted_decimal((p1 - s1).max(p2 - s2) + s1.max(s2), s1.max(s2), 0)
        }
    })
}

pub fn require_common_type(left: &DataType, right: &DataType) -> Result<DataType, Refusal> {
    common_type(left, right).ok_or_else(|| {
        Refusal::new(
            format!("{} and {} cannot be compared or mixed", type_name(left), type_name(right)),
            "CAST one of them to the type of the other",
        )
    })
}

/// Converts all of `values` to their common type, and gives that too.
pub fn unify(values: Vec<Typed>) -> Result<(Vec<Typed>, DataType), Refusal> {
    let mut types = values.iter().map(|value| &value.data_type);
    let common =
        types.try_fold(DataType::Null, |common, next| require_common_type(&common, next))?;
    let values = values.into_iter().map(|value| cast(value, &common)).collect::<Result<_, _>>()?;
    Ok((values, common))
}
