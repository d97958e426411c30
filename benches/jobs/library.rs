//! The cases as a user of the library would write them.

use std::path::PathBuf;

use ebbtide::folds::*;
use ebbtide::time::{Timestamp, calendar, minutes, sliding, tumbling};
use ebbtide::{Batching, Csv, Error, Events, Job, JobScope, JsonLines, Mode, Output, Row, Wake};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::cases::Case;

#[derive(clap::Args)]
pub struct Arguments {
    name: String,
    log: PathBuf,
    output: PathBuf,
    #[arg(long, value_enum, default_value = "append")]
    mode: Mode,
    #[arg(long)]
    batch_rows: Option<u64>,
    #[arg(long)]
    checkpoint: Option<PathBuf>,
}

/// The library has no decimals, no sorting and no Parquet, and its rows here have five columns.
pub fn can_run(case: &Case) -> bool {
    !matches!(case.name, "decimals" | "order, limit")
        && ![case.log, case.output].iter().any(|file| file.ends_with(".parquet"))
        && (case.name, case.log) != ("dedup", "broad.csv")
}

pub trait Logged: Row + Send + DeserializeOwned {
    fn time(&self) -> Timestamp;
}

/// A job declares the columns that it needs.
macro_rules! rows {
    ($($name:ident { $($field:ident: $kind:ty),* })+) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct $name { pub ts: Timestamp, $(pub $field: $kind),* }

        impl Logged for $name {
            fn time(&self) -> Timestamp { self.ts }
        }
    )+};
}

rows! {
    Event { id: i64, user_id: i64, word: String, value: i64 }
    Word { word: String }
    Scored { word: String, value: i64 }
    Tagged { id: i64, word: String, value: i64 }
    Action { user_id: i64, value: i64 }
    Click { id: i64, user_id: i64 }
    Measured { word: String, ratio: f64 }
    Rated { word: String, url: String, ratio: f64 }
    Page { url: String }
    Visit { country: String, word: String, url: String }
}

impl Arguments {
    pub fn run(&self) -> Result<(), Error> {
        let job = Job::new().batching(self.batch_rows.map_or(Batching::Bytes, Batching::Rows));
        let job = self.checkpoint.iter().fold(job, Job::checkpoint);
        let summary = job.run(|job| {
            let is_json = self.output.extension().is_some_and(|extension| extension == "jsonl");
            let output =
                if is_json { Output::json(&self.output) } else { Output::csv(&self.output) };
            match &*self.name {
                "stock slide" => crate::stock::slide(job, self.read(job)?).write(job, output),
                "stock dedup" => crate::stock::deduplicate(job, self.read(job)?).write(job, output),
                _ => self.build(job, output)?,
            }
            Ok(())
        })?;
        eprintln!("{} written", summary.output_rows);
        Ok(())
    }

