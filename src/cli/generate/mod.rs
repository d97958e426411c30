//! `ebbtide generate`.
//!
//! An event is a function of the seed and its number. So [`arrivals`] can delay and repeat events by
//! number alone, and the same seed gives the same events under every kind of disorder.

mod arrivals;
mod events;
mod nexmark;
mod workload;
mod ysb;

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::slice;
use std::str::FromStr;

use arrow::array::RecordBatch;
use clap::{Args, ValueEnum};

use self::arrivals::{Arrivals, Delay};
use self::workload::{Keys, Stream, Workload};
use super::{Failure, say};
use crate::sql::{Format, RowWriter, clear_parts};
use crate::time::{Timestamp, seconds};
use crate::{Destination, Error};

pub const EXAMPLES: &str = "Examples:
  ebbtide generate events --rows 1000000 --delay heavy-tailed:5s --duplicates 10 --output events/
  ebbtide generate nexmark --rows 1000000 --output data/nexmark/
  ebbtide generate ysb --rows 1000000 --seed 7 --format parquet --files 4 --output data/ysb/";

/// Rows are made and written this many at a time.
const CHUNK_ROWS: u64 = 4096;
/// An event takes 16 bytes while it is delayed.
const MAX_UNDER_WAY: f64 = 50e6;
/// The last second of the year 9999, after which few programs can read a time.
const LAST_SECOND: f64 = 253_402_300_799.0;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Kind {
    /// One table: id, ts, user_id, word, value.
    Events,
    /// An auction site: person, auction and bid, and the static side_input.
    Nexmark,
    /// The Yahoo Streaming Benchmark: events, and the static campaigns.
    Ysb,
}

#[derive(Clone, Copy, ValueEnum)]
enum FileFormat {
    Csv,
    Json,
    Parquet,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Generate {
    #[arg(value_enum)]
    workload: Kind,

    /// The folder to write. Where there are several tables, each gets a folder in it.
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Rows of all streams together, duplicates included.
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    #[arg(value_parser = within(1..=1_000_000_000_000_u64))]
    rows: u64,

    /// The same seed and options give the same bytes.
    #[arg(long, value_name = "S", default_value_t = 1, value_parser = within(0..=u64::MAX))]
    seed: u64,

    /// The form of the files.
    #[arg(long, value_enum, default_value = "csv")]
    format: FileFormat,

    /// Cut each stream into this many files, one after another in time.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = within(1..=100_000_u64))]
    files: u64,

    /// Events a second of event time [default: 1000 for events, otherwise 10000]
    #[arg(long, value_name = "N", value_parser = within(0.001..=1e9))]
    rate: Option<f64>,

    /// The time of the first event.
    #[arg(long, value_name = "TIME", default_value = "2025-01-01T00:00:00Z")]
    start: Timestamp,

    /// Words for events [default: 10000], campaigns for ysb [default: 100]
    #[arg(long, value_name = "N", value_parser = within(1..=1_000_000_000_u64))]
    keys: Option<u64>,

    /// The Zipf exponent of the keys; 0 is uniform [default: 1 for events, 0 for ysb]
    #[arg(long, value_name = "X", value_parser = within(0.0..=10.0))]
    skew: Option<f64>,

    /// How long an event takes to arrive: none, bounded:MOST, exponential:MEAN or heavy-tailed:MEAN
    /// [default: exponential:2s for events, otherwise none]
    #[arg(long, value_name = "KIND:TIME")]
    delay: Option<Delay>,

    /// The share of events that arrive twice.
    #[arg(long, value_name = "PERCENT", default_value_t = 0.0)]
    #[arg(value_parser = |text: &str| within(0.0..=100.0)(text.trim_end_matches('%')))]
    duplicates: f64,

    /// Replace the part files of an existing output.
    #[arg(long)]
    overwrite: bool,
}

impl Generate {
    pub(super) fn execute(self) -> Result<(), Failure> {
        let (rate, delay) = match self.workload {
            Kind::Events => (1000.0, Delay::Exponential(seconds(2))),
            Kind::Nexmark | Kind::Ysb => (10_000.0, Delay::None),
        };
        let stream = Stream { seed: self.seed, start: self.start, rate: self.rate.unwrap_or(rate) };
        let delay = self.delay.unwrap_or(delay);
        self.check(stream, delay).map_err(Failure::Refused)?;
        let workload = self.workload(stream).map_err(Failure::Refused)?;
        self.write(&*workload, Arrivals::new(stream, delay, self.duplicates / 100.0, self.rows))?;
        say(&format!("{} rows written to {}", self.rows, self.output.display()));
        Ok(())
    }

