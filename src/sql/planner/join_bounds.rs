//! How far apart in event time the rows of a pair can be, and so how long each must be kept.

use datafusion_expr::Operator;
use datafusion_sql::sqlparser::tokenizer::Span;

use super::condition::{Condition, NULL_SAFE};
use super::error::{Result, refuse};
use super::relation::Output;
use crate::sql::expression::{Difference, EventTime, Typed, structure, window};
use crate::sql::plan::Expression;
use crate::time::micros;

/// Spark keeps a row this much longer when its bound is inclusive.
const MILLISECOND: i64 = 1000;

#[derive(Clone, Default)]
pub struct TimeBounds {
    /// Each side's event time, over the columns of both.
    pub times: [Option<Typed>; 2],
    reaches: [Option<Reach>; 2],
}

/// How far after a row's time its partner's can be, and how long that keeps the row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Reach {
    furthest: i64,
    lifetime: i64,
}

/// A way to write one side's event time, plus `lead` microseconds.
struct Reading {
    written: Expression,
    side: usize,
    time: Typed,
    lead: i64,
}

impl TimeBounds {
    /// Removes the inequalities that the result stands for. The left side has `width` of `columns`.
    pub fn take_from(
        conditions: &mut Vec<Condition>,
        columns: &[Output],
        width: usize,
        span: Span,
    ) -> Result<Self> {
        let readings = readings(columns, width)?;
        let each: Vec<_> = conditions.iter().map(|part| Self::of(part, &readings)).collect();
        let mut pairs: Vec<Self> = Vec::new();
        for bounds in each.iter().flatten() {
            match pairs.iter_mut().find(|known| known.times == bounds.times) {
                Some(known) => known.tighten(bounds),
                None => pairs.push(bounds.clone()),
            }
        }
        let unbounded_sides = |bounds: &Self| bounds.reaches.iter().filter(|r| r.is_none()).count();
        let Some(best) = pairs.into_iter().min_by_key(unbounded_sides) else {
            let time = |side| {
                let mut own = readings.iter().filter(|reading| reading.side == side);
                own.next().map(|reading| reading.time.clone())
            };
            return Ok(Self { times: [time(0), time(1)], reaches: [None, None] });
        };
        if let (Some(least), Some(greatest)) = best.range()
            && least > greatest
        {
            let advice = "check which of the two times comes first";
            return refuse(span, "no two times can meet all of this join's bounds", advice);
        }
        let mut each = each.iter();
        conditions.retain(|condition| {
            let is_taken =
                each.next().is_some_and(|b| b.as_ref().is_some_and(|b| b.times == best.times));
            !is_taken || matches!(condition.comparison, Some((_, Operator::Eq, _)))
        });
        Ok(best)
    }

    pub fn lifetimes(&self) -> [Option<i64>; 2] {
        self.reaches.map(|reach| Some(reach?.lifetime))
    }

    /// The least and the greatest of the right time minus the left.
    pub fn range(&self) -> (Option<i64>, Option<i64>) {
        let [left, right] = self.reaches;
        (right.map(|reach| -reach.furthest), left.map(|reach| reach.furthest))
    }

    fn tighten(&mut self, other: &Self) {
        for (own, other) in self.reaches.iter_mut().zip(other.reaches) {
            *own = own.iter().copied().chain(other).min();
        }
    }

    fn of(condition: &Condition, readings: &[Reading]) -> Option<Self> {
        let (left, operator, right) = condition.comparison.as_ref()?;
        // Under `<=>` two NULL times match, and no watermark would free them.
        if *operator == NULL_SAFE || window::is_window(left) && *operator != Operator::Eq {
            return None;
        }
        let difference = Difference::between(left, right)?;
        let find = |term: &Expression| readings.iter().find(|reading| *reading.written == **term);
        let (added, subtracted) = (find(&difference.added)?, find(&difference.subtracted)?);
        if added.side == subtracted.side
            || micros(difference.micros).as_micros() != difference.micros
        {
            return None;
        }
        // The condition compares the first time minus the second with this.
        let limit = subtracted.lead - added.lead - difference.micros;
        let reach = |limit: i64| match operator {
            Operator::Lt | Operator::Gt => Reach { furthest: limit - 1, lifetime: limit },
            Operator::Eq => Reach { furthest: limit, lifetime: limit },
            _ => Reach { furthest: limit, lifetime: limit + MILLISECOND },
        };
        let mut bounds = Self::default();
        for (reading, limit, unbounded) in [
            (subtracted, limit, [Operator::Gt, Operator::GtEq]),
            (added, -limit, [Operator::Lt, Operator::LtEq]),
        ] {
            bounds.times[reading.side] = Some(reading.time.clone());
            bounds.reaches[reading.side] = (!unbounded.contains(operator)).then(|| reach(limit));
        }
        Some(bounds)
    }
}

/// Those of watermarked columns come before those of windows' bounds.
fn readings(columns: &[Output], width: usize) -> Result<Vec<Reading>> {
    let mut columns: Vec<_> = columns.iter().map(|column| &column.value).enumerate().collect();
    columns.sort_by_key(|(_, value)| value.event_time == EventTime::No);
    let mut readings = Vec::new();
    for (position, value) in columns {
        let Some(time) = window::event_time_of(value)? else { continue };
        let mut forms = vec![value.clone(), time.clone()];
        if window::is_window(value) {
            forms.extend(structure::parts(value)?);
        }
        readings.extend(forms.into_iter().filter_map(|form| {
            let (lead, side) = (window::lead(&form)?, usize::from(position >= width));
            Some(Reading { written: form.expression, side, time: time.clone(), lead })
        }));
    }
    Ok(readings)
}
