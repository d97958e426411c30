//! Functions of dates and timestamps. As in a Spark session set to UTC, fields are those of UTC.

use std::sync::Arc;

use arrow::array::{Date32Array, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::DataType::{Date32, Decimal128, Int64, Utf8};
use arrow::datatypes::{
    Date32Type as Day, Decimal128Type, Float64Type, Int32Type, Int64Type,
    TimestampMicrosecondType as Micros,
};
use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike};
use chrono_tz::Tz;
use datafusion_spark::function::datetime as spark;

use super::calendar::{self, Unit, Zone, civil};
use super::{Function, Parameter::*};
use crate::sql::expression::call::Call;
use crate::sql::expression::cast::{DAY, SECOND};
use crate::sql::expression::print::Syntax;
use crate::sql::expression::types::TIMESTAMP;
use crate::sql::expression::{Built, Refusal, Typed, cast, try_cast};
use crate::time::{Pattern, TimeParser};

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
        call.convert(0, &TIMESTAMP)?;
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
    ("make_timestamp", &[Int, Int, Int, Int, Int, Double], make_timestamp),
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
    ("from_utc_timestamp", &[Time, Text], |call| change_zone(call, Zone::to_local)),
    ("to_utc_timestamp", &[Time, Text], |call| change_zone(call, Zone::to_utc)),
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
    parse_by_pattern(call, None)
}

fn parse_by_pattern(call: Call, zone: Option<Tz>) -> Built {
    let pattern = pattern(&call)?;
    let call =
        call.or_fail("text that does not fit the pattern (try_to_timestamp would give NULL)");
    call.map_text::<_, TimestampMicrosecondArray>(TIMESTAMP, move |text| {
        pattern.parse(text.as_bytes(), zone)
    })
}

/// If `name` reads a time from text, the call that takes a time with no offset to be in `zone`.
pub fn read_local_time(name: &str, arguments: &[Typed], zone: Tz) -> Option<Built> {
    let (function, result) = match name {
        "to_timestamp" => ("to_timestamp", TIMESTAMP),
        "try_to_timestamp" => ("try_to_timestamp", TIMESTAMP),
        "unix_timestamp" | "to_unix_timestamp" => ("to_timestamp", Int64),
        _ => return None,
    };
    // The zone is an argument so that it shows in `explain`, and tells such calls apart.
    let call = Call::new(
        Syntax::Function(function),
        [arguments, &[Typed::constant(zone.name())]].concat(),
    );
    let time = match arguments {
        [text, _] if text.data_type == Utf8 => parse_by_pattern(call, Some(zone)),
        [text] if text.data_type == Utf8 => call
            .or_fail("unreadable text (try_to_timestamp would give NULL)")
            .kernel(TIMESTAMP, move |arguments| {
                let mut parser = TimeParser::in_zone(Some(zone));
                let times = arguments.texts(0)?.iter().map(|text| parser.parse(text?.as_bytes()));
                Ok(Arc::new(times.collect::<TimestampMicrosecondArray>()))
            }),
        _ => return None,
    };
    Some(time.and_then(|time| cast(time, &result)))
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

fn make_timestamp(call: Call) -> Built {
    let date = super::call("make_date", call.arguments[..3].to_vec())?;
    let arguments = [&[date], &call.arguments[3..]].concat();
    Call::new(call.syntax, arguments).or_fail("no such time").kernel(TIMESTAMP, |arguments| {
        let part = |position| arguments.values::<Int32Type>(position);
        let rows = arguments.values::<Day>(0)?.iter().zip(part(1)?).zip(part(2)?);
        let times =
            rows.zip(arguments.values::<Float64Type>(3)?).map(|(((day, hour), minute), second)| {
                let start = NaiveDate::from_epoch_days(day?)?.and_hms_opt(
                    hour? as u32,
                    minute? as u32,
                    0,
                )?;
                let second = second.filter(|second| (0.0..=60.0).contains(second))?;
                Some(start.and_utc().timestamp_micros() + (second * SECOND as f64).round() as i64)
            });
        Ok(Arc::new(times.collect::<TimestampMicrosecondArray>()))
    })
}

/// The unit is the argument that the time is not.
fn truncate(call: Call, time: usize) -> Built {
    let unit = Unit::named(call.constant_text(1 - time)?)?;
    call.or_fail(OUT_OF_RANGE).kernel(TIMESTAMP, move |arguments| {
        Ok(Arc::new(arguments.values::<Micros>(time)?.unary_opt::<_, Micros>(|t| unit.truncate(t))))
    })
}

fn change_zone(call: Call, change: fn(Zone, i64) -> Option<i64>) -> Built {
    let call = call.or_fail("an unknown time zone or a time out of range");
    if let Some(name) = call.arguments[1].as_text() {
        let zone = Zone::named(name)?;
        return call.map::<Micros, Micros>(move |time| change(zone, time));
    }
    call.kernel(TIMESTAMP, move |arguments| {
        let rows = arguments.values::<Micros>(0)?.iter().zip(arguments.texts(1)?);
        let times = rows.map(|(time, zone)| change(Zone::named(zone?).ok()?, time?));
        Ok(Arc::new(times.collect::<TimestampMicrosecondArray>()))
    })
}
