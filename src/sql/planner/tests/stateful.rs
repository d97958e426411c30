//! Sessions, joins, chains and rankings: their state, and what is refused.

use super::*;

const MORE: &str = "
    CREATE TABLE ads (shown TIMESTAMP, ad STRING, a INT, WATERMARK FOR shown AS shown);
    CREATE TABLE clicks (clicked TIMESTAMP, target STRING, c INT, WATERMARK FOR clicked AS clicked);
    CREATE TABLE names (id STRING, label STRING) WITH (static = true);
";
const MINUTE: i64 = 60_000_000;

/// The operators of a job, from the result down.
fn operators(query: &str, mode: Mode) -> Vec<Operator> {
    let (mut pending, mut all) = (vec![planned(&format!("{MORE}{query}"), mode).root], Vec::new());
    while let Some(node) = pending.pop() {
        pending.extend(node.operator.inputs().into_iter().rev().cloned());
        all.push(node.operator);
    }
    all
}

/// The lines of `explain` for the operators that hold state.
fn stateful(query: &str, mode: Mode) -> Vec<String> {
    let mut steps = steps(&format!("{MORE}{query}"), mode);
    steps.retain(|step| step.ends_with(']'));
    steps
}

fn warns(query: &str) -> bool {
    !planned(&format!("{MORE}{query}"), Append).warnings.is_empty()
}

#[test]
fn time_bounds_give_lifetimes() {
    let five = 5 * MINUTE;
    let inclusive = ((Some(0), Some(five)), Some(five + 1000), Some(1000));
    for (from, expected) in [
        (
            "JOIN clicks ON ad = target AND clicked BETWEEN shown AND shown + INTERVAL 5 MINUTES",
            inclusive,
        ),
        (", clicks WHERE (shown <= clicked AND clicked - INTERVAL 5 MINUTES <= shown)", inclusive),
        ("JOIN clicks ON clicked >= shown WHERE clicked - shown <= INTERVAL 5 MINUTES", inclusive),
        (
            "FULL JOIN clicks ON clicked > shown AND clicked < shown + INTERVAL 5 MINUTES",
            ((Some(1), Some(five - 1)), Some(five), Some(0)),
        ),
        ("JOIN clicks ON shown = clicked", ((Some(0), Some(0)), Some(0), Some(0))),
        ("JOIN clicks ON shown <=> clicked", ((None, None), None, None)),
        ("JOIN clicks ON clicked >= shown", ((Some(0), None), None, Some(1000))),
        ("LEFT JOIN clicks ON ad = target WHERE clicked = shown", ((None, None), None, None)),
        ("JOIN clicks ON clicked < shown + INTERVAL 1 MONTH", ((None, None), None, None)),
    ] {
        let operators = operators(&format!("SELECT a, c FROM ads {from}"), Append);
        let found = operators.iter().find_map(|operator| match operator {
            Operator::Join(join) => Some((join.range, join.left.lifetime, join.right.lifetime)),
            _ => None,
        });
        assert_eq!(found, Some(expected), "{from}");
    }
}

#[test]
fn explain_says_when_state_is_freed() {
    for (query, expected) in [
        (
            "SELECT c FROM ads LEFT JOIN clicks ON target = ad AND c > a
                 AND clicked >= shown AND clicked < shown + INTERVAL 1 HOUR",
            "join left; on ad = target; right clicked minus left shown at least 0 seconds, under 1 hour; \
             c > a; drops rows late by shown, clicked [left: when the watermark reaches shown + \
             1 hour; right: when the watermark reaches clicked + 1 millisecond]",
        ),
        ("SELECT * FROM names RIGHT JOIN events ON id = k", "lookup left; on k = id [never]"),
        (
            "SELECT session_window.*, count(DISTINCT v) FROM events GROUP BY session_window(t, '5 minutes')",
            "session sessions on t with a gap of 5 minutes; count(DISTINCT v) \
             [when the watermark reaches the session's end]",
        ),
        (
            "SELECT window.start FROM events GROUP BY calendar_window(t, '1 day', 'Asia/Tokyo')",
            "window windows of 1 day in Asia/Tokyo on t [when the watermark reaches the window's end]",
        ),
        (
            "SELECT * FROM events QUALIFY row_number() OVER (PARTITION BY k ORDER BY t DESC) = 1",
            "top by k; the first 1 by t DESC NULLS LAST [at the end of input]",
        ),
        (
            "SELECT window(t, '1 hour'), k, row_number() OVER (PARTITION BY window(t, '1 hour') ORDER BY v) r
             FROM events QUALIFY 4 > r",
            "top windows of 1 hour on t; the first 3 by v ASC NULLS FIRST \
             [when the watermark reaches the window's end]",
        ),
    ] {
        assert_eq!(stateful(query, Append), [expected]);
    }
}

