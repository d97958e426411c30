//! `process`, timers and processing time.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use ebbtide::time::{Timestamp, micros, seconds};
use ebbtide::{Batching, Context, Csv, Job, Wake};
use serde_json::{Value, json};

use crate::cases::{Case, SECOND, check};
use crate::model::{Answer, Event, line};
use crate::support::{Scratch, at, json_lines, log};

const SILENCE: i64 = 4 * SECOND;

/// Lists a key's rows, and emits the list once the key has been silent for a while.
fn report_bursts(key: &Option<String>, wake: Wake<Event>, context: &mut Context<Vec<u64>, Value>) {
    match wake {
        Wake::Row(row) => {
            context.state().get_or_insert_default().push(row.id);
            context.cancel_timers();
            row.t.into_iter().for_each(|t| context.set_timer(t + micros(SILENCE)));
        }
        Wake::Timer(time) | Wake::ClockTimer(time) => {
            let burst = context.state().take();
            context.emit(json!([key, time, burst]));
        }
    }
}

fn model(case: &Case, is_ordered: bool) -> Answer {
    let (mut answer, mut before, mut waiting) = (Answer::default(), i64::MIN, Vec::<Event>::new());
    let mut keys = BTreeMap::<Option<String>, (Vec<u64>, Option<i64>)>::new();
    for (batch, (rows, after)) in (0..).zip(case.batches.iter().chain([&(Vec::new(), i64::MAX)])) {
        for row in rows {
            match row.micros() {
                Some(t) if t <= before => answer.late += 1,
                None if is_ordered => answer.without_time += 1,
                _ => waiting.push(row.clone()),
            }
        }
        let mut due: Vec<Event> =
            waiting.extract_if(.., |row| !is_ordered || row.micros() <= Some(*after)).collect();
        due.sort_by_key(|row| row.t.filter(|_| is_ordered));
        let mut fire = |keys: &mut BTreeMap<Option<String>, (Vec<u64>, Option<i64>)>,
                        until: i64| {
            for (key, (ids, timer)) in
                keys.extract_if(.., |_, (_, timer)| timer.is_some_and(|timer| timer <= until))
            {
                let values = [json!(key), json!(timer.map(Timestamp::from_micros))]
                    .into_iter()
                    .chain(ids.into_iter().map(Value::from));
                answer.rows.push(line(batch, 1, &values.collect()));
            }
        };
        for row in due {
            fire(&mut keys, row.micros().filter(|_| is_ordered).map_or(i64::MIN, |t| t - 1));
            let (ids, timer) = keys.entry(row.k.clone()).or_default();
            ids.push(row.id);
            *timer = row.micros().map(|t| t + SILENCE);
        }
        fire(&mut keys, *after);
        before = *after;
    }
    answer
}

#[test]
fn rows_and_timers_come_as_the_model_says() {
    let late = check(10_000..10_080, |case| {
        let is_ordered = case.seed % 2 == 0;
        let found = case.by_library(|_, events| {
            let keyed = events.key_by(|row| row.k.clone());
            if is_ordered {
                keyed.in_event_time_order().process("bursts", report_bursts)
            } else {
                keyed.process("bursts", report_bursts)
            }
        });
        (found, model(case, is_ordered))
    });
    assert!(late > 100);
}

#[test]
fn a_timer_that_sets_another_ticks_with_the_watermark_and_ends_with_the_input() {
    let wakes = Arc::new(Mutex::new(Vec::new()));
    let outcome = Job::new().workers(2).batching(Batching::Rows(1)).run(|job| {
        let events = job.source(vec![at(0), at(35), at(36)]).watermark(|&time| time, seconds(0));
        let ticks =
            events.key_by(|_| ()).process("ticks", |_, wake, context: &mut Context<(), _>| {
                match wake {
                    Wake::Row(time) if time == at(0) => context.set_timer(at(10)),
                    Wake::Row(time) if time == at(35) => context.set_clock_timer(context.now()),
                    Wake::Row(_) => {}
                    Wake::Timer(time) => {
                        context.emit(Some(time));
                        context.set_timer(time + seconds(10));
                    }
                    Wake::ClockTimer(_) => context.emit(None),
                };
            });
        let wakes = Arc::clone(&wakes);
        ticks.for_each(move |&time, batch, _| wakes.lock().unwrap().push((batch, time)));
        Ok(())
    });
    outcome.unwrap();
    assert_eq!(
        *wakes.lock().unwrap(),
        [(1, Some(at(10))), (1, Some(at(20))), (1, Some(at(30))), (2, None), (3, Some(at(40)))]
    );
}

