//! Random chains of operators. With no row late, the output summed up must be the batch answer.

use std::collections::BTreeMap;

use ebbtide::differential_dataflow::consolidation::consolidate;
use ebbtide::folds::{avg, count, percentile, sum, top};
use ebbtide::time::{Timestamp, calendar, micros, sliding};
use ebbtide::{IntoEvents, Mode};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use crate::cases::{SECOND, check};
use crate::model::{Answer, Event, line};
use crate::sessions::merge_into;

/// Every link of a chain reads and gives the columns `t`, `k` and `v`, none of them NULL.
type Table = Vec<(i64, i64, i64)>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Link {
    SlidingSum,
    WindowSpread,
    Sessions,
    Distinct,
    Filter,
    TopByTime,
    Join,
    LeftJoin,
    /// These end a chain, as their times carry no watermark.
    Latest,
    Totals,
}

impl Link {
    fn sql(self, from: &str) -> String {
        let on =
            "ON a.k = b.k AND b.t BETWEEN a.t - INTERVAL '2 seconds' AND a.t + INTERVAL '1 second'";
        let ranked = |partition, order, limit| {
            format!(
                "SELECT t, k, v * 10 + n AS v FROM (SELECT *, row_number() OVER (PARTITION BY {partition} ORDER BY {order}) AS n FROM {from}) WHERE n <= {limit}"
            )
        };
        match self {
            Self::SlidingSum => format!(
                "SELECT window_time(window) AS t, k, sum(v) AS v FROM {from} GROUP BY window(t, '14 seconds', '2 seconds'), k"
            ),
            Self::WindowSpread => format!(
                "SELECT window_time(window) AS t, count(DISTINCT k) AS k, max(v) - min(v) AS v FROM {from} GROUP BY window(t, '5 seconds')"
            ),
            Self::Sessions => format!(
                "SELECT window_time(session_window) AS t, k, count(*) AS v FROM {from} GROUP BY session_window(t, '2 seconds'), k"
            ),
            Self::Distinct => format!("SELECT DISTINCT t, k, v % 2 AS v FROM {from}"),
            Self::Filter => format!("SELECT t, (k + v) % 2 AS k, v FROM {from} WHERE v % 3 <> 1"),
            Self::TopByTime => ranked("t", "v DESC, k", 2),
            Self::Join => format!(
                "SELECT b.t, a.k, a.v + b.v AS v FROM {from} a JOIN base b {on} AND b.v > 3"
            ),
            Self::LeftJoin => format!(
                "SELECT a.t, a.k, coalesce(b.v, -7) AS v FROM base a LEFT JOIN {from} b {on} AND b.v % 4 = 0"
            ),
            Self::Latest => ranked("k", "t DESC, v", 1),
            Self::Totals => {
                format!("SELECT max(t) AS t, v % 3 AS k, count(*) AS v FROM {from} GROUP BY v % 3")
            }
        }
    }

