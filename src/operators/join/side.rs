//! What a join of streams does alike for its left input and its right.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::rc::Rc;

use differential_dataflow::consolidation::consolidate;
use serde::{Deserialize, Serialize};
use timely::dataflow::operators::generic::OperatorInfo;

use super::{JoinInput, PAIR_ROWS};
use crate::operators::lateness::{Cutoffs, refuse_retraction, screen};
use crate::runtime::{Block, Error, Monitor, Origin, Rows};
use crate::state::{Arrangement, Entries, Found, Lifetime};
use crate::time::{NO_TIME, Time, Timestamp};

pub(crate) struct Side<I> {
    pub input: I,
    /// A row expires when the watermark is this far past its time, or else at the end of input.
    pub lifetime: Option<i64>,
    /// Whether its rows come out even with no partner.
    pub is_outer: bool,
    pub takes_retractions: bool,
}

/// What is known of a row besides its columns.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Standing {
    position: u64,
    /// Its partners, counted only for an outer side, and only up to one unless they can be taken back.
    matches: u64,
    /// False if a NULL keeps it from having any.
    can_match: bool,
}

/// Rows by key and time.
pub(crate) type Kept<I> =
    Entries<<I as JoinInput>::Keys, (<I as JoinInput>::Stored, Vec<Standing>)>;

impl<I: JoinInput> Side<I> {
    /// A row that can still be taken back must still be there.
    pub(super) fn lifetime(&self) -> Option<i64> {
        self.lifetime
            .map(|lifetime| if self.takes_retractions { lifetime.max(0) } else { lifetime })
    }

    /// Screens a block for the exchange. `is_bounded` says whether partners are chosen by time.
    pub(super) fn prepare(
        &self,
        name: &str,
        block: Block<I::Rows>,
        is_bounded: bool,
        (monitor, now): (&Monitor, Time),
    ) -> Result<Kept<I>, Error> {
        if !self.takes_retractions {
            refuse_retraction(name, &block)?;
        }
        let (block, times) = match self.input.times(&block).map(|times| times.into_owned()) {
            Some(times) => screen(
                block,
                times,
                Cutoffs { needs_time: is_bounded && !self.is_outer, ..Cutoffs::at(now.inner) },
                (monitor, now),
            )?,
            // A retraction has its row's position, and so finds it among a hot key's rows at once.
            None => {
                let times = block
                    .positions
                    .iter()
                    .map(|&position| if self.takes_retractions { position as i64 } else { 0 })
                    .collect();
                (block, times)
            }
        };
        let null_keys = self.input.null_keys(&block.rows);
        let standing = |(row, &position): (usize, &u64)| {
            let has_null_key = null_keys.as_ref().is_some_and(|nulls| nulls[row]);
            let can_match = !(has_null_key || (is_bounded && times[row] == NO_TIME));
            Standing { position, matches: 0, can_match }
        };
        let standings = block.positions.iter().enumerate().map(standing).collect();
        let rows: Kept<I> = Entries {
            keys: self.input.keys(&block.rows),
            times,
            values: (self.input.store(block.rows), standings),
        };
        Ok(if null_keys.is_some() && !self.is_outer {
            rows.filtered(|row| rows.values.1[row].can_match)
        } else {
            rows
        })
    }
}

type WithStandings<Stored> = (Stored, Vec<Standing>);

/// One side's rows on one worker.
pub(super) struct Half<I: JoinInput> {
    side: Rc<Side<I>>,
    pub state: Arrangement<I::Keys, WithStandings<I::Stored>, Option<Timestamp>>,
    /// The open batch's insertions, and its retractions.
    pub received: [Vec<Kept<I>>; 2],
    /// The least and greatest that a partner's time is after a row's own.
    reach: (Option<i64>, Option<i64>),
}

/// Makes output from rows of this side and as many of the other, or NULLs for the other. Says which
/// of them satisfy the condition, if not all.
pub(super) type Combine<'a, I, J, O> = &'a dyn Fn(
    &<I as JoinInput>::Stored,
    Option<&<J as JoinInput>::Stored>,
    usize,
) -> Result<(O, Option<Vec<bool>>), Error>;

impl<I: JoinInput> Half<I> {
    pub fn new(
        side: Rc<Side<I>>,
        reach: (Option<i64>, Option<i64>),
        operator: OperatorInfo,
    ) -> Self {
        let ((keys, stored), lifetime) =
            (side.input.shape(), side.lifetime().map_or(Lifetime::Forever, Lifetime::For));
        let state = Arrangement::of_times(
            operator,
            Entries::shaped(&keys, &(stored, Vec::new())),
            lifetime,
        );
        Self { side, state, received: Default::default(), reach }
    }

