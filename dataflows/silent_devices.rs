//! Raises an alert when a device has sent nothing for five minutes of event time.
//!
//! `cargo run --release --example silent_devices`

use ebbtide::time::{Timestamp, minutes};
use ebbtide::{Destination, Error, Job, JsonLines, Output, Wake};
use serde::{Deserialize, Serialize};

const SENSORS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/datasets/sensors.jsonl");

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Reading {
    id: String,
    timestamp: Timestamp,
    celsius: f64,
}

#[derive(Clone, Debug, Serialize)]
struct Alert {
    device: String,
    last_heard: Timestamp,
    last_celsius: f64,
}

fn main() -> Result<(), Error> {
    Job::new().run(|job| {
        job.source(JsonLines::<Reading>::open(SENSORS)?)
            .watermark(|reading| reading.timestamp, minutes(10))
            .key_by(|reading| reading.id.clone())
            .in_event_time_order()
            .process("silence", |_, wake, context| {
                if let Wake::Row(reading) = wake {
                    context.cancel_timers();
                    context.set_timer(reading.timestamp + minutes(5));
                    *context.state() = Some(reading);
                } else if let Some(Reading { id, timestamp, celsius }) = context.state().take() {
                    context.emit(Alert {
                        device: id,
                        last_heard: timestamp,
                        last_celsius: celsius,
                    });
                }
            })
            .write(job, Output::csv(Destination::Stdout));
        Ok(())
    })?;
    Ok(())
}