    fn read<'scope, D: Logged>(&self, job: &JobScope<'scope>) -> Result<Events<'scope, D>, Error> {
        let is_json = self.log.extension().is_some_and(|extension| extension == "jsonl");
        let table = if is_json {
            job.source(JsonLines::open(&self.log)?)
        } else {
            job.source(Csv::open(&self.log)?)
        };
        Ok(table.watermark(D::time, minutes(10)))
    }

    fn build<'scope>(&self, job: &JobScope<'scope>, output: Output) -> Result<(), Error> {
        let name = &*self.name;
        macro_rules! by_word {
            ($row:ty, $minutes:expr, $fold:expr) => {
                (self.read::<$row>(job)?.key_by(|row| row.word.clone()))
                    .window(tumbling(minutes($minutes)))
                    .aggregate(name, $fold)
                    .write(job, output)
            };
        }
        let by_user = || Ok::<_, Error>(self.read::<Action>(job)?.key_by(|row| row.user_id));
        let words = || Ok::<_, Error>(self.read::<Word>(job)?.key_by(|row| row.word.clone()));
        let (score, ratio) = (|row: &Scored| row.value, |row: &Measured| row.ratio);
        let totals = || (count(), sum(|row: &Action| row.value));
        match name {
            "tumble" => by_word!(Scored, 1, (count(), sum(score), max(score))),
            "slide" => words()?
                .window(sliding(minutes(10), minutes(5)))
                .mode(self.mode)
                .aggregate(name, count())
                .write(job, output),
            "wide" => by_user()?
                .window(tumbling(minutes(10)))
                .aggregate(name, totals())
                .write(job, output),
            "calendar" => {
                let days = calendar("1 day", "UTC")?;
                words()?.calendar_window(days).aggregate(name, count()).write(job, output)
            }
            "windows of windows" => {
                (words()?.window(tumbling(minutes(1))).aggregate("minutes", count()))
                    .key_by(|(word, _)| word.clone())
                    .window(tumbling(minutes(10)))
                    .aggregate(name, max(|(_, (_, count)): &(String, (_, u64))| *count))
                    .write(job, output)
            }
            "session" => {
                by_user()?.sessions(minutes(5)).aggregate(name, totals()).write(job, output)
            }
            "dedup" => self
                .read::<Event>(job)?
                .deduplicate_with_time(name, |row| row.id)
                .write(job, output),
            "dedup within" => self
                .read::<Event>(job)?
                .deduplicate_within_watermark(name, |row| row.id)
                .write(job, output),
            "dedup for ever" => {
                self.read::<Event>(job)?.deduplicate(name, |row| row.user_id).write(job, output)
            }
            "filter, union" => {
                let rows = self.read::<Tagged>(job)?;
                let low = rows
                    .clone()
                    .filter(|row| row.value < 1000)
                    .map(|row| (row.id, row.word.to_uppercase()));
                low.union(rows.filter(|row| row.value > 9000).map(|row| (row.id, row.word)))
                    .write(job, output)
            }
            "join" | "outer join" => {
                let clicks = self.read::<Click>(job)?;
                let half = |parity| {
                    clicks.clone().filter(move |row| row.id % 2 == parity).key_by(|row| row.user_id)
                };
                let joined = half(0).join(half(1)).within(minutes(0)..=minutes(1));
                if name == "join" {
                    joined.inner(name).map(|(a, b)| (a.id, b.id)).write(job, output)
                } else {
                    joined.left_outer(name).map(|(a, b)| (a.id, b.map(|b| b.id))).write(job, output)
                }
            }
            "lookup" => {
                let teams = job
                    .table(Csv::<(String, String)>::open("teams.csv")?)
                    .key_by(|team| team.0.clone());
                let found =
                    self.read::<Tagged>(job)?.key_by(|row| row.word.clone()).lookup(name, teams);
                found.map(|(row, team)| (row.id, team.map(|team| team.1))).write(job, output)
            }
            "top 3" => (self.read::<Tagged>(job)?.key_by(|row| row.word.clone()))
                .window(tumbling(minutes(10)))
                .aggregate(name, top(3, |row: &Tagged| row.value, |row| row.id))
                .flat_map(|(word, (_, ids))| ids.into_iter().map(move |id| (word.clone(), id)))
                .write(job, output),
            "latest by key" => by_user()?
                .aggregate(name, max_by(|row: &Action| row.value, Action::time))
                .write(job, output),
            "process" => by_user()?
                .process(name, |user, wake, context| {
                    if let Wake::Row(action) = wake {
                        *context.state().get_or_insert(0) += action.value;
                        context.cancel_timers();
                        context.set_timer(action.ts + minutes(5));
                    } else if let Some(total) = context.state().take() {
                        context.emit((*user, total));
                    }
                })
                .write(job, output),
            "doubles" => by_word!(Measured, 10, (sum(ratio), avg(ratio), min(ratio))),
            "stddev" => by_word!(Measured, 1, stddev(ratio)),
            "count_if, bool_or" => {
                by_word!(
                    Scored,
                    10,
                    (count_if(move |row| score(row) > 5000), bool_or(move |row| score(row) == 7))
                )
            }
            "min of text, max_by" => {
                let url = |row: &Rated| row.url.clone();
                by_word!(Rated, 1, (min(url), max_by(url, |row| row.ratio)))
            }
            "count distinct" => by_word!(Scored, 10, count_distinct(score)),
            "percentile" => by_word!(Scored, 10, percentile(0.9, score)),
            "collect_set" => by_word!(Scored, 10, collect_set(move |row| score(row) % 10)),
            "long key" => (self.read::<Page>(job)?.key_by(|row| row.url.clone()))
                .window(tumbling(minutes(10)))
                .aggregate(name, count())
                .write(job, output),
            "composite key" => (self.read::<Visit>(job)?)
                .key_by(|row| (row.country.clone(), row.word.clone(), row.url.clone()))
                .window(tumbling(minutes(10)))
                .aggregate(name, count())
                .write(job, output),
            "update, a million keys" | "changelog" | "complete" => {
                by_user()?.mode(self.mode).aggregate(name, totals()).write(job, output)
            }
            _ => return Err(Error::Refused(format!("there is no library job {name:?}"))),
        }
        Ok(())
    }
}
