//! The library with stock differential operators, in a job and in a bare timely scope.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use ebbtide::differential_dataflow::consolidation::consolidate;
use ebbtide::differential_dataflow::input::Input;
use ebbtide::differential_dataflow::operators::Iterate;
use ebbtide::differential_dataflow::trace::{Cursor, Navigable, TraceReader};
use ebbtide::folds::{count, fold, max, sum};
use ebbtide::time::{Time, Timestamp, minutes, seconds, tumbling};
use ebbtide::{
    Accumulator, Batching, Csv, Error, Events, IntoEvents, Job, JobScope, JsonLines, Mode, Monitor,
    Output, Row, timely,
};
use serde::{Deserialize, Serialize};

use crate::support::{Scratch, at};

type Reading = (Timestamp, u64);

/// Rows with their batch and diff, from any worker.
#[derive(Clone)]
struct Collected<D>(Arc<Mutex<Vec<(D, u64, isize)>>>);

impl<D: Row + Ord> Collected<D> {
    fn new() -> Self {
        Self(Arc::default())
    }

    fn take_from(&self, events: Events<D>) {
        let rows = Arc::clone(&self.0);
        events.for_each(move |row, batch, diff| {
            rows.lock().unwrap().push((row.clone(), batch, diff))
        });
    }

    fn sorted(&self) -> Vec<(D, u64, isize)> {
        let mut rows = self.0.lock().unwrap().clone();
        rows.sort();
        rows
    }

    fn summed(&self) -> Vec<(D, isize)> {
        let mut rows = self.sorted().into_iter().map(|(row, _, diff)| (row, diff)).collect();
        consolidate(&mut rows);
        rows
    }
}

fn readings<'scope>(
    job: &JobScope<'scope>,
    rows: impl IntoIterator<Item = (i64, u64)>,
) -> Events<'scope, Reading> {
    let rows: Vec<Reading> = rows.into_iter().map(|(second, key)| (at(second), key)).collect();
    job.source(rows).watermark(|row| row.0, minutes(1))
}

fn in_batches_of(rows: u64) -> Job {
    Job::new().workers(3).batching(Batching::Rows(rows))
}

#[test]
fn state_stays_flat_over_a_long_run_and_is_gone_at_the_end() {
    let history = Arc::new(Mutex::new(Vec::new()));
    let observed = Arc::clone(&history);
    let job = in_batches_of(500)
        .on_batch(move |report, _| observed.lock().unwrap().push(report.state.clone()));
    job.run(|job| {
        // A wild time in every batch must not pin the rows that share its segment.
        let events = readings(
            job,
            (0..100_000).map(|n| (if n % 500 == 250 { 1 << 30 } else { n / 10 }, n as u64)),
        );
        events.clone().deduplicate_with_time("with time", |row| row.1).for_each(|_, _, _| ());
        events.clone().deduplicate_within_watermark("within", |row| row.1).for_each(|_, _, _| ());
        for mode in [Mode::Append, Mode::Update] {
            let windows =
                events.clone().key_by(|row| row.1 % 400).window(tumbling(minutes(5))).mode(mode);
            windows.aggregate(&mode.to_string(), count()).for_each(|_, _, _| ());
        }
        Ok(())
    })
    .unwrap();

    let history = history.lock().unwrap();
    for name in ["with time", "within", "append", "update"] {
        let rows: Vec<u64> = history.iter().map(|state| state[name].rows).collect();
        let peak = |range: std::ops::Range<usize>| *rows[range].iter().max().unwrap();
        assert!(peak(0..200) < 9000, "{name}: {rows:?}");
        assert!(peak(100..200) <= peak(0..100) * 3 / 2, "{name}: {rows:?}");
        assert!(
            rows.windows(2).filter(|pair| pair[1] < pair[0]).count() > 10,
            "{name} never shrinks: {rows:?}"
        );
        assert_eq!(rows.last(), Some(&0), "{name}");
    }
}

#[test]
fn state_with_no_watermark_follows_the_keys_and_not_the_history() {
    let peak = Arc::new(Mutex::new(0));
    let observed = Arc::clone(&peak);
    let job = in_batches_of(100).on_batch(move |report, _| {
        let mut peak = observed.lock().unwrap();
        *peak = report.state_rows.max(*peak);
    });
    let results = Collected::new();
    job.run(|job| {
        let events = readings(job, (0..40_000).map(|n| (n, n as u64 % 50)));
        results.take_from(events.clone().key_by(|row| row.1).aggregate("at the end", count()));
        results.take_from(
            events.key_by(|row| row.1).mode(Mode::Changelog).aggregate("changes", count()),
        );
        Ok(())
    })
    .unwrap();
    assert_eq!(results.summed(), (0..50).map(|key| ((key, 800), 2)).collect::<Vec<_>>());
    assert!(*peak.lock().unwrap() < 4000);
}

