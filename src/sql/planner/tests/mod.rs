//! Whole jobs: the plans that they get, and the places that refusals point at.

mod nested;
mod stateful;

use arrow::datatypes::{DataType, Field};

use super::SqlError;
use crate::runtime::Mode::{self, Append, Changelog, Complete, Update};
use crate::sql::explain::explain;
use crate::sql::expression::type_name;
use crate::sql::expression::types::TIMESTAMP;
use crate::sql::plan::{Operator, Plan, PlanSettings};
use crate::time::minutes;

const TABLES: &str = "
    CREATE TABLE events (t TIMESTAMP, k STRING, v INT, price DECIMAL(18, 2),
        WATERMARK FOR t AS t - INTERVAL '5 minutes') WITH (path = 'events');
    CREATE TABLE plain (t TIMESTAMP, k STRING, v BIGINT, price DOUBLE);
    CREATE VIEW fives AS SELECT window, k, count(*) AS n FROM events GROUP BY window(t, '5 minutes'), k;
";

/// Only the table `piped`, and those at `log.csv`, have columns to infer.
fn plan(sql: &str, settings: PlanSettings) -> Result<Plan, SqlError> {
    super::plan(sql, settings, &|name, options| {
        if name != "piped" && options.path.as_deref() != Some("log.csv") {
            return Err("no such file".to_owned());
        }
        Ok(vec![Field::new("t", TIMESTAMP, true), Field::new("text", DataType::Utf8, true)])
    })
}

fn try_plan(query: &str, mode: Mode) -> Result<Plan, SqlError> {
    plan(&format!("{TABLES}{query}"), PlanSettings { mode, ..PlanSettings::default() })
}

fn planned(query: &str, mode: Mode) -> Plan {
    try_plan(query, mode).unwrap_or_else(|error| panic!("{}", error.render("job.sql")))
}

fn steps(query: &str, mode: Mode) -> Vec<String> {
    let rows = explain(&planned(query, mode)).into_iter();
    let row = |operator, detail, freed: String| match freed.as_str() {
        "" => format!("{operator} {detail}"),
        _ => format!("{operator} {detail} [{freed}]"),
    };
    rows.map(|r| row(r.operator, r.detail, r.freed)).collect()
}

fn columns(query: &str) -> String {
    let schema = planned(query, Append).root.schema;
    let columns =
        schema.fields().iter().map(|f| format!("{} {}", f.name(), type_name(f.data_type())));
    columns.collect::<Vec<_>>().join(", ")
}

/// `marked` has `»` where the error should point.
fn assert_refused(marked: &str, settings: PlanSettings, expected: &str) {
    let before = marked.split('»').next().unwrap();
    let place =
        (before.split('\n').count(), before.rsplit('\n').next().unwrap().chars().count() + 1);
    let error = plan(&marked.replace('»', ""), settings).expect_err(marked);
    assert!(error.to_string().contains(expected), "{}", error.render("job.sql"));
    assert_eq!((error.line(), error.column()), place, "{}", error.render("job.sql"));
}

#[test]
fn a_window_reads_only_its_columns() {
    let query = "SELECT window.start, K, sum(v) AS total FROM events WHERE k <> 'x'
                 GROUP BY window(t, '10 minutes', INTERVAL 5 MINUTES), k HAVING total > 1";
    assert_eq!(
        steps(query, Append),
        [
            "project window.start AS start, k AS K, sum(v) AS total",
            "filter sum(v) > 1",
            "window windows of 10 minutes every 5 minutes on t; by k; sum(v) \
             [when the watermark reaches the window's end]",
            "project t, k, CAST(v AS BIGINT)",
            "filter k != 'x'",
            "scan events: t, k, v; watermark t - 5 minutes",
        ]
    );
    let plan = planned(query, Append);
    assert_eq!((&plan.tables[0].read[..], plan.tables[1].used), (&[0, 1, 2][..], false));
    assert!(plan.warnings.is_empty());
}

