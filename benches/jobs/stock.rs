//! The baseline for the segment trace: a window and a deduplication on stock differential operators,
//! between the same reader and writer.

use std::ops::Range;

use ebbtide::differential_dataflow::{AsCollection, Data, VecCollection};
use ebbtide::time::{Time, Timestamp, micros, minutes};
use ebbtide::timely::dataflow::operators::vec::{Filter, Map};
use ebbtide::{Events, IntoEvents, JobScope};

use crate::cases::{self, Case};
use crate::library::{Event, Word};
use crate::measure::{Bench, Result};

pub fn run(bench: &Bench) -> Result<()> {
    println!("| job | segment trace (ms) | peak MiB | stock operators (ms) | peak MiB | ratio |");
    println!("| --- | ---: | ---: | ---: | ---: | ---: |");
    for (name, flags) in [("slide", "--mode changelog"), ("dedup", "")] {
        let (case, stock) = (Case { flags, ..cases::named(name) }, format!("stock {name}"));
        bench.log(case.log)?;
        let usages =
            bench.medians(&[&|| bench.library(name, &case), &|| bench.library(&stock, &case)])?;
        let (ours, stock) = (usages[0], usages[1]);
        if ours.rows_written != stock.rows_written {
            return Err(format!(
                "{name} writes {} rows, and {} on stock operators",
                ours.rows_written, stock.rows_written
            )
            .into());
        }
        let [ours_ms, stock_ms] = [ours, stock].map(|usage| usage.seconds * 1000.0);
        let ratio = stock_ms / ours_ms;
        println!(
            "| {name} | {ours_ms:.0} | {} | {stock_ms:.0} | {} | {ratio:.1} |",
            ours.peak_mib, stock.peak_mib
        );
    }
    Ok(())
}

/// Inserts each row at the start of its `life` and retracts it at the end, so that the frontier
/// compacts the arrangement of the `operator`. Returns what that gives for rows while they live.
fn while_alive<'scope, D: Data, R: Data>(
    rows: VecCollection<'scope, Time, D>,
    life: impl Fn(&D, i64) -> Range<i64> + 'static,
    operator: impl FnOnce(VecCollection<'scope, Time, D>) -> VecCollection<'scope, Time, R>,
    end: impl Fn(&R) -> Timestamp + 'static,
) -> VecCollection<'scope, Time, R> {
    let updates = rows.inner.flat_map(move |(row, now, diff)| {
        let life = life(&row, now.inner);
        [
            (row.clone(), Time::new(now.outer, life.start), diff),
            (row, Time::new(now.outer, life.end), -diff),
        ]
    });
    let results = operator(updates.as_collection()).inner;
    results.filter(move |(result, time, _)| time.inner < end(result).as_micros()).as_collection()
}

/// The changelog of counts in windows of ten minutes that slide by five.
pub fn slide<'scope>(
    job: &JobScope<'scope>,
    words: Events<'scope, Word>,
) -> Events<'scope, (Timestamp, Timestamp, String, isize)> {
    let pane_end =
        |time: i64| (time.div_euclid(minutes(5).as_micros()) + 1) * minutes(5).as_micros();
    let ends = words.collection().flat_map(move |Word { ts, word }| {
        let first = Timestamp::from_micros(pane_end(ts.as_micros()));
        [(first, word.clone()), (first + minutes(5), word)]
    });
    // At raw event times `count` would work out a result for every microsecond.
    let life = move |(end, _): &(Timestamp, String), time| pane_end(time) - 1..end.as_micros();
    let counts = while_alive(ends, life, |ends| ends.count(), |((end, _), _)| *end);
    counts.map(|((end, word), count)| (end - minutes(10), end, word, count)).changes(job.monitor())
}

pub fn deduplicate<'scope>(
    job: &JobScope<'scope>,
    events: Events<'scope, Event>,
) -> Events<'scope, (Timestamp, i64, i64, String, i64)> {
    let rows = events.collection().map(|it| (it.ts, it.id, it.user_id, it.word, it.value));
    while_alive(rows, |_, time| time..time + 1, |rows| rows.distinct(), |row| row.0 + micros(1))
        .events(job.monitor())
}