#[test]
fn the_frontier_compacts_the_trace_that_stock_operators_read() {
    timely::execute_directly(|worker| {
        let monitor = Monitor::new();
        let (mut input, mut trace) = worker.dataflow::<u64, _, _>(|root| {
            let (input, rows) = root.new_collection::<Reading, isize>();
            let trace = root.scoped::<Time, _, _>("events", |scope| {
                let events = rows.enter(scope).watermark(&monitor, |row| row.0, seconds(10));
                events.deduplicate_and_arrange("seen", |row| row.1).1.trace
            });
            (input, trace)
        });
        let mut keys_after = |batch: u64, rows: std::ops::Range<i64>, watermark: Option<i64>| {
            rows.for_each(|second| input.insert((at(second), second as u64)));
            input.advance_to(batch + 1);
            input.flush();
            worker.step_while(|| monitor.probe().less_equal(&Time::new(batch, i64::MAX)));
            if let Some(watermark) = watermark {
                let frontier = timely::progress::Antichain::from_elem(Time::new(
                    batch + 1,
                    at(watermark).as_micros(),
                ));
                trace.set_logical_compaction(frontier.borrow());
                trace.set_physical_compaction(frontier.borrow());
            }
            let mut keys = 0;
            trace.map_spans(|span| {
                for batch in span.inner.iter() {
                    let mut cursor = batch.cursor();
                    while cursor.key_valid(batch) {
                        keys += 1;
                        cursor.step_key(batch);
                    }
                }
            });
            keys
        };
        assert_eq!(keys_after(0, 0..100, Some(89)), 100);
        assert_eq!(
            keys_after(1, 100..200, None),
            200,
            "a reader that lags keeps what it may still read"
        );
        assert_eq!(keys_after(2, 200..205, Some(194)), 105);
        assert_eq!(keys_after(3, 900..901, Some(890)), 1);
    });
}

#[test]
fn a_stock_join_reads_window_state_as_of_any_batch_and_watermark() {
    let (rows, joined) =
        (|| (0..6000).map(|n| (n / 4, n as u64 % 90)), Arc::new(Mutex::new(Vec::new())));
    in_batches_of(100)
        .run(|job| {
            let state = readings(job, rows())
                .key_by(|row| row.1)
                .window(tumbling(minutes(10)))
                .arrange("counts", count());
            let names = job
                .table((0..90).map(|key| (key, format!("key {key}"))).collect::<Vec<_>>())
                .collection();
            let joined = Arc::clone(&joined);
            names
                .join_core(state, |_, name, (window, count)| {
                    Some((name.clone(), window.start, *count))
                })
                .inspect(move |update| joined.lock().unwrap().push(update.clone()));
            Ok(())
        })
        .unwrap();

    for batch in [0, 7, 25, 26, 40, 59] {
        let watermark = (batch + 1) * 25 - 1 - 60;
        let mut expected = BTreeMap::new();
        for (second, key) in rows()
            .take((batch as usize + 1) * 100)
            .filter(|(second, _)| second / 600 * 600 + 600 > watermark)
        {
            *expected.entry((format!("key {key}"), at(second / 600 * 600))).or_insert(0) += 1;
        }
        let joined = joined.lock().unwrap();
        let visible = joined.iter().filter(|(_, time, _)| {
            time.outer <= batch as u64 && time.inner <= at(watermark).as_micros()
        });
        let mut found = visible.map(|(row, _, diff)| (row.clone(), *diff)).collect();
        consolidate(&mut found);
        assert_eq!(
            found,
            expected
                .into_iter()
                .map(|((name, start), count)| ((name, start, count), 1))
                .collect::<Vec<_>>()
        );
    }
}