#[test]
fn only_an_unchanged_column_keeps_its_watermark() {
    for (from, watermarked) in [
        ("(SELECT t AS u FROM events)", true),
        ("(SELECT t FROM events UNION ALL SELECT t FROM events) AS both_halves(u)", true),
        ("(SELECT DISTINCT ON (k, t) t AS u FROM events)", true),
        ("(SELECT t AS u FROM events GROUP BY k, t)", true),
        ("(SELECT window AS u FROM fives)", true),
        ("(SELECT window AS u FROM fives GROUP BY window)", true),
        ("(SELECT window_time(window) AS u FROM fives)", true),
        ("(SELECT window.end AS u FROM fives)", false),
        ("(SELECT t + INTERVAL 1 HOUR AS u FROM events)", false),
        ("(SELECT max(t) AS u FROM events GROUP BY window(t, '1 hour'))", false),
        ("(SELECT t AS u FROM plain)", false),
    ] {
        let plan =
            planned(&format!("SELECT count(*) FROM {from} GROUP BY window(u, '1 day')"), Append);
        let Operator::Project { input, .. } = plan.root.operator else { panic!("{from}") };
        let Operator::Aggregate(aggregate) = input.operator else { panic!("{from}") };
        assert_eq!(
            (aggregate.watermarked, plan.warnings.is_empty()),
            (watermarked, watermarked),
            "{from}"
        );
    }
}

#[test]
fn deduplication_keeps_the_time_that_it_judges_by() {
    let deduplication = |query| steps(query, Append).into_iter().find(|s| s.starts_with("dedup"));
    for (query, expected) in [
        ("SELECT DISTINCT k FROM events", "on k [never]"),
        ("SELECT k FROM events UNION SELECT k FROM plain", "on k [never]"),
        ("SELECT DISTINCT ON (k) v FROM events", "on k; drops rows late by t [never]"),
        (
            "SELECT DISTINCT ON (t, k) * FROM events",
            "on k, t; drops rows late by t [when the watermark reaches t]",
        ),
        (
            "SELECT v FROM drop_duplicates_within_watermark(events, k)",
            "on k; drops rows late by t [when the watermark reaches t + 5 minutes]",
        ),
    ] {
        assert_eq!(deduplication(query), Some(format!("deduplicate {expected}")), "{query}");
    }
    assert_eq!(
        columns("SELECT DISTINCT window FROM fives"),
        "window STRUCT<start: TIMESTAMP, end: TIMESTAMP>"
    );
    assert_eq!(planned("SELECT DISTINCT k FROM events", Update).warnings.len(), 1);
}

#[test]
fn results_have_sparks_names_and_types() {
    assert_eq!(
        columns(
            "SELECT count(*), SUM(v), avg(v), sum(price), avg(price), min_by(k, t), std(v), any(v > 1)
             FROM events"
        ),
        "count(1) BIGINT, sum(v) BIGINT, avg(v) DOUBLE, sum(price) DECIMAL(28,2), \
         avg(price) DECIMAL(22,6), min_by(k, t) STRING, std(v) DOUBLE, any((v > 1)) BOOLEAN"
    );
    assert_eq!(columns("SELECT e.V, v + 1 AS w, w * 2 FROM events e"), "V INT, w INT, (w * 2) INT");
    assert_eq!(
        columns("SELECT * EXCEPT (t, k) FROM (SELECT * FROM events UNION ALL SELECT * FROM plain)"),
        "v BIGINT, price DOUBLE"
    );
    assert_eq!(columns("SELECT NULL FROM plain"), "NULL STRING");
    assert_eq!(columns("SELECT window.* FROM fives"), "start TIMESTAMP, end TIMESTAMP");
}

#[test]
fn keys_can_be_written_in_several_ways() {
    let with = |keys| {
        steps(&format!("SELECT upper(k) AS name, count(*) FROM events GROUP BY {keys}"), Update)
    };
    for keys in ["name", "1", "ALL", "UPPER(events.K), name"] {
        assert_eq!(with(keys), with("upper(k)"), "{keys}");
    }
}

#[test]
fn keywords_can_name_columns() {
    let names = "timestamp value count date end at second user interval start key time order_id top \
                 offset position left year status group table from_id index partition";
    for name in names.split_whitespace() {
        let sql = format!(
            "\u{feff}CREATE TABLE x ({name} INT);\r\n\
             SELECT {name}, {name} - 1 AS a, max({name}) AS b FROM x WHERE {name} > 0 GROUP BY {name};\r\n"
        );
        let planned = plan(&sql, PlanSettings::default());
        assert_eq!(
            planned
                .map(|p| p.root.schema.field(0).name().clone())
                .map_err(|e| e.render(""))
                .unwrap(),
            name
        );
    }
}

