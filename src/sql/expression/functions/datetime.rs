//! Functions of dates and timestamps. As in a Spark session set to UTC, fields are those of UTC.

use std::sync::Arc;

use arrow::array::{Date32Array, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::DataType::{Date32, Decimal128, Int64, Utf8};
use arrow::datatypes::{
    Date32Type as Day, Decimal128Type, Float64Type, Int32Type, Int64Type,
    TimestampMicrosecondType as Micros,
};
use chrono::{Datelike, NaiveDate, NaiveDateTime, TimeZone, Timelike};
use chrono_tz::Tz;
use datafusion_spark::function::datetime as spark;

use super::calendar::{self, Unit, civil};
use super::{Function, Parameter::*};
use crate::sql::expression::call::Call;
use crate::sql::expression::cast::{DAY, SECOND};
use crate::sql::expression::types::TIMESTAMP;
use crate::sql::expression::{Built, Refusal, Typed, cast, try_cast};
use crate::time::{Pattern, local_to_utc, parse_zone};

const OUT_OF_RANGE: &str = "a time out of range";

pub const FUNCTIONS: &[Function] = &[
    ("year", &[Time], |call| field(call, |time| time.year())),
    ("quarter", &[Time], |call| field(call, |time| time.quarter() as i32)),
    ("month", &[Time], |call| field(call, |time| time.month() as i32)),
    ("weekofyear", &[Time], |call| field(call, |time| time.iso_week().week() as i32)),
    ("day dayofmonth", &[Time], |call| field(call, |time| time.day() as i32)),
    ("dayofyear", &[Time], |call| field(call, |time| time.ordinal() as i32)),
    ("dayofweek", &[Time], |call| field(call, |time| time.weekday().number_from_sunday() as i32)),
    ("weekday", &[Time], |call| field(call, |time| time.weekday().num_days_from_monday() as i32)),
    ("hour", &[Time], |call| field(call, |time| time.hour() as i32)),
    ("minute", &[Time], |call| field(call, |time| time.minute() as i32)),
    ("second", &[Time], |call| field(call, |time| time.second() as i32)),
    ("date_part datepart", &[Text, Time], date_part),
    ("dayname", &[Time], |call| format(call.or_default(1, Typed::constant("EEE")))),
    ("monthname", &[Time], |call| format(call.or_default(1, Typed::constant("MMM")))),
    ("date_format", &[Time, Text], format),
    ("from_unixtime", &[BigInt, Optional, Text], |mut call| {
        call.arguments[0] = cast(call.arguments[0].clone(), &TIMESTAMP)?;
        format(call.or_default(1, Typed::constant("yyyy-MM-dd HH:mm:ss")))
    }),
    ("to_timestamp try_to_timestamp", &[Any, Optional, Text], to_timestamp),
    ("to_date", &[Any], |mut call| cast(call.arguments.remove(0), &Date32)),
    ("try_to_date", &[Any], |mut call| try_cast(call.arguments.remove(0), &Date32)),
    ("to_date try_to_date", &[Any, Text], |call| cast(to_timestamp(call)?, &Date32)),
    ("unix_timestamp to_unix_timestamp", &[Any, Optional, Text], |call| {
        cast(to_timestamp(call)?, &Int64)
    }),
    ("timestamp_seconds", &[Number], |mut call| cast(call.arguments.remove(0), &TIMESTAMP)),
    ("timestamp_millis", &[BigInt], |call| {
        call.or_fail(OUT_OF_RANGE).map::<Int64Type, Micros>(|millis| millis.checked_mul(1000))
    }),
    ("timestamp_micros", &[BigInt], |call| call.map::<Int64Type, Micros>(Some)),
    ("unix_seconds", &[Time], |call| call.map::<Micros, Int64Type>(|t| Some(t.div_euclid(SECOND)))),
    ("unix_millis", &[Time], |call| call.map::<Micros, Int64Type>(|t| Some(t.div_euclid(1000)))),
    ("unix_micros", &[Time], |call| call.map::<Micros, Int64Type>(Some)),
    ("unix_date", &[Date], |call| call.map::<Day, Int32Type>(Some)),
    ("date_from_unix_date", &[Int], |call| call.map::<Int32Type, Day>(Some)),
    ("make_date", &[Int, Int, Int], make_date),
    ("date_trunc", &[Text, Time], |call| truncate(call, 1)),
    ("trunc", &[Time, Text], |call| cast(truncate(call, 0)?, &Date32)),
    ("date_add dateadd", &[Date, Int], |call| {
        call.or_fail(OUT_OF_RANGE).zip::<Day, Int32Type, Day>(i32::checked_add)
    }),
    ("date_sub", &[Date, Int], |call| {
        call.or_fail(OUT_OF_RANGE).zip::<Day, Int32Type, Day>(i32::checked_sub)
    }),
    ("datediff date_diff", &[Date, Date], |call| call.zip::<Day, Day, Int32Type>(i32::checked_sub)),
    ("add_months", &[Date, Int], |call| {
        call.or_fail(OUT_OF_RANGE).zip::<Day, Int32Type, Day>(|day, months| {
            let moved = calendar::add_months(i64::from(day).checked_mul(DAY)?, months.into())?;
            Some((moved / DAY) as i32)
        })
    }),
    ("months_between", &[Time, Time], |call| {
        call.or_fail(OUT_OF_RANGE).zip::<Micros, Micros, Float64Type>(calendar::months_between)
    }),
    ("last_day", &[Date], |call| call.library(spark::last_day(), Date32)),
    ("next_day", &[Date, Text], |call| call.library(spark::next_day(), Date32)),
    ("timestampadd date_add dateadd", &[Text, BigInt, Time], |call| {
        let unit = Unit::named(call.constant_text(0)?)?;
        call.or_fail(OUT_OF_RANGE)
            .zip::<Int64Type, Micros, Micros>(move |n, time| unit.add(n, time))
    }),
    ("timestampdiff datediff date_diff", &[Text, Time, Time], |call| {
        let unit = Unit::named(call.constant_text(0)?)?;
        call.or_fail(OUT_OF_RANGE).zip::<Micros, Micros, Int64Type>(move |a, b| unit.between(a, b))
    }),
    ("from_utc_timestamp", &[Time, Text], |call| change_zone(call, utc_to_local)),
    ("to_utc_timestamp", &[Time, Text], |call| change_zone(call, local_to_utc)),
];

fn field(call: Call, pick: impl Fn(NaiveDateTime) -> i32 + Send + Sync + 'static) -> Built {
    call.or_fail(OUT_OF_RANGE).map::<Micros, Int32Type>(move |time| civil(time).map(&pick))
}

fn date_part(call: Call) -> Built {
    let name = call.constant_text(0)?.to_ascii_lowercase();
    let function = match name.as_str() {
        "year" | "years" | "y" | "yr" | "yrs" => "year",
        "quarter" | "qtr" => "quarter",
        "month" | "months" | "mon" | "mons" => "month",
        "week" | "weeks" | "w" => "weekofyear",
        "day" | "days" | "d" => "day",
        "dayofweek" | "dow" => "dayofweek",
        "doy" => "dayofyear",
        "hour" | "hours" | "h" | "hr" | "hrs" => "hour",
        "minute" | "minutes" | "m" | "min" | "mins" => "minute",
        "second" | "seconds" | "s" | "sec" | "secs" => {
            return call.kernel(Decimal128(8, 6), |arguments| {
                let of_minute = |time: i64| i128::from(time.rem_euclid(60 * SECOND));
                Ok(Arc::new(arguments.values::<Micros>(1)?.unary::<_, Decimal128Type>(of_minute)))
            });
        }
        _ => {
            return Err(Refusal::new(
                format!("'{name}' is not a field of a timestamp"),
                "use year, quarter, month, week, day, dow, doy, hour, minute or second; \
                 unix_seconds gives the seconds since 1970",
            ));
        }
    };
    super::call(function, call.arguments[1..].to_vec())
}

fn pattern(call: &Call) -> Result<Pattern, Refusal> {
    let advice = "write a Spark pattern, such as 'yyyy-MM-dd HH:mm:ss'";
    call.constant_text(1)?.parse().map_err(|error| Refusal::new(error, advice))
}

fn format(call: Call) -> Built {
    let pattern = pattern(&call)?;
    call.or_fail(OUT_OF_RANGE).kernel(Utf8, move |arguments| {
        let texts = arguments.values::<Micros>(0)?.iter().map(|time| pattern.format(time?));
        Ok(Arc::new(texts.collect::<StringArray>()))
    })
}

/// The pattern applies only to text.
fn to_timestamp(mut call: Call) -> Built {
    if call.arguments.len() == 1 || call.type_of(0) != Utf8 {
        let convert = if call.is_lenient() { try_cast } else { cast };
        return convert(call.arguments.remove(0), &TIMESTAMP);
    }
    let pattern = pattern(&call)?;
    call.or_fail("text that does not fit the pattern (try_to_timestamp would give NULL)")
        .map_text::<_, TimestampMicrosecondArray>(TIMESTAMP, move |text| {
        pattern.parse(text.as_bytes(), None)
    })
}

fn make_date(call: Call) -> Built {
    call.or_fail("no such date").kernel(Date32, |arguments| {
        let part = |position| arguments.values::<Int32Type>(position);
        let dates = part(0)?.iter().zip(part(1)?).zip(part(2)?).map(|((year, month), day)| {
            Some(NaiveDate::from_ymd_opt(year?, month? as u32, day? as u32)?.to_epoch_days())
        });
        Ok(Arc::new(dates.collect::<Date32Array>()))
    })
}

/// The unit is the argument that the time is not.
fn truncate(call: Call, time: usize) -> Built {
    let unit = Unit::named(call.constant_text(1 - time)?)?;
    call.or_fail(OUT_OF_RANGE).kernel(TIMESTAMP, move |arguments| {
        Ok(Arc::new(arguments.values::<Micros>(time)?.unary_opt::<_, Micros>(|t| unit.truncate(t))))
    })
}

fn utc_to_local(utc: i64, zone: Tz) -> Option<i64> {
    Some(zone.from_utc_datetime(&civil(utc)?).naive_local().and_utc().timestamp_micros())
}

fn change_zone(call: Call, change: fn(i64, Tz) -> Option<i64>) -> Built {
    let call = call.or_fail("an unknown time zone or a time out of range");
    if let Some(name) = call.arguments[1].as_text() {
        let advice = "use a name from the time zone database";
        let zone = parse_zone(name).map_err(|error| Refusal::new(error, advice))?;
        return call.map::<Micros, Micros>(move |time| change(time, zone));
    }
    call.kernel(TIMESTAMP, move |arguments| {
        let rows = arguments.values::<Micros>(0)?.iter().zip(arguments.texts(1)?);
        let times = rows.map(|(time, zone)| change(time?, parse_zone(zone?).ok()?));
        Ok(Arc::new(times.collect::<TimestampMicrosecondArray>()))
    })
}