    fn compute(self, rows: Table, base: &Table) -> Table {
        fn groups<K: Ord>(
            rows: &Table,
            keys: impl Fn(i64, i64, i64) -> Vec<K>,
        ) -> BTreeMap<K, Table> {
            let mut groups = BTreeMap::<K, Table>::new();
            rows.iter().for_each(|&(t, k, v)| {
                keys(t, k, v)
                    .into_iter()
                    .for_each(|key| groups.entry(key).or_default().push((t, k, v)))
            });
            groups
        }
        let last_instants = |t: i64, size: i64, slide: i64| {
            (1..=size / slide).map(move |n| (t.div_euclid(slide * SECOND) + n) * slide * SECOND - 1)
        };
        let values = |rows: &Table| Vec::from_iter(rows.iter().map(|row| row.2));
        let is_pair = |a: &(i64, i64, i64), b: &(i64, i64, i64)| {
            a.1 == b.1 && (-2 * SECOND..=SECOND).contains(&(b.0 - a.0))
        };
        let first =
            |groups: BTreeMap<i64, Table>, order: fn(&(i64, i64, i64)) -> (i64, i64), limit| {
                let ranked = groups.into_values().flat_map(|mut rows| {
                    rows.sort_by_key(order);
                    rows.into_iter().zip(1..=limit).map(|((t, k, v), rank)| (t, k, v * 10 + rank))
                });
                ranked.collect()
            };
        match self {
            Self::SlidingSum => {
                (groups(&rows, |t, k, _| last_instants(t, 14, 2).map(|end| (end, k)).collect())
                    .iter())
                .map(|(&(t, k), rows)| (t, k, values(rows).iter().sum()))
                .collect()
            }
            Self::WindowSpread => (groups(&rows, |t, _, _| last_instants(t, 5, 5).collect())
                .iter())
            .map(|(&t, rows)| {
                (
                    t,
                    groups(rows, |_, k, _| vec![k]).len() as i64,
                    values(rows).iter().max().unwrap() - values(rows).iter().min().unwrap(),
                )
            })
            .collect(),
            Self::Sessions => {
                let mut sessions = Vec::new();
                rows.iter().for_each(|&(t, k, _)| {
                    merge_into(&mut sessions, (Some(k.to_string()), t, t + 2 * SECOND, 1, 0))
                });
                sessions
                    .into_iter()
                    .map(|(k, _, end, rows, _)| (end - 1, k.unwrap().parse().unwrap(), rows as i64))
                    .collect()
            }
            Self::Distinct => groups(&rows, |t, k, v| vec![(t, k, v % 2)]).into_keys().collect(),
            Self::Filter => rows
                .into_iter()
                .filter(|row| row.2 % 3 != 1)
                .map(|(t, k, v)| (t, (k + v) % 2, v))
                .collect(),
            Self::TopByTime => first(groups(&rows, |t, _, _| vec![t]), |row| (-row.2, row.1), 2),
            Self::Join => rows
                .iter()
                .flat_map(|a| {
                    base.iter().filter(|b| is_pair(a, b) && b.2 > 3).map(|b| (b.0, a.1, a.2 + b.2))
                })
                .collect(),
            Self::LeftJoin => (base.iter())
                .flat_map(|a| {
                    let found = values(
                        &rows.iter().copied().filter(|b| is_pair(a, b) && b.2 % 4 == 0).collect(),
                    );
                    if found.is_empty() { vec![-7] } else { found }
                        .into_iter()
                        .map(|v| (a.0, a.1, v))
                })
                .collect(),
            Self::Latest => first(groups(&rows, |_, k, _| vec![k]), |row| (-row.0, row.2), 1),
            Self::Totals => (groups(&rows, |_, _, v| vec![v % 3]).iter())
                .map(|(&k, rows)| {
                    (rows.iter().map(|row| row.0).max().unwrap(), k, rows.len() as i64)
                })
                .collect(),
        }
    }
}

/// The rows that are left once each batch has been applied in turn. None is retracted before it came.
fn summed(mut answer: Answer) -> Answer {
    let parse = |row: &String| {
        let mut parts = row.splitn(3, ' ');
        let (batch, diff): (u64, isize) =
            (parts.next().unwrap().parse().unwrap(), parts.next().unwrap().parse().unwrap());
        (batch, diff, parts.next().unwrap().to_owned())
    };
    let mut changes: Vec<_> = answer.rows.iter().map(parse).collect();
    changes.sort();
    let mut counts = BTreeMap::<String, isize>::new();
    for (_, diff, row) in changes {
        *counts.entry(row.clone()).or_default() += diff;
        assert!(counts[&row] >= 0, "{row} is retracted before it came");
    }
    answer.rows = counts
        .into_iter()
        .flat_map(|(row, count)| vec![format!("0 +1 {row}"); count as usize])
        .collect();
    answer
}

#[test]
fn sql_chains_sum_up_to_the_batch_answer() {
    use Link::*;
    check(7000..7120, |case| {
        let rng = &mut StdRng::seed_from_u64(case.seed);
        (case.is_exact, case.query.mode) =
            (true, *[Mode::Append, Mode::Changelog, Mode::Changelog].choose(rng).unwrap());
        let middle = [SlidingSum, WindowSpread, Distinct, Filter, TopByTime, Join, LeftJoin];
        let mut links = Vec::from_iter(rng.random_ratio(1, 3).then_some(Sessions));
        links.extend((0..rng.random_range(1..4)).map(|_| *middle.choose(rng).unwrap()));
        links.extend([Some(Latest), Some(Totals), None, None].choose(rng).unwrap());

        let base: Table = case
            .rows()
            .iter()
            .filter_map(|row| Some((row.micros()?, row.id as i64 % 3, row.v?)))
            .collect();
        let (mut rows, mut from) = (base.clone(), "base".to_owned());
        let mut sql = "CREATE VIEW base AS SELECT t, id % 3 AS k, v FROM merged WHERE t IS NOT NULL AND v IS NOT NULL;".to_owned();
        for (number, link) in links.iter().enumerate() {
            sql += &format!("\nCREATE VIEW link{number} AS {};", link.sql(&from));
            (rows, from) = (link.compute(rows, &base), format!("link{number}"));
        }
        println!("seed {}: {links:?}", case.seed);
        let rows = rows
            .iter()
            .map(|&(t, k, v)| line(0, 1, &json!([Timestamp::from_micros(t), k, v])))
            .collect();
        (
            summed(case.by_sql(&format!("{sql} SELECT t AS ca, k AS cb, v AS cc FROM {from}"))),
            Answer { rows, ..Answer::default() },
        )
    });
}