#[test]
fn sorting_puts_nulls_lowest() {
    let query = "SELECT k FROM plain GROUP BY k ORDER BY count(*) DESC, 1 LIMIT 2 OFFSET 1";
    for mode in [Complete, Append] {
        let expected = "sort by count(*) DESC NULLS LAST, k ASC NULLS FIRST; skip 1; limit 2";
        assert_eq!(steps(query, mode)[..2], ["project k", expected]);
    }
}

#[test]
fn computed_columns_read_what_they_use() {
    let sql = "CREATE TABLE x (unused INT, ms LONG, t AS timestamp_millis(ms), file AS _metadata.file_name,
                   label AS file || t, WATERMARK FOR t AS t - INTERVAL '1' HOUR)
               WITH (delimiter = '\\t', header = false, on_error = 'skip', max_jump = '1 day');
               SELECT label FROM x";
    let settings = PlanSettings { delay: Some(minutes(3)), ..PlanSettings::default() };
    let table = plan(sql, settings).unwrap().tables.remove(0);
    assert_eq!((table.read, table.reads_file_name, table.columns.len()), (vec![1], true, 2));
    assert_eq!(table.watermark.map(|w| (w.column, w.delay)), Some((0, minutes(3))));
    assert_eq!((table.options.delimiter, table.options.headerless), (Some(b'\t'), true));
}

#[test]
fn refusals_point_at_their_cause() {
    for (mode, query, expected) in [
        (Append, "SELECT »prise FROM events", "did you mean price?"),
        (Append, "SELECT k FROM »event", "did you mean events?"),
        (Append, "SELECT »uper(k) FROM events", "did you mean upper?"),
        (Append, "SELECT 1 + »lpad(k) FROM events", "it takes 2 or 3"),
        (Append, "SELECT k FROM events WHERE »v + 1", "must be BOOLEAN"),
        (Append, "SELECT k FROM events WHERE »sum(v) > 1", "cannot be used here"),
        (Append, "SELECT k FROM events WHERE (v > 1»;", "expected )"),
        (Append, "SELECT k FROM events; »SELECT 1", "one SELECT"),
        (Append, "SELECT CASE WHEN v > 1 THEN 1 »FROM events", "expected END"),
        (Append, "SELECT »hex(t) FROM events", "hex does not take TIMESTAMP"),
        (Append, "SELECT »'k FROM events", "unterminated"),
        (Append, "SELECT k, »v FROM events GROUP BY k", "neither in GROUP BY"),
        (Append, "SELECT k, v AS »K FROM events", "two columns named K"),
        (Changelog, "SELECT v AS »_diff FROM events", "changelog mode adds"),
        (Append, "SELECT »rank() OVER (ORDER BY v) FROM events", "OVER is not supported"),
        (Append, "SELECT 1 FROM events GROUP BY window(t, »'1 month')", "vary in length"),
        (Append, "SELECT 1 FROM events GROUP BY »window(t, '1 hour', '2 hours')", "the slide"),
        (Append, "SELECT * FROM »drop_duplicates_within_watermark(plain, k)", "has none"),
        (Append, "SELECT * FROM fives ORDER BY »n", "--mode complete"),
        (Update, "SELECT sum(n) FROM fives GROUP BY »k", "over an aggregate"),
        (Complete, "»SELECT k FROM fives UNION ALL SELECT k FROM events", "needs an aggregate"),
        (Append, "»SELECT t FROM events UNION SELECT t FROM plain", "only some inputs"),
        (Append, "SELECT t FROM events UNION ALL »SELECT t, k FROM plain", "this has 2"),
        (Append, "CREATE TABLE x (a INT) WITH (»pth = 'x'); SELECT 1", "path, format"),
        (Append, "CREATE TABLE x (a INT) WITH (time_zone = »'Mars'); SELECT 1", "not a time zone"),
        (Append, "CREATE TABLE x (a INT) WITH (static = »'maybe'); SELECT 1", "true or false"),
        (Append, "CREATE TABLE »x WITH (path = 'x'); SELECT 1", "no such file"),
        (Append, "CREATE TABLE x (a INT, WATERMARK FOR »a AS a); SELECT 1", "needs a TIMESTAMP"),
        (
            Append,
            "CREATE TABLE x (a TIMESTAMP, WATERMARK FOR a AS »a - INTERVAL '-1 minute'); SELECT 1",
            "negative",
        ),
    ] {
        let settings = PlanSettings { mode, ..PlanSettings::default() };
        assert_refused(&format!("{TABLES}{query}"), settings, expected);
    }
    let keep_open = PlanSettings { keep_open: true, ..PlanSettings::default() };
    assert_refused(
        &format!("{TABLES}SELECT k FROM events GROUP BY »k"),
        keep_open,
        "never come out",
    );
    let delayed = PlanSettings { delay: Some(minutes(1)), ..PlanSettings::default() };
    assert_refused(&format!("{TABLES}»SELECT k FROM plain"), delayed, "no delay to replace");
    assert_refused("»", delayed, "expected CREATE or SELECT");
}

