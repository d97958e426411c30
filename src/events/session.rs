//! Session windows over typed rows.

use std::hash::Hash;

use differential_dataflow::Data;

use super::folds::Fold;
use super::keyed::Folding;
use super::{Events, Keyed, Row};
use crate::operators::session::{SessionAggregation, Sessions};
use crate::runtime::{Mode, meaning};
use crate::state::Storable;
use crate::time::{Duration, Timestamp, Window};

impl<'scope, D: Row, KeyOf> Keyed<'scope, D, KeyOf> {
    /// Divides each key's rows into sessions: runs with at most `gap` between one row and the next.
    /// [`Sessioned`] says when a row is late and when a session is freed.
    pub fn sessions(self, gap: Duration) -> Sessioned<'scope, D, KeyOf> {
        if gap.as_micros() <= 0 {
            self.events.monitor.refuse("a session's gap must be longer than zero");
        }
        Sessioned { keyed: self, gap: Box::new(move |_| gap), description: gap.to_string() }
    }

    /// As [`Self::sessions`], with a gap that follows each row. A row whose gap is not longer than
    /// zero is in no session, and goes to the rejects.
    pub fn sessions_by(
        self,
        gap: impl Fn(&D) -> Duration + 'static,
    ) -> Sessioned<'scope, D, KeyOf> {
        Sessioned { keyed: self, gap: Box::new(gap), description: "by row".to_owned() }
    }
}

/// Rows grouped by key and session.
///
/// A row spans from its time to a gap later, and is late if that ends at or before the watermark of
/// the batch before. A session is freed when the watermark reaches its end. Complete mode finds no
/// row late, and frees nothing.
#[must_use = "grouped rows do nothing until they are aggregated"]
pub struct Sessioned<'scope, D: Row, KeyOf> {
    keyed: Keyed<'scope, D, KeyOf>,
    gap: Box<dyn Fn(&D) -> Duration>,
    description: String,
}

impl<'scope, D: Row, K: Storable + Data + Hash, KeyOf: Fn(&D) -> K + 'static>
    Sessioned<'scope, D, KeyOf>
{
    /// Sets when results come out. In changelog mode a session that merges retracts its parts; update
    /// mode cannot, and is refused.
    pub fn mode(self, mode: Mode) -> Self {
        Self { keyed: self.keyed.mode(mode), ..self }
    }

    /// Folds the rows of each session. In append mode a result comes out when its session is freed.
    pub fn aggregate<F: Fold<D>>(
        self,
        name: &str,
        fold: F,
    ) -> Events<'scope, (K, (Window, F::Output))> {
        let Self { keyed: Keyed { events, key, mode }, gap, description } = self;
        events.require_final_rows(name);
        events.require_watermark(name);
        let aggregation = Folding::new(name, key, fold, |_, result| result, gap);
        let mut described = aggregation.meaning();
        described.extend(meaning([("gap", description)]));
        let blocks = Sessions { name, meaning: described, aggregation, watermarked: true, mode }
            .apply(events.blocks, &events.monitor);
        Events { blocks, monitor: events.monitor, mode, timing: events.timing }
    }
}

impl<D, K, KeyOf, F, ValueOf> SessionAggregation
    for Folding<D, KeyOf, F, ValueOf, Box<dyn Fn(&D) -> Duration>>
where
    D: Row,
    K: Storable + Data + Hash,
    KeyOf: Fn(&D) -> K + 'static,
    F: Fold<D>,
    ValueOf: Fn(i64, F::Output) -> F::Output + 'static,
{
    type Bounded = Vec<(K, (Window, F::Output))>;

    fn gaps(&self, rows: &Vec<D>) -> Vec<i64> {
        rows.iter().map(|row| (self.gap)(row).as_micros()).collect()
    }

    fn with_bounds(&self, results: Self::Output, starts: &[i64], ends: &[i64]) -> Self::Bounded {
        let windows = starts.iter().zip(ends).map(|(&start, &end)| Window {
            start: Timestamp::from_micros(start),
            end: Timestamp::from_micros(end),
        });
        results
            .into_iter()
            .zip(windows)
            .map(|((key, result), window)| (key, (window, result)))
            .collect()
    }
}
