//! Joins against a naive recomputation. The left stream is the rows with an even `id`.

use ebbtide::Mode;
use ebbtide::time::micros;
use serde_json::json;

use crate::cases::{Case, SECOND, check};
use crate::model::{Answer, Event, line};
use crate::support::{Scratch, at, log};

#[derive(Clone, Copy)]
struct Shape {
    /// Whether the left side is outer, and the right.
    is_outer: [bool; 2],
    /// The inclusive bounds of `right time - left time`.
    range: Option<(i64, i64)>,
}

fn shape(case: &mut Case) -> Shape {
    case.query.mode = Mode::Append;
    let range =
        [None, Some((0, 0)), Some((0, 9)), Some((-6, 4)), Some((2, 12))][case.seed as usize % 5];
    Shape {
        is_outer: [case.seed & 1 == 1, case.seed & 2 == 2],
        range: range.map(|(least, greatest)| (least * SECOND, greatest * SECOND)),
    }
}

fn key(row: &Event) -> Option<i64> {
    row.v.map(|v| v.rem_euclid(3))
}

/// The library has no NULL: there `None` is a key like any other.
fn model(case: &Case, Shape { is_outer, range }: Shape, none_matches: bool) -> Answer {
    let slack = if range == Some((0, 0)) { 0 } else { 1000 };
    let lifetimes = range.map(|(least, greatest)| [greatest + slack, slack - least]);
    let (mut answer, mut before, mut kept) =
        (Answer::default(), i64::MIN, Vec::<(Event, bool)>::new());
    for (batch, (rows, after)) in (0..).zip(case.batches.iter().chain([&(Vec::new(), i64::MAX)])) {
        for row in rows {
            let side = row.id as usize % 2;
            if row.micros().is_some_and(|t| t <= before) {
                answer.late += 1;
                continue;
            }
            answer.without_time += u64::from(row.t.is_none() && range.is_some() && !is_outer[side]);
            let mut is_matched = false;
            for (other, is_other_matched) in
                kept.iter_mut().filter(|(other, _)| other.id % 2 != row.id % 2)
            {
                let (left, right) = if side == 0 { (row, &*other) } else { (&*other, row) };
                let apart = right.micros().zip(left.micros()).map(|(right, left)| right - left);
                let is_near = range.is_none_or(|(least, greatest)| {
                    apart.is_some_and(|apart| (least..=greatest).contains(&apart))
                });
                if is_near
                    && key(left) == key(right)
                    && (none_matches || key(left).is_some())
                    && left.x < right.x
                {
                    answer.rows.push(line(batch, 1, &json!([left.id, right.id])));
                    (is_matched, *is_other_matched) = (true, true);
                }
            }
            kept.push((row.clone(), is_matched));
        }
        // Expired rows stay, to show that no later row would have matched them.
        for (row, is_done) in
            kept.iter_mut().filter(|(row, is_done)| !is_done && is_outer[row.id as usize % 2])
        {
            let expiry = lifetimes.map_or(i64::MAX, |lifetimes| {
                row.micros().map_or(i64::MIN, |t| t + lifetimes[row.id as usize % 2])
            });
            *is_done = expiry <= *after;
            let alone = if row.id % 2 == 0 { json!([row.id, null]) } else { json!([null, row.id]) };
            answer.rows.extend(is_done.then(|| line(batch, 1, &alone)));
        }
        before = *after;
    }
    answer
}

#[test]
fn the_library_agrees_with_the_model() {
    let late = check(4000..4060, |case| {
        let shape = shape(case);
        let found = case.by_library(|_, events| {
            #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
            struct Side(Option<i64>, f64, u64);
            let side = |parity| {
                events
                    .clone()
                    .filter(move |row| row.id % 2 == parity)
                    .map(|row| Side(key(&row), row.x, row.id))
                    .key_by(|row| row.0)
            };
            let join = side(0).join(side(1)).on(|left, right| left.1 < right.1);
            let join = shape.range.into_iter().fold(join, |join, (least, greatest)| {
                join.within(micros(least)..=micros(greatest))
            });
            let pairs = match shape.is_outer {
                [false, false] => join.inner("join").map(|(left, right)| (Some(left), Some(right))),
                [true, false] => join.left_outer("join").map(|(left, right)| (Some(left), right)),
                [false, true] => join.right_outer("join").map(|(left, right)| (left, Some(right))),
                [true, true] => join.full_outer("join"),
            };
            pairs.map(|(left, right)| json!([left.map(|row| row.2), right.map(|row| row.2)]))
        });
        (found, model(case, shape, true))
    });
    assert!(late > 100);
}

