//! A join of two streams.
//!
//! A pair comes out in the batch of its second row. A row of either side is late at or behind the
//! watermark. It is freed when no row that is still welcome could be its partner, and that is when
//! an outer row comes out alone.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use timely::dataflow::operators::Concat;

use super::side::Half;
use super::{JoinInput, Kept, Side};
use crate::runtime::{
    Block, Blocks, Error, Meaning, Monitor, Outbox, Rows, Stage, Stateful, add_stateful,
    map_blocks, meaning,
};
use crate::state::Persistent;
use crate::time::{Time, micros};

/// How the library or SQL makes output from a join's rows.
pub(crate) trait Pairing<L, R>: 'static {
    type Output: Rows;

    /// `len` rows of each side, or NULLs for a side that is missing. Also says which of them satisfy
    /// the rest of the condition, if not all do; rows with a side missing always do.
    fn pair(
        &self,
        left: Option<&L>,
        right: Option<&R>,
        len: usize,
    ) -> Result<(Self::Output, Option<Vec<bool>>), Error>;
}

pub(crate) struct Join<'a, L, R, P> {
    pub name: &'a str,
    /// What the keys, times, rows and condition are.
    pub meaning: Meaning,
    pub left: Side<L>,
    pub right: Side<R>,
    /// The least and greatest `right time - left time` of a pair.
    pub range: (Option<i64>, Option<i64>),
    pub pairing: P,
}

#[derive(Clone, Serialize, Deserialize)]
enum Either<L, R> {
    Left(L),
    Right(R),
}

impl<L: JoinInput, R: JoinInput<Keys = L::Keys>, P: Pairing<L::Stored, R::Stored>>
    Join<'_, L, R, P>
{
    pub fn apply<'scope>(
        self,
        lefts: Blocks<'scope, L::Rows>,
        rights: Blocks<'scope, R::Rows>,
        monitor: &Monitor,
    ) -> Blocks<'scope, P::Output> {
        let Self { name, meaning: mut described, left, right, range: (least, greatest), pairing } =
            self;
        let bound =
            |bound: Option<i64>| bound.map_or("any".to_owned(), |bound| micros(bound).to_string());
        let kind = [["inner", "right"], ["left", "full"]][usize::from(left.is_outer)]
            [usize::from(right.is_outer)];
        let changes = if left.takes_retractions || right.takes_retractions {
            " of changing rows"
        } else {
            ""
        };
        described.extend(meaning([
            ("kind", format!("{kind} join{changes}")),
            ("time range", format!("{} to {}", bound(least), bound(greatest))),
        ]));

        let (left, right, is_bounded) =
            (Rc::new(left), Rc::new(right), least.or(greatest).is_some());
        let lefts = share_out(lefts, (name, is_bounded), Rc::clone(&left), monitor, Either::Left);
        let rights =
            share_out(rights, (name, is_bounded), Rc::clone(&right), monitor, Either::Right);
        add_stateful(lefts.concat(rights), name, described, monitor, |operator| Owner {
            name: name.to_owned(),
            lag: left
                .lifetime()
                .zip(right.lifetime())
                .map_or(0, |(left, right)| left.max(right).max(0)),
            left: Half::new(left, (least, greatest), operator.clone()),
            right: Half::new(
                right,
                (greatest.map(|bound| -bound), least.map(|bound| -bound)),
                operator,
            ),
            pairing,
        })
    }
}

fn share_out<'scope, I: JoinInput, M: 'static>(
    blocks: Blocks<'scope, I::Rows>,
    (name, is_bounded): (&str, bool),
    side: Rc<Side<I>>,
    monitor: &Monitor,
    wrap: fn(Kept<I>) -> M,
) -> Outbox<'scope, (M, bool)> {
    let (operator, reporter, workers) = (name.to_owned(), monitor.clone(), blocks.scope().peers());
    map_blocks(blocks, name, monitor, move |block, now| {
        let retraction = block.retraction;
        let shares =
            side.prepare(&operator, block, is_bounded, (&reporter, now))?.shared_out(workers);
        Ok(shares.into_iter().map(move |(worker, rows)| (worker, (wrap(rows), retraction))))
    })
}

struct Owner<L: JoinInput, R: JoinInput, P> {
    name: String,
    left: Half<L>,
    right: Half<R>,
    lag: i64,
    pairing: P,
}

impl<L: JoinInput, R: JoinInput<Keys = L::Keys>, P: Pairing<L::Stored, R::Stored>> Stage
    for Owner<L, R, P>
{
    type Input = (Either<Kept<L>, Kept<R>>, bool);
    type Output = Block<P::Output>;

    fn accept(
        &mut self,
        _: Time,
        (rows, retraction): Self::Input,
        _: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        match rows {
            Either::Left(rows) => self.left.received[usize::from(retraction)].push(rows),
            Either::Right(rows) => self.right.received[usize::from(retraction)].push(rows),
        }
        Ok(())
    }

    fn finish(&mut self, _: Time, next: Time, output: &mut Vec<Self::Output>) -> Result<(), Error> {
        let Self { name, left, right, pairing, .. } = self;
        let from_left =
            |left: &L::Stored, right: Option<&R::Stored>, len| pairing.pair(Some(left), right, len);
        let from_right =
            |right: &R::Stored, left: Option<&L::Stored>, len| pairing.pair(left, Some(right), len);
        // Retractions first, so that no pair is made and taken back within one batch.
        for retraction in [true, false] {
            left.meet((name, retraction), right, &from_left, output)?;
            right.meet((name, retraction), left, &from_right, output)?;
        }
        left.expire::<R, _>(next, &from_left, output)?;
        right.expire::<L, _>(next, &from_right, output)
    }

    fn lag(&self) -> i64 {
        self.lag
    }
}

impl<L: JoinInput, R: JoinInput<Keys = L::Keys>, P: Pairing<L::Stored, R::Stored>> Stateful
    for Owner<L, R, P>
{
    fn arrangements(&mut self) -> Vec<&mut dyn Persistent> {
        vec![&mut self.left.state, &mut self.right.state]
    }
}
