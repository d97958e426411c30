//! A job for each kind of stateful operator, and a log that gives each of them work.

use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::support::at;

pub const TABLES: &str = "CREATE TABLE events (t TIMESTAMP, k STRING, v BIGINT,
    WATERMARK FOR t AS t - INTERVAL '1 minute') WITH (path = 'in', on_error = 'skip');
CREATE TABLE names (k STRING, name STRING) WITH (path = 'names.csv', static = true);\n";

pub const NAMES: &str = "k,name\nkey 0,zero\nkey 1,one\nkey 1,uno\n";

/// Name, mode and query.
pub const KINDS: [(&str, &str, &str); 13] = [
    ("deduplicate", "append", "SELECT DISTINCT ON (k, t) * FROM events"),
    ("deduplicate-forever", "append", "SELECT DISTINCT ON (k, v) * FROM events"),
    ("deduplicate-within", "append", "SELECT * FROM drop_duplicates_within_watermark(events, k, v)"),
    (
        "window",
        "append",
        "SELECT window.start, k, count(*), sum(v), avg(v * 0.1D), stddev(v), min(v), max(v), min(k), max(k),
           min_by(v, t), max_by(k, v), sum(v * 1.5) FROM events GROUP BY window(t, '5 minutes', '2 minutes'), k",
    ),
    ("window-update", "update", "SELECT window.end, k, sum(v) FROM events GROUP BY window(t, '3 minutes'), k"),
    ("group-changelog", "changelog", "SELECT k, v % 3 AS third, count(*), max(t) FROM events GROUP BY k, third"),
    ("group-complete", "complete", "SELECT k, sum(v) AS total FROM events GROUP BY k ORDER BY total DESC LIMIT 5"),
    (
        "sets",
        "append",
        "SELECT window.start, count(DISTINCT k), approx_count_distinct(v), percentile_approx(v, 0.5), collect_set(v % 4)
         FROM events GROUP BY calendar_window(t, '1 day', 'Asia/Tokyo')",
    ),
    (
        "session",
        "changelog",
        "SELECT session_window.start, session_window.end, k, sum(v) FROM events GROUP BY session_window(t, '20 seconds'), k",
    ),
    (
        "join",
        "append",
        "SELECT a.t, a.k, a.v, b.v AS w FROM (SELECT * FROM events WHERE v % 2 = 0) a FULL JOIN (SELECT * FROM events WHERE v % 2 = 1) b
         ON a.k = b.k AND b.t BETWEEN a.t AND a.t + INTERVAL '15 seconds'",
    ),
    (
        "lookup",
        "append",
        "SELECT window.start, name, count(*) FROM events LEFT JOIN names ON events.k = names.k GROUP BY window(t, '5 minutes'), name",
    ),
    (
        "top",
        "changelog",
        "SELECT * FROM (SELECT k, total, row_number() OVER (ORDER BY total DESC, k) AS place
           FROM (SELECT k, sum(v) AS total FROM events GROUP BY k)) WHERE place <= 3",
    ),
    ("extremes-of-changes", "changelog", "SELECT min(n), max(n), max_by(k, n * 100 + length(k)) FROM (SELECT k, count(*) AS n FROM events GROUP BY k)"),
];

/// About a row a second from `start`, with duplicates and some rows that are late, bad, wild or timeless.
pub fn messy_log(seed: u64, start: i64, rows: i64) -> String {
    let rng = &mut StdRng::seed_from_u64(seed);
    let mut text = "t,k,v\n".to_owned();
    for second in start..start + rows {
        let time = match rng.random_range(0..200) {
            0 => String::new(),
            1 => "never".to_owned(),
            2 => at(second + 1_000_000).to_string(),
            3..6 => at(second - 500).to_string(),
            _ => at(second - rng.random_range(0..30)).to_string(),
        };
        let key = rng.random_range(0..12);
        let row =
            format!("{time},key {key}{},{}\n", ".".repeat(key / 10 * 20), rng.random_range(0..40));
        text += &row.repeat(1 + usize::from(rng.random_ratio(1, 10)));
    }
    text
}