#[test]
fn sql_agrees_with_the_model() {
    check(5000..5060, |case| {
        let shape = shape(case);
        let kind = [["INNER", "RIGHT"], ["LEFT", "FULL"]][usize::from(shape.is_outer[0])]
            [usize::from(shape.is_outer[1])];
        let times = match shape.range {
            None => String::new(),
            Some((0, 0)) => "AND a.t = b.t".to_owned(),
            Some((least, greatest)) => format!(
                "AND b.t BETWEEN a.t + INTERVAL '{least} microseconds' AND a.t + INTERVAL '{greatest} microseconds'"
            ),
        };
        let found = case.by_sql(&format!(
            "SELECT a.id AS ca, b.id AS cb FROM (SELECT * FROM merged WHERE id % 2 = 0) a {kind} JOIN (SELECT * FROM merged WHERE id % 2 = 1) b
             ON pmod(a.v, 3) = pmod(b.v, 3) AND a.x < b.x {times}"
        ));
        (found, model(case, shape, false))
    });
}

#[test]
fn a_lookup_keeps_every_row_in_its_batch() {
    let names = [(Some(0), 10), (Some(0), 11), (Some(2), 12)];
    check(6000..6020, |case| {
        case.query.mode = Mode::Append;
        let mut expected = Answer::default();
        for (batch, row) in (0..)
            .zip(&case.batches)
            .flat_map(|(batch, (rows, _))| rows.iter().map(move |row| (batch, row)))
        {
            let found: Vec<_> =
                names.iter().filter(|(v, _)| *v == row.v).map(|(_, name)| Some(*name)).collect();
            let found = if found.is_empty() { vec![None] } else { found };
            expected.rows.extend(found.iter().map(|name| line(batch, 1, &json!([row.id, name]))));
        }
        if case.seed % 2 == 0 {
            case.scratch.write("names.csv", "v,name\n0,10\n,13\n0,11\n2,12\n1,-1\n");
            let table =
                "CREATE TABLE names (v BIGINT, name INT) WITH (path = 'names.csv', static = true);";
            let query = "SELECT id AS ca, name AS cb FROM merged LEFT JOIN names ON merged.v = names.v AND name > x / 1000";
            return (case.by_sql(&format!("{table}{query}")), expected);
        }
        let found = case.by_library(|job, events| {
            let pairs = events
                .key_by(|row| row.v)
                .lookup("names", job.table(names.to_vec()).key_by(|name| name.0));
            pairs.map(|(row, name)| json!([row.id, name.map(|name| name.1)]))
        });
        (found, expected)
    });
}

#[test]
fn a_null_safe_equality_is_a_key_under_which_nulls_match() {
    for (from, expected) in [
        ("events b ON a.k <=> b.k", "1,1 1,3 2,2 2,4 3,1 3,3 4,2 4,4"),
        ("fixed b ON a.k IS NOT DISTINCT FROM b.k AND a.v < b.v", "1,3 2,4"),
        ("events b ON nullif(a.v, 1) * 0D <=> nullif(b.v, 2) * -0D AND a.v < 3", "1,2 2,1 2,3 2,4"),
        ("events b ON (a.k, a.t) <=> (b.k, b.t) AND a.v < b.v", "1,3 2,4"),
        ("events b ON true WHERE (a.k, a.v + 2) = (b.k, b.v)", "1,3 2,4"),
    ] {
        let scratch = Scratch::with_query(&format!(
            "CREATE TABLE fixed (t TIMESTAMP, k STRING, v INT) WITH (path = 'in', static = true);
             SELECT a.v, b.v AS w FROM events a JOIN {from}"
        ));
        scratch.write("in/a.csv", format!("t,k,v\n{0},x,1\n{0},,2\n{0},x,3\n{0},,4\n", at(0)));
        scratch.run("--workers 2 --output out.csv").succeeds();
        assert_eq!(scratch.rows("out.csv").join(" "), expected, "{from}");
        assert!(scratch.ebbtide("explain job.sql").stdout.contains("on xxhash64("), "{from}");
    }
}

#[test]
fn stored_columns_are_named_after_their_side() {
    let scratch = Scratch::with_query("SELECT a.k FROM events a JOIN events b USING (t, k)");
    scratch.write("in/a.csv", log(0..1)).run("--checkpoint state --keep-open").succeeds();
    assert_eq!(
        scratch.ebbtide("state state --operator join").succeeds().stdout,
        format!("left.t,left.k,right.t,right.k\n{0},k0,,\n,,{0},k0\n", at(0))
    );
}