    /// Pairs the batch's insertions or retractions with what `other` holds, then applies them.
    pub fn meet<J: JoinInput<Keys = I::Keys>, O: Rows>(
        &mut self,
        (name, retraction): (&str, bool),
        other: &mut Half<J>,
        combine: Combine<I, J, O>,
        output: &mut Vec<Block<O>>,
    ) -> Result<(), Error> {
        let Some(mut rows) =
            Entries::concat(std::mem::take(&mut self.received[usize::from(retraction)]))
        else {
            return Ok(());
        };
        if self.reach != (None, None) && rows.times.contains(&NO_TIME) {
            // These would never expire, and no partner can come.
            emit_alone::<I, J, O>(
                &rows.filtered(|row| rows.times[row] == NO_TIME),
                retraction,
                combine,
                output,
            )?;
            rows = rows.filtered(|row| rows.times[row] != NO_TIME);
        }

        let partner_is_outer = other.side.is_outer;
        let search = other.state.search(&rows.keys, rows.len());
        let counts_partner = |standing: &Standing| {
            partner_is_outer && (standing.matches == 0 || self.side.takes_retractions)
        };
        let candidates = (0..rows.len()).filter(|&row| rows.values.1[row].can_match);
        let mut pairs = candidates.flat_map(|row| {
            search
                .find(row, self.partner_times(rows.times[row]))
                .map(move |(found, ..)| (found, row as u32))
        });
        let (mut own_matches, mut their_matches) = (vec![0; rows.len()], Vec::new());
        let mut tallied = 0;
        loop {
            let mut chunk: Vec<(Found, u32)> = pairs.by_ref().take(PAIR_ROWS).collect();
            if chunk.is_empty() {
                break;
            }
            chunk.sort_unstable();
            let (found, own_rows): (Vec<_>, Vec<_>) = chunk.into_iter().unzip();
            let (ours, theirs) = (rows.gather(&own_rows), search.arrangement.gather(&found));
            let (paired, keep) = combine(&ours.values.0, Some(&theirs.values.0), ours.len())?;
            for pair in (0..ours.len()).filter(|&pair| keep.as_ref().is_none_or(|keep| keep[pair]))
            {
                own_matches[own_rows[pair] as usize] += 1;
                if counts_partner(&theirs.values.1[pair]) {
                    their_matches.push((found[pair], 1));
                }
            }
            if their_matches.len() > 2 * tallied + PAIR_ROWS {
                consolidate(&mut their_matches);
                tallied = their_matches.len();
            }
            // The same whichever side came second, so that a retraction has its pair's position.
            let position =
                |(a, b): (&Standing, &Standing)| mix(a.position).wrapping_add(mix(b.position));
            let block = Block {
                rows: paired,
                times: ours.times.iter().zip(&theirs.times).map(|(a, b)| *a.max(b)).collect(),
                positions: ours.values.1.iter().zip(&theirs.values.1).map(position).collect(),
                origin: Origin::Result,
                retraction,
            };
            output.extend(
                Some(keep.iter().fold(block, |block, keep| block.retain(keep)))
                    .filter(|block| !block.is_empty()),
            );
        }
        drop(pairs);
        consolidate(&mut their_matches);
        other.recount(&their_matches, retraction);

        if retraction {
            return self.take_back(name, &rows);
        }
        rows.values
            .1
            .iter_mut()
            .zip(own_matches)
            .for_each(|(standing, matches)| standing.matches = matches);
        self.state.insert(rows, None);
        Ok(())
    }

    /// Emits the outer rows that expire with no partner, and moves on to `next`.
    pub fn expire<J: JoinInput, O: Rows>(
        &mut self,
        next: Time,
        combine: Combine<I, J, O>,
        output: &mut Vec<Block<O>>,
    ) -> Result<(), Error> {
        if self.side.is_outer {
            let alone =
                self.state.expiring(next.inner, |(_, standings), row| standings[row].matches == 0);
            emit_alone::<I, J, O>(&alone, false, combine, output)?;
        }
        self.state.advance(next);
        Ok(())
    }

    fn partner_times(&self, time: i64) -> RangeInclusive<i64> {
        let (least, greatest) = self.reach;
        least.map_or(i64::MIN, |least| time.saturating_add(least))
            ..=greatest.map_or(i64::MAX, |greatest| time.saturating_add(greatest))
    }

    /// Writes new versions of the rows that gained or lost partners.
    fn recount(&mut self, changes: &[(Found, i64)], lost: bool) {
        let found: Vec<Found> = changes.iter().map(|&(found, _)| found).collect();
        let mut rows = self.state.gather(&found);
        for (standing, &(_, change)) in rows.values.1.iter_mut().zip(changes) {
            standing.matches =
                standing.matches.saturating_add_signed(if lost { -change } else { change });
        }
        self.state.remove(&found);
        self.state.insert(rows, None);
    }

    fn take_back(&mut self, name: &str, rows: &Kept<I>) -> Result<(), Error> {
        let (search, mut taken) = (self.state.search(&rows.keys, rows.len()), BTreeSet::new());
        for (row, &time) in rows.times.iter().enumerate() {
            let mut equal = search.find(row, time..=time).filter(|(_, kept, at)| {
                self.side.input.same(&kept.values.0, *at, &rows.values.0, row)
            });
            if !equal.any(|(found, ..)| taken.insert(found)) {
                return Err(Error::Retraction {
                    operator: name.to_owned(),
                    row: "a row that it does not hold".to_owned(),
                });
            }
        }
        self.state.remove(&Vec::from_iter(taken));
        Ok(())
    }
}

fn emit_alone<I: JoinInput, J: JoinInput, O: Rows>(
    rows: &Kept<I>,
    retraction: bool,
    combine: Combine<I, J, O>,
    output: &mut Vec<Block<O>>,
) -> Result<(), Error> {
    for Entries { times, values: (stored, standings), .. } in rows.by_time(PAIR_ROWS) {
        let positions = standings.iter().map(|standing| mix(standing.position)).collect();
        output.push(Block {
            rows: combine(&stored, None, times.len())?.0,
            times,
            positions,
            origin: Origin::Result,
            retraction,
        });
    }
    Ok(())
}

/// Spreads a position over all the bits, so that sums of two rarely coincide.
fn mix(position: u64) -> u64 {
    let product = u128::from(position) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}
