//! A run's batches in bounded memory: as they pile up, neighbours are merged into longer spans.

use std::collections::BTreeMap;

use crate::BatchReport;
use crate::time::Timestamp;

/// About one for each pixel of a chart. It is even.
const MOST_SPANS: usize = 400;

/// Consecutive batches. Counts are summed and peaks are kept, so no spike gets lost.
#[derive(Default)]
pub(super) struct Span {
    pub last_batch: u64,
    pub batches: u64,
    pub input_rows: u64,
    pub output_rows: u64,
    pub late_rows: u64,
    pub duration_ms: f64,
    pub longest_ms: f64,
    pub latency_ms: Option<f64>,
    pub event_time: Option<Timestamp>,
    pub watermark: Option<Timestamp>,
    pub state_bytes: BTreeMap<String, u64>,
}

impl Span {
    fn of(batch: &BatchReport) -> Self {
        Self {
            last_batch: batch.batch,
            batches: 1,
            input_rows: batch.input_rows,
            output_rows: batch.output_rows,
            late_rows: batch.late_rows,
            duration_ms: batch.duration_ms,
            longest_ms: batch.duration_ms,
            latency_ms: batch.latency_ms,
            event_time: batch.event_time,
            watermark: batch.watermark,
            state_bytes: batch.state.iter().map(|(name, it)| (name.clone(), it.bytes)).collect(),
        }
    }

    fn followed_by(self, mut next: Self) -> Self {
        for (name, bytes) in self.state_bytes {
            let peak = next.state_bytes.entry(name).or_default();
            *peak = bytes.max(*peak);
        }
        Self {
            batches: self.batches + next.batches,
            input_rows: self.input_rows + next.input_rows,
            output_rows: self.output_rows + next.output_rows,
            late_rows: self.late_rows + next.late_rows,
            duration_ms: self.duration_ms + next.duration_ms,
            longest_ms: self.longest_ms.max(next.longest_ms),
            latency_ms: self.latency_ms.into_iter().chain(next.latency_ms).reduce(f64::max),
            ..next
        }
    }
}

#[derive(Default)]
pub struct History {
    pub(super) spans: Vec<Span>,
    pub(super) operator_ms: BTreeMap<String, f64>,
    halvings: u32,
}

impl History {
    pub fn record(&mut self, batch: &BatchReport) {
        for (name, millis) in &batch.operator_ms {
            *self.operator_ms.entry(name.clone()).or_default() += millis;
        }
        self.add(Span::of(batch));
    }

    pub(super) fn batches_per_span(&self) -> u64 {
        1 << self.halvings
    }

    fn add(&mut self, span: Span) {
        let full = self.batches_per_span();
        if let Some(open) = self.spans.pop_if(|last| last.batches < full) {
            return self.spans.push(open.followed_by(span));
        } else if self.spans.len() == MOST_SPANS {
            let mut spans = std::mem::take(&mut self.spans).into_iter();
            self.spans
                .extend(std::iter::from_fn(|| Some(spans.next()?.followed_by(spans.next()?))));
            self.halvings += 1;
        }
        self.spans.push(span);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_batches_keep_their_totals_and_peaks_in_few_spans() {
        let mut history = History::default();
        for last_batch in 0..1_000_000 {
            let longest_ms = if last_batch == 123_457 { 50.0 } else { 1.0 };
            history.add(Span {
                last_batch,
                batches: 1,
                late_rows: 2,
                longest_ms,
                ..Span::default()
            });
            assert!(history.spans.len() <= MOST_SPANS);
        }
        assert_eq!(history.spans.iter().map(|span| span.late_rows).sum::<u64>(), 2_000_000);
        let spikes = history.spans.iter().filter(|span| span.longest_ms == 50.0);
        let spikes = Vec::from_iter(spikes.map(|span| span.last_batch));
        assert_eq!(spikes, [123_458u64.next_multiple_of(history.batches_per_span()) - 1]);
    }
}