#[test]
fn the_watermark_passes_only_where_it_still_holds() {
    let ranked = |column, partition| {
        format!(
            "SELECT u FROM (SELECT {column} AS u, row_number() OVER (PARTITION BY {partition} ORDER BY n) r
             FROM (SELECT *, window.start AS s, window.end AS e FROM fives)) WHERE r <= 2"
        )
    };
    for (view, is_watermarked) in [
        ("SELECT clicked AS u FROM ads JOIN clicks ON shown = clicked", true),
        ("SELECT clicked AS u FROM ads JOIN clicks ON shown <= clicked", false),
        ("SELECT t AS u FROM names, events WHERE k = id", true),
        ("SELECT window AS u FROM fives a FULL JOIN fives b USING (window, k)", true),
        ("SELECT b.window AS u FROM fives a JOIN fives b ON a.window.start = b.window.start", true),
        (
            "SELECT session_window AS u FROM events GROUP BY session_window(t, v * INTERVAL 1 DAY)",
            true,
        ),
        (
            "SELECT t AS u FROM events QUALIFY row_number() OVER (PARTITION BY t ORDER BY v) = 1",
            true,
        ),
        (&ranked("window", "window, k"), true),
        (&ranked("window", "k"), false),
    ] {
        let query = format!("SELECT count(*) FROM ({view}) GROUP BY window(u, '1 day')");
        let top = &stateful(&query, Append)[0];
        assert_eq!(top.contains("watermark"), is_watermarked, "{view}");
        assert_eq!(warns(&query), !is_watermarked, "{view}");
    }
    for partition in ["s", "k, e", "window.start", "window_time(window)"] {
        assert!(!warns(&ranked("n", partition)), "{partition}");
    }
    assert!(!warns("SELECT max(n) FROM fives GROUP BY window.start"));
}

#[test]
fn operators_beneath_others_give_changelogs() {
    let query =
        "SELECT DISTINCT n FROM (SELECT *, row_number() OVER (PARTITION BY window ORDER BY n) r
                 FROM fives) JOIN names ON id = k WHERE r < 3";
    for (mode, beneath) in [(Append, Append), (Changelog, Changelog), (Complete, Changelog)] {
        let modes = operators(query, mode).into_iter().filter_map(|operator| match operator {
            Operator::Aggregate(step) => Some((step.mode, step.takes_retractions)),
            Operator::TopN(step) => Some((step.mode, step.takes_retractions)),
            Operator::Deduplicate(_) => Some((Append, false)),
            _ => None,
        });
        let changes = mode != Append;
        assert_eq!(Vec::from_iter(modes), [(mode, changes), (beneath, changes), (beneath, false)]);
    }
}

#[test]
fn conditions_move_beneath_a_join_only_where_that_changes_nothing() {
    let is_beneath = |from: &str| {
        let operators = operators(&format!("SELECT a, c FROM ads {from}"), Append);
        let mut beneath = operators.iter().skip_while(|step| !matches!(step, Operator::Join(_)));
        beneath.any(|step| matches!(step, Operator::Filter { .. }))
    };
    for (from, expected) in [
        ("JOIN clicks ON ad = target WHERE c > 1", true),
        ("JOIN clicks ON ad = target WHERE 1 / c > 1", false),
        ("LEFT JOIN clicks ON c > 1", true),
        ("LEFT JOIN clicks ON a > 1", false),
        ("LEFT JOIN clicks ON ad = target WHERE a > 1", true),
        ("LEFT JOIN clicks ON ad = target WHERE c IS NULL", false),
        ("FULL JOIN clicks ON c > 1 WHERE a > 1", false),
    ] {
        assert_eq!(is_beneath(from), expected, "{from}");
    }
}

