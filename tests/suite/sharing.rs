//! A view that is used twice runs once, and gives what two copies of it give.

use crate::support::{Scratch, json_lines, log};

const WINDOWS: &str = "SELECT window, k, count(*) AS n, sum(v) AS v FROM events
    GROUP BY window(t, '2 minutes', '1 minute'), k";
const PEAKS: &str = "SELECT window.start, k, v FROM one
    JOIN (SELECT window, max(n) AS n FROM two GROUP BY window) USING (window, n)";
/// The uses need different columns.
const BOTH: &str = "SELECT k FROM one UNION ALL SELECT string(v) FROM two";

/// The mode, the view, a query over `one` and `two`, and how many stateful operators it needs.
const JOBS: [(&str, &str, &str, usize); 9] = [
    ("append", WINDOWS, PEAKS, 3),
    ("changelog", WINDOWS, PEAKS, 3),
    ("update", WINDOWS, BOTH, 1),
    ("complete", WINDOWS, BOTH, 1),
    // One use wants the whole table, and the other its changes.
    ("complete", WINDOWS, "SELECT n FROM one UNION ALL SELECT max(n) FROM two", 3),
    (
        "append",
        "SELECT k, sum(v) AS v FROM events GROUP BY session_window(t, '8 seconds'), k",
        BOTH,
        1,
    ),
    (
        "update",
        "SELECT DISTINCT ON (t) * FROM events",
        "SELECT k, v FROM one UNION ALL SELECT k, count(*) FROM two GROUP BY k",
        2,
    ),
    (
        "append",
        "SELECT a.k, b.v FROM (SELECT DISTINCT ON (t) * FROM events) a JOIN events b USING (t)",
        BOTH,
        2,
    ),
    (
        "append",
        "SELECT * FROM events QUALIFY row_number() OVER (PARTITION BY k ORDER BY v DESC) <= 2",
        BOTH,
        1,
    ),
];

/// Runs two nights. Gives the rows and the rejects, and the number of stateful operators.
fn run(mode: &str, sql: &str) -> ((Vec<String>, String), usize) {
    let scratch = Scratch::with_query(sql);
    let flags =
        "--batch-rows 70 --checkpoint state --output out.csv --report page.html --overwrite";
    for (workers, seconds) in [(2, 0..300), (3, 290..600)] {
        scratch.write(&format!("in/{workers}.csv"), log(seconds.chain([5])));
        scratch.run(&format!("--mode {mode} --workers {workers} {flags}")).succeeds();
    }
    let explained = scratch.ebbtide(&format!("explain job.sql --mode {mode} --format json"));
    let mut stateful = json_lines(&explained.succeeds().stdout);
    stateful.retain(|row| row["state"].as_str().is_some_and(|state| !state.is_empty()));
    for row in &stateful {
        let name = row["operator"].as_str().unwrap();
        scratch.ebbtide(&format!("state state --operator {name}")).succeeds();
    }
    let rejects = std::fs::read_to_string(scratch.path("out.csv.rejects.jsonl"));
    ((scratch.rows("out.csv"), rejects.unwrap_or_default()), stateful.len())
}

#[test]
fn a_view_runs_once_for_all_of_its_uses() {
    for (mode, view, query, operators) in JOBS {
        let job = |two| format!("CREATE VIEW one AS {view}; CREATE VIEW two AS {two}; {query}");
        let (shared, count) = run(mode, &job("SELECT * FROM one"));
        let (copied, _) = run(mode, &job(view));
        assert!(!shared.0.is_empty(), "{view}");
        if view == WINDOWS && mode != "complete" {
            assert!(shared.1.contains(r#""reason":"late""#), "{mode}");
        }
        assert_eq!((shared, count), (copied, operators), "{mode}: {view}; {query}");
    }
}
