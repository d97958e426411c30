//! Where a job's rows come from.

use std::sync::{Arc, OnceLock};

use super::{Events, Row, Timing, micros_of};
use crate::runtime::{
    Cut, Error, Extent, InputFile, JobScope, Mode, Parsed, Records, Source, Start, TableSettings,
};
use crate::time::{Duration, Timestamp};

/// Rows of type `D` for a job to read: [`Csv`](crate::Csv) or [`JsonLines`](crate::JsonLines)
/// files, or a `Vec`.
pub struct Input<D> {
    source: Box<dyn Source<Rows = Vec<D>>>,
    settings: TableSettings,
}

impl<D: Row + Send> Input<D> {
    pub(crate) fn new(source: impl Source<Rows = Vec<D>>) -> Self {
        Self { source: Box::new(source), settings: TableSettings::default() }
    }
}

impl<D: Row + Send + Sync> From<Vec<D>> for Input<D> {
    fn from(rows: Vec<D>) -> Self {
        let file = InputFile::new("(memory)".into(), rows.len() as u64 * MEMORY_ROW_BYTES);
        Self::new(Memory { rows: rows.into(), file })
    }
}

impl<'scope> JobScope<'scope> {
    /// Declares a stream, to be read batch by batch.
    pub fn source<D: Row + Send>(&self, input: impl Into<Input<D>>) -> Table<'_, 'scope, D> {
        Table { job: self, input: input.into() }
    }

    /// Reads all of `input` in the first batch, with no event time. It holds no watermark back.
    pub fn table<D: Row + Send>(&self, input: impl Into<Input<D>>) -> Events<'scope, D> {
        let mut table = self.source(input);
        table.input.settings.is_static = true;
        table.events()
    }
}

/// A stream that is declared but does not yet have its clock.
#[must_use = "a source is read only once `watermark` or `events` is called"]
pub struct Table<'job, 'scope, D> {
    job: &'job JobScope<'scope>,
    input: Input<D>,
}

impl<'scope, D: Row + Send> Table<'_, 'scope, D> {
    /// Sends rows that cannot be read to the rejects, where by default they stop the run.
    pub fn skip_bad_rows(mut self) -> Self {
        self.input.settings.skip_bad_rows = true;
        self
    }

    /// A row this far ahead of its file's clock is processed, but moves the clock only if eight
    /// such rows come running. The default is an hour, or the delay if that is longer.
    pub fn max_jump(mut self, max_jump: Duration) -> Self {
        self.input.settings.max_jump = Some(max_jump);
        self
    }

    /// The rows, with no event time.
    pub fn events(self) -> Events<'scope, D> {
        self.read(None, Timing::None)
    }

    /// The rows, each with the event time that `time` gives it (a [`Timestamp`] or an `Option`).
    ///
    /// Each file's clock follows its highest time, and the watermark stays `delay` behind the
    /// slowest unfinished file of the job. The watermark itself drops nothing: each operator says
    /// which rows are late for it.
    pub fn watermark<T: Into<Option<Timestamp>>>(
        mut self,
        time: impl Fn(&D) -> T + Send + Sync + 'static,
        delay: Duration,
    ) -> Events<'scope, D> {
        let delay = self.job.delay(delay);
        self.input.settings.delay = Some(delay);
        let times = move |rows: &[D]| rows.iter().map(|row| micros_of(time(row))).collect();
        self.read(Some(Box::new(times)), Timing::Delay(delay))
    }

    fn read(self, times: Option<TimesOf<D>>, timing: Timing) -> Events<'scope, D> {
        let blocks = self.job.add_table(
            None,
            Timed { source: self.input.source, times },
            self.input.settings,
        );
        Events { blocks, monitor: self.job.monitor().clone(), mode: Mode::Append, timing }
    }
}

type TimesOf<D> = Box<dyn Fn(&[D]) -> Vec<i64> + Send + Sync>;

struct Timed<D> {
    source: Box<dyn Source<Rows = Vec<D>>>,
    times: Option<TimesOf<D>>,
}

impl<D: Row + Send> Source for Timed<D> {
    type Rows = Vec<D>;

    fn files(&self) -> &[InputFile] {
        self.source.files()
    }

    fn read(&self, file: &InputFile, cut: Cut) -> Result<Parsed<Vec<D>>, Error> {
        let parsed = self.source.read(file, cut)?;
        let times = self.times.as_ref().map(|times| times(&parsed.rows)).unwrap_or_default();
        Ok(Parsed { times, ..parsed })
    }
}

/// A vector reads as a file with one line of this length for each row.
const MEMORY_ROW_BYTES: u64 = 64;

struct Memory<D> {
    rows: Arc<[D]>,
    file: InputFile,
}

impl<D: Row + Send + Sync> Source for Memory<D> {
    type Rows = Vec<D>;

    fn files(&self) -> &[InputFile] {
        std::slice::from_ref(&self.file)
    }

    fn read(&self, _: &InputFile, cut: Cut) -> Result<Parsed<Vec<D>>, Error> {
        let (Start::Exact(start) | Start::Guess(start)) = cut.start;
        let end = cut.until.next_multiple_of(MEMORY_ROW_BYTES).min(self.file.bytes);
        let range = (start / MEMORY_ROW_BYTES) as usize..(end / MEMORY_ROW_BYTES) as usize;
        let extent =
            Extent { start, end, lines: range.len() as u64, is_last: end == self.file.bytes };
        let rows = self.rows[range.clone()].to_vec();
        let records =
            Arc::new(Described { rows: Arc::clone(&self.rows), range, text: OnceLock::new() });
        Ok(Parsed { rows, times: Vec::new(), bad: Vec::new(), records, extent })
    }
}

struct Described<D> {
    rows: Arc<[D]>,
    range: std::ops::Range<usize>,
    text: OnceLock<Vec<String>>,
}

impl<D: Row + Send + Sync> Records for Described<D> {
    fn record(&self, index: usize) -> (u64, &[u8]) {
        let describe =
            || self.rows[self.range.clone()].iter().map(|row| format!("{row:?}")).collect();
        (index as u64, self.text.get_or_init(describe)[index].as_bytes())
    }
}