#[test]
fn a_refusal_underlines_its_place() {
    let error = try_plan("SELECT k, year(abs(v)) FROM events", Append).unwrap_err();
    let expected = "job.sql:6:11: year needs a timestamp where it is given INT
 6 | SELECT k, year(abs(v)) FROM events
   |           ^^^^^^^^^^^^
help: timestamp_seconds and timestamp_millis convert numbers";
    assert_eq!(error.render("job.sql"), expected);
}

#[test]
fn huge_jobs_are_refused() {
    let nested =
        |open: &str, inner: &str, close: &str, n| open.repeat(n) + inner + &close.repeat(n);
    let doubling = (1..40).map(|n| {
        format!("CREATE VIEW v{n} AS SELECT * FROM v{0} UNION ALL SELECT * FROM v{0};", n - 1)
    });
    for query in [
        format!("SELECT {} FROM events", nested("(", "v", ")", 5000)),
        format!("SELECT {} FROM events", nested("", "v", " + v", 49_000)),
        format!("SELECT {} FROM events", nested("", "v", " + v", 500_000)),
        format!("SELECT 1 FROM events GROUP BY {}", nested("", "v", " + v", 49_000)),
        format!("SELECT {} FROM events", nested("nullif(", "v", ", 1)", 40)),
        format!("CREATE TABLE x (a {}); SELECT 1", nested("ARRAY<", "INT", ">", 30_000)),
        format!("SELECT 1 FROM {}", nested("", "events", ", events", 30_000)),
        format!("SELECT 1 FROM events WHERE {}", nested("", "v > 1", " AND v > 1", 20_000)),
        format!("SELECT {} FROM events", nested("floor(", "v v", ")", 40)),
        format!("SELECT * FROM {}", nested("(", "events e e", ")", 40)),
        format!("SELECT * FROM {}", nested("(SELECT *, * FROM ", "events", ")", 30)),
        nested("", "SELECT v FROM events", " UNION SELECT v FROM events", 19_000),
        format!(
            "CREATE VIEW v0 AS SELECT v FROM events; {} SELECT 1",
            doubling.collect::<String>()
        ),
    ] {
        let error = try_plan(&query, Append).unwrap_err();
        assert!(error.render("job.sql").len() < 1000, "{error}");
    }
    planned(&format!("SELECT {} FROM events", nested("", "v = 1", " OR v = 2", 200)), Append);
}

#[test]
fn conditions_guard_what_could_fail() {
    let query =
        "SELECT r FROM (SELECT k, v, 1 div v AS r FROM plain) WHERE v > 0 AND r > 1 AND k = 'a'";
    assert_eq!(
        steps(query, Append),
        [
            "project r",
            "filter (r > 1) AND (k = 'a')",
            "project k, 1 div v AS r",
            "filter v > 0",
            "scan plain: k, v"
        ]
    );
    let query = "SELECT sum(1 div v) FILTER (WHERE v > 0) FROM plain";
    assert_eq!(steps(query, Update)[2], "project CASE WHEN v > 0 THEN 1 div v END, v > 0");
}
