//! Session windows against a naive recomputation.

use ebbtide::Mode;
use ebbtide::folds::{count, sum};
use ebbtide::time::{Timestamp, micros};
use serde_json::json;

use crate::cases::{Case, SECOND, check, columns};
use crate::model::{Answer, Event, line};

/// Key, start, end, rows and sum.
pub type Session = (Option<String>, i64, i64, u64, i64);

pub fn merge_into(sessions: &mut Vec<Session>, mut new: Session) {
    while let Some(at) =
        sessions.iter().position(|old| old.0 == new.0 && old.1 <= new.2 && new.1 <= old.2)
    {
        let old = sessions.remove(at);
        new = (new.0, new.1.min(old.1), new.2.max(old.2), new.3 + old.3, new.4 + old.4);
    }
    sessions.push(new);
}

/// Some cases have a fixed gap, and some no key.
fn shape(case: &mut Case) -> (bool, bool) {
    case.query.mode = [Mode::Append, Mode::Changelog, Mode::Complete][case.seed as usize % 3];
    (case.seed.is_multiple_of(2), !case.seed.is_multiple_of(5))
}

fn gap(is_fixed: bool, row: &Event) -> i64 {
    SECOND * if is_fixed { 3 } else { row.v.unwrap_or(0) }
}

fn model(case: &Case, (is_fixed, has_key): (bool, bool)) -> Answer {
    let (mut answer, mut sessions, mut before) = (Answer::default(), Vec::new(), i64::MIN);
    let (mode, closing) = (case.query.mode, (Vec::new(), i64::MAX));
    for (batch, (rows, after)) in (0..).zip(case.batches.iter().chain([&closing])) {
        let old = sessions.clone();
        for row in rows {
            match row.micros().zip(Some(gap(is_fixed, row)).filter(|gap| *gap > 0)) {
                None => answer.without_time += 1,
                Some((t, gap)) if t + gap <= before && mode != Mode::Complete => answer.late += 1,
                Some((t, gap)) => merge_into(
                    &mut sessions,
                    (row.k.clone().filter(|_| has_key), t, t + gap, 1, row.id as i64),
                ),
            }
        }
        let show = |diff, (key, start, end, rows, sum): &Session| {
            line(
                batch,
                diff,
                &json!([
                    Timestamp::from_micros(*start),
                    Timestamp::from_micros(*end),
                    key,
                    rows,
                    sum
                ]),
            )
        };
        let emits = |session: &&Session| match mode {
            Mode::Append => session.2 <= *after,
            Mode::Changelog => !old.contains(session),
            _ => true,
        };
        answer.rows.extend(sessions.iter().filter(emits).map(|session| show(1, session)));
        answer.rows.extend(
            old.iter()
                .filter(|old| mode == Mode::Changelog && !sessions.contains(old))
                .map(|old| show(-1, old)),
        );
        sessions.retain(|session| mode == Mode::Complete || session.2 > *after);
        before = *after;
    }
    answer
}

#[test]
fn the_library_agrees_with_the_model() {
    let late = check(2000..2060, |case| {
        let (is_fixed, has_key) = shape(case);
        let found = case.by_library(|_, events| {
            let keyed =
                events.key_by(move |row| row.k.clone().filter(|_| has_key)).mode(case.query.mode);
            let sessions = if is_fixed {
                keyed.sessions(micros(3 * SECOND))
            } else {
                keyed.sessions_by(|row| micros(gap(false, row)))
            };
            let results = sessions.aggregate("sessions", (count(), sum(|row: &Event| row.id)));
            results.map(|(key, (window, values))| json!([window.start, window.end, key, values]))
        });
        (found, model(case, (is_fixed, has_key)))
    });
    assert!(late > 100);
}

#[test]
fn sql_agrees_with_the_model() {
    check(3000..3060, |case| {
        let (is_fixed, has_key) = shape(case);
        let gap = if is_fixed { "'3 seconds'" } else { "CAST(v AS STRING) || ' seconds'" };
        let (key, by_key) = if has_key { ("k", ", k") } else { ("CAST(NULL AS STRING)", "") };
        let select =
            columns(&format!("session_window.start; session_window.end; {key}; count(*); sum(id)"));
        let found = case.by_sql(&format!(
            "SELECT {select} FROM merged GROUP BY session_window(t, {gap}){by_key}"
        ));
        (found, model(case, (is_fixed, has_key)))
    });
}