#[test]
fn using_makes_one_column_of_two() {
    assert_eq!(
        columns("SELECT * FROM (SELECT v, k FROM events) JOIN (SELECT k, t FROM plain) USING (k)"),
        "k STRING, v INT, t TIMESTAMP"
    );
}

#[test]
fn aggregates_of_distinct_values_and_percentiles_have_sparks_types() {
    assert_eq!(
        columns(
            "SELECT count(DISTINCT k, v), approx_count_distinct(k, 0.1) a, percentile_approx(v, 0.5, 100) p,
                 collect_set(v) s, array_join(sort_array(collect_set(v), false), ',') j FROM events"
        ),
        "count(DISTINCT k, v) BIGINT, a BIGINT, p INT, s ARRAY<INT>, j STRING"
    );
}

#[test]
fn the_current_time_is_added_where_it_is_used() {
    let table = "CREATE TABLE live (k STRING, t AS now(), WATERMARK FOR t AS t);";
    let query = format!("{table} SELECT count(*) FROM live GROUP BY window(t, '1 minute'), k");
    let steps = steps(&query, Append);
    assert!(steps[1].ends_with("[when the watermark reaches the window's end]"), "{steps:?}");
    assert_eq!(
        steps[3..],
        [
            "now the time at which the batch began",
            "scan live: k; watermark current_timestamp() - 0 seconds"
        ]
    );
    assert_eq!(
        columns(
            "SELECT current_date, now() AS n, count(*) c FROM plain WHERE t < now() GROUP BY 1"
        ),
        "current_date() DATE, n TIMESTAMP, c BIGINT"
    );
}

/// The jobs that Spark refuses, but for those with a mistake in a window or a watermark.
#[test]
fn what_spark_refuses_runs_or_is_refused_with_what_works() {
    let bounded = "clicked BETWEEN shown AND shown + INTERVAL '5 minutes'";
    let (rolled, sessions) = (
        "SELECT window.start, sum(n) AS n FROM fives GROUP BY window(window, '15 minutes')",
        "SELECT count(*) AS n FROM events GROUP BY session_window(t, '5 minutes')",
    );
    for (mode, query, advice) in [
        (Append, "SELECT k, count(*) AS n FROM events GROUP BY k", None),
        (Append, "SELECT count(*) FROM plain GROUP BY window(t, '10 minutes'), k", None),
        (Complete, "SELECT DISTINCT * FROM events", Some("--mode append")),
        (Complete, "SELECT * FROM events", Some("--mode append")),
        (
            Complete,
            &format!(
                "SELECT ad, count(*) FROM ads JOIN clicks ON ad = target AND {bounded} GROUP BY ad"
            ),
            None,
        ),
        (Complete, rolled, None),
        (Update, rolled, Some("--mode changelog")),
        (Update, "SELECT k, count(DISTINCT v) AS n FROM events GROUP BY k", None),
        (Append, &format!("SELECT * FROM ads JOIN clicks ON {bounded}"), None),
        (Append, "SELECT * FROM ads LEFT JOIN clicks ON ad = target", None),
        (Update, &format!("SELECT * FROM ads LEFT JOIN clicks ON ad = target AND {bounded}"), None),
        (Append, sessions, None),
        (Update, sessions, Some("--mode changelog")),
        (Append, "SELECT * FROM events FULL JOIN names ON id = k", Some("stream LEFT JOIN table")),
        (Append, "SELECT * FROM names LEFT JOIN events ON id = k", Some("stream LEFT JOIN table")),
        (
            Update,
            "SELECT k, count(*) AS n FROM events GROUP BY k ORDER BY n",
            Some("--mode complete"),
        ),
        (Append, "SELECT 1 FROM events GROUP BY window(t, '1 month')", Some("calendar_window")),
        (Append, "SELECT 1 FROM events GROUP BY window(t, '10m', '5m', '5m')", Some("offset")),
    ] {
        match (try_plan(&format!("{MORE}{query}"), mode), advice) {
            (Ok(_), None) => {}
            (Err(error), Some(advice)) if error.to_string().contains(advice) => {}
            (found, _) => panic!("{query}: {:?}", found.err()),
        }
    }
}

