//! The jobs as a user of the library would write them.

use std::path::Path;

use ebbtide::folds::{count, max, sum};
use ebbtide::time::{Timestamp, minutes, sliding, tumbling};
use ebbtide::{Csv, Error, Job, Output, Summary};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Event {
    id: i64,
    ts: Timestamp,
    user_id: i64,
    word: String,
    value: i64,
}

pub fn run(name: &str, input: &Path, output: &Path) -> Result<Summary, Error> {
    Job::new().run(|job| {
        let mut events =
            job.source(Csv::<Event>::open(input)?).watermark(|event| event.ts, minutes(10));
        if name.starts_with("dedup") {
            events = events.deduplicate_with_time("seen", |event| event.id);
        }
        let (word, value) = (|event: &Event| event.word.clone(), |event: &Event| event.value);
        let output = Output::csv(output);
        match name {
            "dedup" => events.write(job, output),
            "tumble" => {
                let windows = events.key_by(word).window(tumbling(minutes(1)));
                windows.aggregate(name, (count(), sum(value), max(value))).write(job, output);
            }
            "session" => {
                let sessions = events.key_by(|event| event.user_id).sessions(minutes(5));
                sessions.aggregate(name, (count(), sum(value))).write(job, output);
            }
            "wide" => {
                let windows = events.key_by(|event| event.user_id).window(tumbling(minutes(10)));
                windows.aggregate(name, (count(), sum(value))).write(job, output);
            }
            _ => {
                let windows = events.key_by(word).window(sliding(minutes(10), minutes(5)));
                windows.aggregate(name, count()).write(job, output);
            }
        }
        Ok(())
    })
}
