//! The progress bar, and the closing summary.

use std::io::IsTerminal;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::latency::Latencies;
use super::report::History;
use super::say;
use crate::runtime::lock;
use crate::{BatchReport, Error, Summary};

/// What is kept of the batches.
#[derive(Default)]
pub struct Observed {
    /// The totals so far, for a run that fails.
    latest: Option<Summary>,
    pub latencies: Latencies,
    pub history: Option<History>,
}

pub struct Reporter {
    bar: ProgressBar,
    observed: Arc<Mutex<Observed>>,
    began: Instant,
}

impl Reporter {
    pub fn new(writes_to_file: bool, keeps_history: bool) -> Self {
        // A bar would be torn by results that go to the same terminal.
        let bar = if writes_to_file || !std::io::stdout().is_terminal() {
            ProgressBar::no_length()
        } else {
            ProgressBar::hidden()
        };
        let style = ProgressStyle::with_template(
            "{bar:24} {percent:>3}% {bytes_per_sec}, {eta} left  {wide_msg}",
        );
        bar.set_style(style.expect("the template is valid"));
        let observed =
            Observed { history: keeps_history.then(History::default), ..Observed::default() };
        Self { bar, observed: Arc::new(Mutex::new(observed)), began: Instant::now() }
    }

    pub fn observer(&self) -> impl Fn(&BatchReport, &Summary) + Send + Sync + use<> {
        let (bar, observed) = (self.bar.clone(), Arc::clone(&self.observed));
        move |report, summary| {
            if !bar.is_hidden() {
                let watermark =
                    report.watermark.map(|time| format!(", watermark {time}")).unwrap_or_default();
                bar.update(|state| {
                    state.set_len(summary.bytes_total);
                    state.set_pos(summary.bytes_read);
                });
                bar.set_message(format!("{} rows{watermark}", HumanCount(summary.input_rows)));
            }
            let mut observed = lock(&observed);
            observed.latest = Some(summary.clone());
            observed.latencies.record(report);
            observed.history.iter_mut().for_each(|history| history.record(report));
        }
    }

    pub fn finish(self, outcome: &Result<Summary, Error>) -> Observed {
        self.bar.finish_and_clear();
        let observed = std::mem::take(&mut *lock(&self.observed));
        match (outcome, &observed.latest) {
            (Ok(summary), _) => self.summarize(summary, &observed.latencies),
            (Err(error), Some(Summary { rejects: Some(path), .. })) if !error.is_closed_pipe() => {
                say(&format!("the rows rejected so far are in {}", path.display()));
            }
            _ => {}
        }
        observed
    }

    fn summarize(&self, summary: &Summary, latencies: &Latencies) {
        for stray in &summary.strays {
            let (place, time) = (&stray.place, stray.time);
            say(&format!(
                "warning: {place}: {time} is far ahead of the rows around it; the row was kept, but did not move the watermark"
            ));
        }
        let unlisted = summary.stray_rows - summary.strays.len() as u64;
        if unlisted > 0 {
            say(&format!(
                "warning: {unlisted} more rows were as far ahead; if such gaps are usual, raise the table's max_jump"
            ));
        }
        for place in &summary.unfinished_records {
            say(&format!("warning: {place}: this row has no end yet, and was not read"));
        }
        if let Some(batch) = summary.resumed_from {
            say(&format!("resumed from the checkpoint at batch {batch}"));
        }
        if summary.interrupted {
            say("stopped before the end of input; open windows were not emitted");
        }
        if let Some(latency) = latencies.latency() {
            say(&format!("latency: {latency}"));
        }
        let Summary { input_rows, output_rows, late_rows, bad_rows, no_time_rows, .. } = summary;
        let untimed = if *no_time_rows > 0 {
            format!(", {no_time_rows} without a time")
        } else {
            String::new()
        };
        let rejects =
            summary.rejects.as_ref().map(|path| format!("; rejects are in {}", path.display()));
        say(&format!(
            "{input_rows} rows read, {output_rows} written, {late_rows} late, {bad_rows} bad{untimed} in {:.2} s{}",
            self.began.elapsed().as_secs_f64(),
            rejects.unwrap_or_default(),
        ));
    }
}