#[test]
fn refusals_point_at_their_cause() {
    for (mode, query, expected) in [
        (Append, "SELECT a FROM ads FULL JOIN »clicks ON clicked > shown", "one direction"),
        (
            Append,
            "SELECT a FROM ads JOIN »clicks ON clicked > shown AND shown > clicked",
            "no two times",
        ),
        (Append, "SELECT 1 FROM events LEFT SEMI JOIN »plain ON true", "IS NULL"),
        (Append, "SELECT k FROM plain »WATERMARK t DELAY OF INTERVAL 1 HOUR", "WATERMARK FOR t AS"),
        (Append, "SELECT k FROM events WHERE (k, v) = (»1, 2, 3)", "with 2 values"),
        (Append, "SELECT »k FROM events JOIN plain ON true", "its table's name"),
        (Append, "SELECT 1 FROM ads JOIN clicks ON »shown < now()", "in WHERE"),
        (Append, "SELECT 1 FROM names a JOIN »names b USING (id)", "with each other"),
        (Append, "SELECT count(*) FROM names GROUP BY »id", "static tables alone"),
        (Append, "»SELECT id FROM names", "only static"),
        (Append, "SELECT s FROM (SELECT split(k, ',') s FROM plain), »ads", "cannot hold s"),
        (Complete, "»SELECT k FROM fives a JOIN fives b USING (k)", "--mode changelog"),
        (Update, "SELECT k FROM fives a JOIN »fives b USING (k)", "--mode changelog"),
        (Changelog, "»SELECT DISTINCT ON (k) * FROM fives", "row_number"),
        (
            Changelog,
            "SELECT 1 FROM fives GROUP BY »session_window(window, '1 hour')",
            "--mode append",
        ),
        (Changelog, "SELECT now() AS »seen FROM fives", "taken back"),
        (
            Append,
            "SELECT 1 FROM events GROUP BY session_window(t, »'0 seconds')",
            "longer than zero",
        ),
        (Append, "SELECT 1 FROM events GROUP BY session_window(t, »v)", "of type INT"),
        (Append, "SELECT »row_number() OVER (ORDER BY v) FROM events", "nothing limits"),
        (Append, "SELECT k, »sum(v) OVER (ORDER BY t) FROM events", "GROUP BY window"),
        (Append, "SELECT k FROM events WHERE »row_number() OVER (ORDER BY v) = 1", "QUALIFY"),
        (Append, "SELECT »sum(DISTINCT v) FROM events", "SELECT DISTINCT"),
        (Append, "SELECT »percentile_approx(v, 95) FROM events", "from 0 to 1"),
    ] {
        let settings = PlanSettings { mode, ..PlanSettings::default() };
        assert_refused(&format!("{TABLES}{MORE}{query}"), settings, expected);
    }
    assert_refused(
        &format!("{MORE}SELECT a FROM ads LEFT JOIN »clicks ON ad = target"),
        PlanSettings { keep_open: true, ..PlanSettings::default() },
        "never come out",
    );
}

#[test]
fn every_conformance_job_is_planned() {
    for case in
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/cases")).unwrap()
    {
        let folder = case.unwrap().path();
        let read = |name| std::fs::read_to_string(folder.join(name)).unwrap();
        let case: serde_json::Value = serde_json::from_str(&read("case.json")).unwrap();
        let mode = [Append, Update, Complete].into_iter().find(|m| case["mode"] == m.to_string());
        let settings = PlanSettings { mode: mode.unwrap(), keep_open: true, delay: None };
        if let Err(error) = plan(&read("job.sql"), settings) {
            panic!("{}", error.render(&folder.display().to_string()));
        }
    }
}