#[test]
fn windows_feed_a_stock_join_and_iterate() {
    let reached = Collected::new();
    in_batches_of(7)
        .run(|job| {
            let busy = readings(job, (0..120).map(|n| (n * 10, if n < 60 { 1 } else { 10 })))
                .key_by(|row| row.1)
                .window(tumbling(minutes(10)))
                .aggregate("busy", count())
                .map(|(node, (window, _))| (node, window.start))
                .collection();
            let edges =
                job.table(vec![(1u64, 2u64), (2, 3), (3, 1), (10, 11), (20, 21)]).collection();
            let closure = busy.clone().iterate(|scope, nodes| {
                nodes
                    .join_map(edges.enter(scope), |_, start, next| (*next, *start))
                    .concat(busy.enter(scope))
                    .distinct()
            });
            reached.take_from(closure.events(job.monitor()));
            Ok(())
        })
        .unwrap();
    let expected = [(1, 0, 9), (2, 0, 9), (3, 0, 9), (10, 600, 18), (11, 600, 18)];
    assert_eq!(
        reached.sorted(),
        expected.map(|(node, start, batch)| ((node, at(start)), batch, 1))
    );
}

#[test]
fn stock_operators_feed_a_window() {
    let counts = Collected::new();
    in_batches_of(9)
        .run(|job| {
            let owners =
                job.table(vec![(0u64, "even".to_owned()), (1, "odd".to_owned())]).collection();
            let owned = readings(job, (0..400).map(|n| (n / 2 * 3, n as u64 / 2 % 2)))
                .collection()
                .distinct()
                .map(|(time, key)| (key, time))
                .join_map(owners, |_, time, owner| (*time, owner.clone()));
            let windows = owned
                .timed(job.monitor(), |row| row.0)
                .key_by(|row| row.1.clone())
                .window(tumbling(minutes(5)));
            counts.take_from(
                windows
                    .aggregate("counts", count())
                    .map(|(owner, (window, n))| (window.start, owner, n)),
            );
            Ok(())
        })
        .unwrap();
    let expected = [(0, "even", 26), (0, "odd", 26), (300, "even", 45), (300, "odd", 45)];
    assert_eq!(
        counts.sorted(),
        expected.map(|(start, owner, batch)| ((at(start), owner.to_owned(), 50), batch, 1))
    );
}

#[test]
fn a_bare_scope_gives_the_same_rows_however_often_it_is_stepped() {
    let run = |steps_every_batch: bool| {
        let results = Collected::new();
        let collected = results.clone();
        let late = timely::execute(timely::Config::process(2), move |worker| {
            let monitor = Monitor::new();
            let mut input = worker.dataflow::<u64, _, _>(|root| {
                let (input, rows) = root.new_collection::<Reading, isize>();
                root.scoped::<Time, _, _>("events", |scope| {
                    let events = rows.enter(scope).watermark(&monitor, |row| row.0, seconds(5));
                    let windows = events.key_by(|row| row.1 % 2).window(tumbling(seconds(10)));
                    collected.take_from(
                        windows
                            .aggregate("sums", sum(|row: &Reading| row.1))
                            .map(|(k, (w, n))| (w.start, k, n)),
                    );
                });
                input
            });
            for (batch, rows) in
                (0..).zip([[(1, 1), (2, 2)], [(30, 4), (3, 8)], [(4, 16), (31, 32)]])
            {
                let (second, value) = rows[worker.index()];
                input.insert((at(second), value));
                input.advance_to(batch + 1);
                input.flush();
                worker.step_while(|| {
                    steps_every_batch && monitor.probe().less_equal(&Time::new(batch, i64::MAX))
                });
            }
            input.close();
            worker.step_while(|| !monitor.probe().done());
            monitor.check().unwrap();
            monitor.take_rejects().len()
        });
        (late.unwrap().join().into_iter().map(Result::unwrap).sum::<usize>(), results.summed())
    };
    let expected = [(0, 0, 10), (0, 1, 1), (30, 0, 36)]
        .map(|(start, key, sum)| ((at(start), key, Some(sum)), 1));
    assert_eq!(run(true), (1, expected.to_vec()));
    assert_eq!(run(false), (1, expected.to_vec()));
}

#[test]
fn a_retraction_that_cannot_be_honoured_is_an_error() {
    let outcome = in_batches_of(1).run(|job| {
        let sizes = readings(job, [(0, 1), (1, 1)]).map(|row| row.1).collection().count();
        sizes.events(job.monitor()).deduplicate("seen", |row| row.0).for_each(|_, _, _| ());
        Ok(())
    });
    assert!(matches!(outcome, Err(Error::Retraction { operator, .. }) if operator == "seen"));
}

#[test]
fn a_panic_on_one_worker_ends_the_run() {
    let outcome = in_batches_of(100).run(|job| {
        readings(job, (0..10_000).map(|n| (n, n as u64)))
            .for_each(|row, _, _| assert!(row.1 != 5000, "boom"));
        Ok(())
    });
    assert!(matches!(outcome, Err(Error::Panic(message)) if message == "boom"));
}

