//! What the report shows. The template escapes all text, whether from the job or from its data.

use std::collections::BTreeSet;

use indicatif::{HumanBytes, HumanCount};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::chart::{Axis, DrawingError, Line, chart};
use super::graph::graph;
use super::history::{History, Span};
use crate::Summary;
use crate::cli::latency::Latency;
use crate::cli::values::short_duration;
use crate::sql::ExplainRow;
use crate::time::{Timestamp, micros};

pub struct Page<'a> {
    pub title: &'a str,
    pub operators: &'a [ExplainRow],
    pub summary: &'a Summary,
    pub history: &'a History,
    pub latency: Option<Latency>,
}

impl Page<'_> {
    pub(super) fn render(&self) -> Result<String, DrawingError> {
        let batches_per_point = self.history.batches_per_span();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy"
                        content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (self.title) " · ebbtide" }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    h1 { (self.title) }
                    p.note {
                        "ebbtide " (env!("CARGO_PKG_VERSION"))
                        @if let Some(batch) = self.summary.resumed_from { " · resumed at batch " (batch) }
                        @if self.summary.interrupted { " · stopped before the end of input" }
                        @if batches_per_point > 1 { " · each point covers " (batches_per_point) " batches" }
                    }
                    dl.totals {
                        @for (name, value) in self.totals() { div { dt { (name) } dd { (value) } } }
                    }
                    main {
                        (self.charts()?)
                        section { h2 { "Time by operator" small { "all workers" } } (self.operator_times()) }
                        section.graph { h2 { "Dataflow" small { "blue operators hold state" } } div { (graph(self.operators)) } }
                        section.plan { h2 { "Operators" } (self.plan()) }
                    }
                }
            }
        };
        Ok(page.into_string())
    }

    fn totals(&self) -> Vec<(&'static str, String)> {
        let (summary, count) = (self.summary, |count| HumanCount(count).to_string());
        let millis: f64 = self.history.spans.iter().map(|span| span.duration_ms).sum();
        let mut totals = vec![
            ("rows read", count(summary.input_rows)),
            ("written", count(summary.output_rows)),
            ("late", count(summary.late_rows)),
            ("bad", count(summary.bad_rows)),
            ("batches", count(summary.batches)),
            ("peak state", HumanBytes(summary.peak_state.bytes).to_string()),
            ("time", format!("{:.2} s", millis / 1000.0)),
        ];
        if summary.no_time_rows > 0 {
            totals.insert(4, ("without a time", count(summary.no_time_rows)));
        }
        totals
            .extend(self.latency.map(|latency| ("p99 latency", format!("{:.2} ms", latency.p99))));
        totals
    }

    fn charts(&self) -> Result<Markup, DrawingError> {
        // The closing batch reads nothing, and its burst of results would flatten the rest.
        let per_second = |rows: u64, span: &Span| {
            (span.input_rows > 0 && span.duration_ms > 0.0)
                .then(|| rows as f64 * 1e3 / span.duration_ms)
        };
        let throughput = vec![
            self.line("read", |span| per_second(span.input_rows, span)),
            self.line("written", |span| per_second(span.output_rows, span)),
        ];
        let seconds = |time: Timestamp| time.as_micros() as f64 / 1e6;
        let clocks = vec![
            self.line("event time", |span| span.event_time.map(seconds)),
            self.line("watermark", |span| span.watermark.map(seconds)),
        ];
        let spans = &self.history.spans;
        // Over a long log the two lines can look like one.
        let gap =
            |span: &Span| span.event_time?.as_micros().checked_sub(span.watermark?.as_micros());
        let widest = spans.iter().filter_map(gap).max().filter(|&gap| gap > 0);
        let apart = widest.map(|gap| format!(", up to {} apart", short_duration(micros(gap))));
        let clock_unit = format!("UTC{}", apart.unwrap_or_default());
        let stateful: BTreeSet<_> = spans.iter().flat_map(|span| span.state_bytes.keys()).collect();
        let bytes_of =
            |name: &String| self.line(name, |span| Some(*span.state_bytes.get(name)? as f64));
        let late = vec![self.line("late", |span| Some(span.late_rows as f64))];
        let is_merged = self.history.batches_per_span() > 1;
        let times = vec![
            self.line(if is_merged { "mean" } else { "batch" }, |span| {
                Some(span.duration_ms / span.batches as f64)
            }),
            self.line("longest", |span| is_merged.then_some(span.longest_ms)),
            self.line("latency", |span| span.latency_ms),
        ];
        let cards = [
            ("Throughput", "rows a second", Axis::Amount, throughput),
            ("Event time and watermark", &clock_unit, Axis::Time, clocks),
            (
                "State by operator",
                "bytes",
                Axis::Amount,
                stateful.into_iter().map(bytes_of).collect(),
            ),
            ("Late rows", "rows", Axis::Amount, late),
            ("Batch time", "milliseconds", Axis::Amount, times),
        ];
        let first = self.summary.resumed_from.unwrap_or_default();
        let batches = first..spans.last().map_or(0, |span| span.last_batch).max(first + 1);
        Ok(html! {
            @for (title, unit, axis, lines) in cards {
                @let lines = Vec::from_iter(lines.into_iter().filter(|line| !line.points.is_empty()));
                section {
                    h2 { (title) small { (unit) } }
                    @if lines.is_empty() { p.note { "This run had none." } }
                    @else { (chart(&lines, batches.clone(), axis)?) }
                }
            }
        })
    }

    fn line(&self, name: &str, value: impl Fn(&Span) -> Option<f64>) -> Line {
        let spans = self.history.spans.iter();
        let points = spans.filter_map(|span| Some((span.last_batch, value(span)?))).collect();
        Line { name: name.to_owned(), points }
    }

    fn operator_times(&self) -> Markup {
        let mut times = Vec::from_iter(&self.history.operator_ms);
        times.sort_by(|a, b| b.1.total_cmp(a.1));
        let longest = times.first().map_or(0.0, |(_, millis)| **millis).max(f64::MIN_POSITIVE);
        html! {
            table.times {
                @for (name, millis) in times {
                    tr {
                        th { (name) }
                        td.bar { i style=(format!("width:{:.1}%", millis / longest * 100.0)) {} }
                        td { (format!("{millis:.1} ms")) }
                    }
                }
            }
        }
    }

    fn plan(&self) -> Markup {
        html! {
            table {
                tr { th { "operator" } th { "detail" } th { "state" } th { "freed" } }
                @for row in self.operators.iter().rev() {
                    tr { td { (row.operator) } td { (row.detail) } td { (row.state) } td { (row.freed) } }
                }
            }
        }
    }
}
