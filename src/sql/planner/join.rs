//! One join: its keys, and what is stored of each side.

use datafusion_expr::Operator;
use datafusion_sql::sqlparser::tokenizer::Span;

use super::aggregate::storable;
use super::condition::{Condition, NULL_SAFE};
use super::deduplicate::refuse_mixed;
use super::error::{Result, refuse};
use super::join_bounds::TimeBounds;
use super::relation::{Joining, Output, Relation, Side, Step, Widened};
use crate::sql::expression::types::is_storable;
use crate::sql::expression::{Typed, functions, logic, structure, window};

/// Gives the left input's columns and then the right's, which `conditions` are over.
pub fn build(
    inputs: [Relation; 2],
    is_outer: [bool; 2],
    mut conditions: Vec<Condition>,
    span: Span,
) -> Result<Relation> {
    let width = inputs[0].columns.len();
    let columns = inputs.iter().flat_map(|input| input.columns.iter()).enumerate();
    let columns: Vec<Output> = columns.map(|(position, column)| column.at(position)).collect();
    let table = static_side(&inputs, is_outer, span)?;
    let bounds = match table {
        Some(_) => TimeBounds::default(),
        None => TimeBounds::take_from(&mut conditions, &columns, width, span)?,
    };
    let lifetimes = bounds.lifetimes();
    if is_outer == [true, true] && lifetimes[0].is_some() != lifetimes[1].is_some() {
        return refuse(
            span,
            "this FULL JOIN is bounded in one direction only, so one side's rows never expire",
            "bound it both ways, as in b.t BETWEEN a.t AND a.t + INTERVAL '1 hour'",
        );
    }
    let mut keys = [Vec::new(), Vec::new()];
    let mut rest = Vec::new();
    for condition in conditions {
        let mut pairs = key_pairs(&condition, width)?;
        let is_null_safe = matches!(condition.comparison, Some((_, NULL_SAFE, _)));
        if is_null_safe {
            // A NULL key matches nothing, but a hash is never NULL. The condition tells collisions apart.
            for key in pairs.iter_mut().flatten().flatten() {
                *key = functions::call("xxhash64", vec![key.clone()])?;
            }
        }
        if is_null_safe || pairs.is_none() {
            rest.push(condition.whole);
        }
        for [left, right] in pairs.into_iter().flatten() {
            keys[0].push(left);
            keys[1].push(right);
        }
    }

    // A static table is the step's second side, whichever it was written as.
    let order = if table == Some(0) { [1, 0] } else { [0, 1] };
    let (mut sides, mut stored, mut outputs) = (Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
    for side in order {
        let own = |value: &Typed| value.renumbered(|column| column - side * width);
        let time = bounds.times[side].as_ref().map(own).transpose()?;
        if let Some(time) = &time {
            refuse_mixed(time.event_time, span)?;
        }
        let passes_through = table == Some(1 - side);
        let mut input = Widened::new(inputs[side].clone());
        for column in inputs[side].columns.iter() {
            let value = match passes_through {
                true => column.at(stored.len() + input.position(&column.value)).value,
                false => input.stored(&column.value, |position| stored.len() + position)?,
            };
            let keeps_time = passes_through
                || lifetimes.iter().all(Option::is_some)
                    && window::event_time_of(&column.value)? == time;
            let value = if keeps_time { value.timed_like(&column.value) } else { value.timeless() };
            outputs[side].push(Output { value, ..column.clone() });
        }
        let keys = keys[side].iter().map(|key| Ok(input.position(&own(key)?)));
        let keys = keys.collect::<Result<_>>()?;
        let time = time.map(|time| input.position(&time));
        let input = input.finish()?;
        stored.extend(input.outputs());
        sides.push(Side { input, keys, time, lifetime: lifetimes[side], is_outer: is_outer[side] });
    }
    let outputs = outputs.concat();
    let mut rest = rest.iter().map(|part| part.substituted(|column| &outputs[column].value));
    let condition =
        rest.next().map(|first| rest.try_fold(first?, |all, next| logic::and(all, next?)));
    let (right, left) = (sides.remove(1), sides.remove(0));
    let joining =
        Joining { left, right, range: bounds.range(), condition: condition.transpose()?, span };
    Relation::new(Step::Join(Box::new(joining)), &stored)?.project(outputs)
}

/// Which input is a static table, if either is.
fn static_side(inputs: &[Relation; 2], is_outer: [bool; 2], span: Span) -> Result<Option<usize>> {
    match inputs.iter().position(|input| input.is_static) {
        Some(_) if inputs.iter().all(|input| input.is_static) => refuse(
            span,
            "two static tables cannot be joined with each other",
            "join the stream with one and then with the other",
        ),
        Some(side) if is_outer[side] => refuse(
            span,
            "a join cannot keep a static table's unmatched rows, since a partner may yet come",
            "use JOIN, or stream LEFT JOIN table; or remove static = true, and they come out at \
             the end of input",
        ),
        side => Ok(side),
    }
}

/// The left and right values that are equal just when `condition` holds, if there are such.
fn key_pairs(condition: &Condition, width: usize) -> Result<Option<Vec<[Typed; 2]>>> {
    let Some((first, Operator::Eq | NULL_SAFE, second)) = &condition.comparison else {
        return Ok(None);
    };
    let is_left = |value: &Typed| {
        let mut sides = value.columns().map(|column| column < width);
        sides.next().filter(|first| sides.all(|other| other == *first))
    };
    let values = match (is_left(first), is_left(second)) {
        (Some(true), Some(false)) => vec![first.clone(), second.clone()],
        (Some(false), Some(true)) => vec![second.clone(), first.clone()],
        _ => return Ok(None),
    };
    let values = logic::all_comparable(values)?;
    if !is_storable(&values[0].data_type) && !window::is_window(&values[0]) {
        return Ok(None);
    }
    let pairs = structure::parts(&values[0])?.into_iter().zip(structure::parts(&values[1])?);
    let pairs =
        pairs.map(|(left, right)| Ok([storable(left, "a key")?, storable(right, "a key")?]));
    pairs.collect::<Result<_>>().map(Some)
}