#[test]
fn library_windows_take_retractions_from_stock_operators() {
    check(8000..8040, |case| {
        case.is_exact = true;
        let mode = [Mode::Append, Mode::Changelog][case.seed as usize % 2];
        let second = |row: &Event| row.micros().map(|t| t.div_euclid(SECOND) * SECOND + SECOND - 1);
        let found = case.by_library(|job, events| {
            // A second's count changes, and is retracted, as its rows come.
            let counts = events.flat_map(move |row| second(&row)).collection().count();
            let counts = counts.timed(job.monitor(), |&(time, _)| Timestamp::from_micros(time));
            let size = |&(_, size): &(i64, isize)| size;
            let windows = counts
                .key_by(|_| ())
                .window(sliding(micros(8 * SECOND), micros(SECOND)))
                .mode(mode);
            let folds =
                (count(), sum(size), avg(move |row| size(row) as f64), percentile(1.0, size));
            windows
                .aggregate("sizes", folds)
                .map(|(_, (window, values))| json!([window.start, values]))
        });

        let mut counts = case.rows().iter().filter_map(second).map(|time| (time, 1)).collect();
        consolidate(&mut counts);
        let mut windows = BTreeMap::<i64, Vec<i64>>::new();
        counts.iter().for_each(|&(time, size)| {
            (1..=8).for_each(|back| windows.entry(time + 1 - back * SECOND).or_default().push(size))
        });
        let result = |(&start, sizes): (&i64, &Vec<i64>)| {
            let sum = sizes.iter().sum::<i64>();
            line(
                0,
                1,
                &json!([
                    Timestamp::from_micros(start),
                    sizes.len(),
                    sum,
                    sum as f64 / sizes.len() as f64,
                    sizes.iter().max()
                ]),
            )
        };
        (summed(found), Answer { rows: windows.iter().map(result).collect(), ..Answer::default() })
    });
}

#[test]
fn the_top_of_each_local_day_is_the_same_by_library_and_by_sql() {
    check(9000..9060, |case| {
        (case.is_exact, case.query.mode) = (true, Mode::Append);
        // The rows lie around midnight in Reykjavik, which kept UTC from 1968.
        let mut days = BTreeMap::<_, Vec<Event>>::new();
        let rows = case.rows().into_iter().filter(|row| row.t.is_some() && row.v.is_some());
        rows.for_each(|row| {
            days.entry((row.micros().unwrap().div_euclid(86_400 * SECOND), row.id % 4))
                .or_default()
                .push(row)
        });
        let mut expected = Answer::default();
        for ((day, key), mut rows) in days {
            rows.sort_by_key(|row| std::cmp::Reverse(row.v));
            let start = Timestamp::from_micros(day * 86_400 * SECOND);
            expected
                .rows
                .extend(rows.iter().take(3).map(|row| line(0, 1, &json!([start, key, row.id]))));
        }
        let found = if case.seed % 2 == 0 {
            case.by_library(|_, events| {
                let keyed = events.filter(|row| row.t.is_some()).key_by(|row| row.id % 4);
                let days = keyed.calendar_window(calendar("1 day", "Atlantic/Reykjavik").unwrap());
                let best = days.aggregate("best", top(3, |row: &Event| row.v, |row| row.id));
                best.flat_map(|(key, (day, ids))| {
                    ids.into_iter().map(move |id| json!([day.start, key, id]))
                })
            })
        } else {
            case.by_sql(
                "SELECT date_trunc('day', t) AS ca, id % 4 AS cb, id AS cc FROM (
                   SELECT *, row_number() OVER (PARTITION BY calendar_window(t, '1 day', 'Atlantic/Reykjavik'), id % 4 ORDER BY v DESC) AS n
                   FROM merged WHERE t IS NOT NULL AND v IS NOT NULL) WHERE n <= 3",
            )
        };
        (summed(found), expected)
    });
}
