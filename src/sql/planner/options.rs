//! The `WITH (…)` of a table.

use super::error::{Result, SqlError, refuse};
use super::statement::TableOption;
use crate::io::value::parse_boolean;
use crate::sql::expression::Refusal;
use crate::sql::plan::{TableFormat, TableOptions};
use crate::time::Duration;

/// A name, the values that it takes, and how to set it. The setter's error may be empty.
type Setting = (&'static str, &'static str, fn(&mut TableOptions, &str) -> Result<(), String>);

const SETTINGS: [Setting; 15] = [
    ("path", "a file, a folder, a glob, or '-' for standard input", |options, value| {
        options.path = Some(valid((!value.is_empty()).then(|| value.to_owned()))?);
        Ok(())
    }),
    ("format", "'csv', 'json' or 'parquet'", |options, value| {
        options.format = Some(match value.to_ascii_lowercase().as_str() {
            "csv" => TableFormat::Csv,
            "json" => TableFormat::Json,
            "parquet" => TableFormat::Parquet,
            _ => return Err(format!("the format '{value}' is not supported")),
        });
        Ok(())
    }),
    ("delimiter", r"one ASCII character, such as ';' or '\t'", |options, value| {
        let usable = value.len() == 1 && !value.contains(['"', '\n', '\r']);
        options.delimiter = Some(valid(value.bytes().next().filter(|_| usable))?);
        Ok(())
    }),
    ("header", "true or false", |options, value| {
        options.headerless = !valid(parse_boolean(value.as_bytes()))?;
        Ok(())
    }),
    ("skip_lines", "a number of lines", |options, value| {
        options.skip_lines = valid(value.parse().ok())?;
        Ok(())
    }),
    ("encoding", "the name of an encoding, such as 'windows-1252'", |options, value| {
        valid(encoding_rs::Encoding::for_label_no_replacement(value.as_bytes()))?;
        options.encoding = Some(value.to_owned());
        Ok(())
    }),
    ("decimal", "'.' or ','", |options, value| {
        options.decimal_comma = value == ",";
        valid((options.decimal_comma || value == ".").then_some(()))
    }),
    ("records", "the name of the JSON field that holds the rows", |options, value| {
        options.records = Some(valid((!value.is_empty()).then(|| value.to_owned()))?);
        Ok(())
    }),
    ("null", "the text that stands for NULL", |options, value| {
        options.null = Some(value.to_owned());
        Ok(())
    }),
    (
        "timestamp_format",
        "a Spark pattern such as 'dd/MM/yyyy HH:mm', or 'epoch_seconds', 'epoch_millis', \
         'epoch_micros' or 'epoch_nanos'",
        |options, value| options.time_format.set_layout(value).map_err(|error| error.to_string()),
    ),
    ("time_zone", "a name from the time zone database", |options, value| {
        options.time_format.set_zone(value).map_err(|error| error.to_string())
    }),
    ("on_error", "'fail' or 'skip'", |options, value| {
        options.skip_bad_rows = value.eq_ignore_ascii_case("skip");
        valid((options.skip_bad_rows || value.eq_ignore_ascii_case("fail")).then_some(()))
    }),
    ("max_jump", "a duration longer than zero, such as '6 hours'", |options, value| {
        options.max_jump = Some(positive_duration(value)?);
        Ok(())
    }),
    ("idle_after", "a duration longer than zero, such as '30 seconds'", |options, value| {
        options.idle_after = Some(positive_duration(value)?);
        Ok(())
    }),
    ("static", "true or false", |options, value| {
        options.is_static = valid(parse_boolean(value.as_bytes()))?;
        Ok(())
    }),
];

fn positive_duration(value: &str) -> Result<Duration, String> {
    let duration = value.parse::<Duration>().map_err(|error| error.to_string())?;
    valid((duration.as_micros() > 0).then_some(duration))
}

fn valid<T>(value: Option<T>) -> Result<T, String> {
    value.ok_or_else(String::new)
}

pub fn resolve(written: &[TableOption]) -> Result<TableOptions> {
    let mut options = TableOptions::default();
    for (position, TableOption { name, value, value_span }) in written.iter().enumerate() {
        let key = name.value.to_ascii_lowercase();
        if written[..position].iter().any(|earlier| super::is_named(&earlier.name, &key)) {
            return refuse(name.span, format!("the option {key} is given twice"), "keep one");
        }
        let Some((_, accepted, set)) = SETTINGS.iter().find(|(known, ..)| *known == key) else {
            let known = format!("the options are {}", SETTINGS.map(|(name, ..)| name).join(", "));
            return refuse(name.span, format!("there is no option {key}"), known);
        };
        set(&mut options, value).map_err(|cause| {
            let problem =
                if cause.is_empty() { format!("{key} cannot be '{value}'") } else { cause };
            SqlError::at(*value_span, Refusal::new(problem, format!("{key} takes {accepted}")))
        })?;
    }
    Ok(options)
}