#[test]
fn impossible_dataflows_are_refused() {
    let refusal = |build: for<'scope> fn(&JobScope<'scope>, Events<'scope, Reading>)| {
        let outcome = in_batches_of(1).run(|job| {
            build(job, readings(job, [(0, 0)]));
            Ok(())
        });
        outcome.err().filter(Error::is_refusal).expect("a refusal").to_string()
    };
    assert!(
        refusal(|_, events| _ =
            events.key_by(|_| ()).window(tumbling(seconds(0))).aggregate("w", count()))
        .contains("longer than zero")
    );
    assert!(
        refusal(|_, events| _ = events.deduplicate("d", |_| ()).deduplicate("d", |_| ()))
            .contains("two operators")
    );
    assert!(
        refusal(|job, events| _ = events.union(job.source(vec![(at(0), 0)]).events()))
            .contains("both inputs")
    );
    assert!(
        refusal(|_, events| _ =
            events.key_by(|_| ()).mode(Mode::Update).aggregate("u", count()).collection())
        .contains("changelog")
    );
}

#[test]
fn serde_types_go_from_files_through_a_users_fold_to_files() {
    #[derive(Clone, Debug, Deserialize)]
    struct Visit {
        #[serde(alias = "when")]
        at: Timestamp,
        page: String,
        flags: Option<u8>,
    }
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct AnyFlags(u8);
    impl Accumulator for AnyFlags {
        fn merge(&mut self, other: &Self) {
            self.0 |= other.0;
        }
    }
    #[derive(Clone, Debug, Serialize)]
    struct Flagged {
        page: String,
        flags: u8,
    }

    let scratch = Scratch::new();
    scratch.write(
        "a.csv",
        "FLAGS;other;Page;when\n1;x;\"a,b\";2024-03-01 00:00:00\n;x;c;2024-03-01 00:00:01\n",
    );
    scratch.write("b.jsonl", r#"{"at":"2024-03-01T00:00:02Z","page":"a,b","flags":4}"#);
    let run = || {
        Job::new().batching(Batching::Rows(2)).overwrite(true).run(|job| {
            let csv = job
                .source(Csv::<Visit>::open(scratch.path("a.csv"))?)
                .watermark(|visit| visit.at, seconds(0));
            let json = job
                .source(JsonLines::<Visit>::open(scratch.path("b.jsonl"))?)
                .watermark(|visit| visit.at, seconds(0));
            let any_flags = fold(
                |any: &mut AnyFlags, visit: &Visit| any.0 |= visit.flags.unwrap_or(0),
                |any| any.0,
            );
            let results = csv
                .union(json)
                .key_by(|visit| visit.page.clone())
                .mode(Mode::Changelog)
                .aggregate("flags", any_flags);
            let results = results
                .filter(|(_, flags)| *flags > 0)
                .map(|(page, flags)| Flagged { page, flags });
            results.clone().write(job, Output::csv(scratch.path("out.csv")));
            results.write(job, Output::json(scratch.path("parts/")));
            Ok(())
        })
    };
    run().unwrap();
    assert_eq!(
        scratch.read("out.csv"),
        "page,flags,_batch,_diff\n\"a,b\",1,0,1\n\"a,b\",1,1,-1\n\"a,b\",5,1,1\n"
    );
    assert!(
        scratch
            .read("parts/part-000000.jsonl")
            .ends_with("{\"page\":\"a,b\",\"flags\":5,\"_batch\":1,\"_diff\":1}\n")
    );

    scratch.write("a.csv", "flags,page,at\n1,a,2024-03-01\n256,a,2024-03-01\n");
    let error = run().unwrap_err().to_string();
    assert!(error.contains("a.csv:3: column flags: cannot read \"256\""), "{error}");
}

#[test]
fn a_changelog_leaves_alone_the_sessions_that_no_row_touches() {
    let collected = Collected::new();
    let rows = [0, 20, 10, 30].map(|second| (second, 1));
    in_batches_of(1)
        .run(|job| {
            // A result that is not equal to itself would show any session that is looked at again.
            let sessions = (readings(job, rows).key_by(|row| row.1).mode(Mode::Changelog))
                .sessions(seconds(3))
                .aggregate("sessions", max(|_: &Reading| f64::NAN));
            collected.take_from(sessions.map(|(_, (window, _))| window.start));
            Ok(())
        })
        .unwrap();
    assert_eq!(collected.sorted(), [(at(0), 0, 1), (at(10), 2, 1), (at(20), 1, 1), (at(30), 3, 1)]);
}