    /// Refuses options that are possible one by one, but not together.
    fn check(&self, stream: Stream, delay: Delay) -> Result<(), String> {
        let rows = self.rows as f64;
        let under_way = stream.rate * delay.mean_seconds() * (1.0 + self.duplicates / 100.0);
        if self.files > self.rows {
            Err(format!("--files must be from 1 to the number of rows, {}", self.rows))
        } else if self.start.as_micros() as f64 / 1e6 + rows / stream.rate > LAST_SECOND {
            Err("the events would run past the year 9999; raise --rate, or lower --rows or --start"
                .to_owned())
        } else if under_way.min(rows) > MAX_UNDER_WAY {
            Err(format!(
                "--rate times the mean of --delay must be at most {MAX_UNDER_WAY}, since delayed \
                 events wait in memory"
            ))
        } else if self.output.exists() && !self.output.is_dir() {
            Err(format!("{} is not a folder; --output names one", self.output.display()))
        } else if !self.output.exists() && is_named_like_a_file(&self.output) {
            Err(format!(
                "{} would be a folder; end its name in / if that is meant, and choose the form of its files with --format",
                self.output.display()
            ))
        } else {
            Ok(())
        }
    }

    fn workload(&self, stream: Stream) -> Result<Box<dyn Workload>, String> {
        let keys = |count, skew| Keys::new(self.keys.unwrap_or(count), self.skew.unwrap_or(skew));
        Ok(match self.workload {
            Kind::Events => Box::new(events::Events { stream, words: keys(10_000, 1.0)? }),
            Kind::Ysb => Box::new(ysb::Ysb::new(stream, keys(100, 0.0)?)?),
            Kind::Nexmark if self.keys.is_some() || self.skew.is_some() => {
                return Err("nexmark sets its own keys and their skew; --keys and --skew are for \
                            events and ysb"
                    .to_owned());
            }
            Kind::Nexmark => Box::new(nexmark::Nexmark::new(stream)),
        })
    }

    fn write(&self, workload: &dyn Workload, mut arrivals: Arrivals) -> Result<(), Error> {
        let (streams, lookup) = (workload.streams(&[]), workload.static_table());
        clear_parts(&self.output, self.overwrite)?;
        for (name, _) in streams.iter().chain(&lookup) {
            clear_parts(&self.output.join(name), self.overwrite)?;
        }
        if let Some((name, rows)) = &lookup {
            let mut writer = self.open(&self.output.join(name), 0, rows)?;
            writer.write(slice::from_ref(rows))?;
            writer.finish()?;
        }
        for file in 0..self.files {
            let open = |(name, like): &(&str, _)| self.open(&self.output.join(name), file, like);
            let mut writers = streams.iter().map(open).collect::<Result<Vec<_>, _>>()?;
            let [first, end] = [file, file + 1].map(|file| self.rows * file / self.files);
            for start in (first..end).step_by(CHUNK_ROWS as usize) {
                let count = CHUNK_ROWS.min(end - start) as usize;
                let numbers: Vec<u64> = arrivals.by_ref().take(count).collect();
                for (writer, (_, rows)) in writers.iter_mut().zip(workload.streams(&numbers)) {
                    writer.write(&[rows])?;
                }
            }
            writers.into_iter().try_for_each(RowWriter::finish)?;
        }
        Ok(())
    }

    fn open(&self, folder: &Path, number: u64, like: &RecordBatch) -> Result<RowWriter, Error> {
        let (format, extension) = match self.format {
            FileFormat::Csv => (Format::Csv, "csv"),
            FileFormat::Json => (Format::Json, "jsonl"),
            FileFormat::Parquet => (Format::Parquet, "parquet"),
        };
        let path = folder.join(format!("part-{number:06}.{extension}"));
        RowWriter::open(Destination::File(path), like.schema().fields(), format)
    }
}

/// Whether `run` would take this output for one file in the format of its extension.
fn is_named_like_a_file(path: &Path) -> bool {
    let is_format = |extension: &str| matches!(extension, "csv" | "json" | "jsonl" | "parquet");
    matches!(Destination::from(path), Destination::File(_))
        && path.extension().and_then(|extension| extension.to_str()).is_some_and(is_format)
}

/// A parser of numbers in `range`, which NaN never is.
fn within<T: FromStr + PartialOrd + Display + Clone>(
    range: RangeInclusive<T>,
) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| {
        let kind = if "0.5".parse::<T>().is_ok() { "number" } else { "whole number" };
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("write a {kind} from {} to {}", range.start(), range.end()))
    }
}