#[test]
fn rows_of_one_time_keep_their_order_however_long_they_wait() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let outcome = Job::new().workers(1).batching(Batching::Rows(40)).run(|job| {
        // The first batch is out of order, and comes due a little in each of the next forty.
        let times =
            (0..40).map(|row| at(row * 7 % 40)).chain((0..1600).map(|row| at(100 + row / 40)));
        let rows = job.source(Vec::from_iter(times)).watermark(|&time| time, seconds(100));
        let parts = rows
            .filter(|&time| time < at(40))
            .flat_map(|time| (0..5).map(move |part| (time, part)));
        let ordered = parts.key_by(|_| ()).in_event_time_order();
        let passed = ordered.process("pass", |_, wake, context: &mut Context<(), _>| {
            if let Wake::Row(row) = wake {
                context.emit(row);
            }
        });
        let seen = Arc::clone(&seen);
        passed.for_each(move |&row, _, _| seen.lock().unwrap().push(row));
        Ok(())
    });
    outcome.unwrap();
    let expected = (0..40).flat_map(|second| (0..5).map(move |part| (at(second), part)));
    assert_eq!(*seen.lock().unwrap(), Vec::from_iter(expected));
}

#[test]
fn clock_timers_fire_on_silent_live_input_and_outlast_a_restart() {
    let scratch = Scratch::new();
    scratch.write("in/a.csv", log(0..3));
    let run = || {
        let (stop, ticks) = (Arc::new(AtomicBool::new(false)), Arc::new(Mutex::new(Vec::new())));
        let job = Job::new().workers(2).follow(true).checkpoint(scratch.path("state"));
        let outcome = job.stop_on(Arc::clone(&stop)).run(|job| {
            let rows = job.source(Csv::<(Timestamp, String)>::open(scratch.path("in"))?).events();
            let keyed = rows.key_by(|row| row.1.clone());
            let counts = keyed.process("ticks", |key, wake, context: &mut Context<u32, _>| {
                if let Wake::ClockTimer(time) = wake {
                    assert!(time <= context.now());
                    let count = context.state().unwrap_or(0) + 1;
                    *context.state() = Some(count);
                    context.emit((key.clone(), count));
                }
                context.set_clock_timer(context.now() + micros(1000));
            });
            let (stop, ticks) = (Arc::clone(&stop), Arc::clone(&ticks));
            counts.for_each(move |tick, _, _| {
                let mut ticks = ticks.lock().unwrap();
                ticks.push(tick.clone());
                stop.fetch_or(ticks.len() >= 6, Ordering::SeqCst);
            });
            Ok(())
        });
        outcome.unwrap();
        ticks.lock().unwrap().clone()
    };
    let mut ticks = [run(), run()].concat();
    ticks.sort();
    let each = ticks.len() as u32 / 3;
    let expected = (0..3).flat_map(|key| (1..=each).map(move |count| (format!("k{key}"), count)));
    assert!(each >= 4);
    assert_eq!(ticks, Vec::from_iter(expected));
}

#[test]
fn processing_time_is_one_instant_a_batch_and_can_carry_the_watermark() {
    let scratch = Scratch::new();
    scratch.write("in.csv", log(0..9000)).write(
        "job.sql",
        "CREATE TABLE events (v BIGINT, seen AS current_timestamp(), WATERMARK FOR seen AS seen - INTERVAL '0 seconds') WITH (path = 'in.csv');
         SELECT window.start, count(*) AS n, count(DISTINCT seen) AS instants FROM events GROUP BY window(seen, '1 microsecond')",
    );
    let began = Timestamp::now();
    let rows = json_lines(
        &scratch
            .run("--batch-rows 3000 --workers 3 --format json")
            .succeeds()
            .says("0 late")
            .stdout,
    );
    assert_eq!(
        rows.iter().map(|row| (&row["n"], &row["instants"])).collect::<Vec<_>>(),
        [(&json!(3000), &json!(1)); 3]
    );
    assert!(rows.iter().all(|row| {
        (began..Timestamp::now()).contains(&row["start"].as_str().unwrap().parse().unwrap())
    }));
}
