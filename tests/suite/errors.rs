//! The errors that a caller of the library can tell apart.

use ebbtide::folds::sum;
use ebbtide::time::{Timestamp, minutes, tumbling};
use ebbtide::{Cluster, Csv, Error, Job, Output, Summary};

use crate::support::{Scratch, at, log};

fn sums(scratch: &Scratch, job: Job, window_minutes: i64) -> Result<Summary, Error> {
    type Event = (Timestamp, String, i64);
    job.run(|job| {
        job.source(Csv::<Event>::open(scratch.path("in"))?)
            .watermark(|row| row.0, minutes(1))
            .key_by(|row| row.1.clone())
            .window(tumbling(minutes(window_minutes)))
            .aggregate("sums", sum(|row: &Event| row.2))
            .write(job, Output::csv(scratch.path("out.csv")));
        Ok(())
    })
}

#[test]
fn a_missing_input_a_wrong_setting_and_an_overflow_differ() {
    let scratch = Scratch::new();
    let missing = sums(&scratch, Job::new(), 10);
    assert!(matches!(missing, Err(Error::NotFound(path)) if path == scratch.path("in")));

    scratch.write("in/a.csv", format!("t,k,v\n{0},k,{1}\n{0},k,1\n", at(0), i64::MAX));
    assert!(matches!(sums(&scratch, Job::new().workers(0), 10), Err(Error::BadSetting(_))));
    assert!(matches!(Cluster::new(["127.0.0.1:1"], 1, "secret"), Err(Error::BadSetting(_))));
    assert!(matches!(sums(&scratch, Job::new(), 10), Err(Error::Overflow(_))));
}

#[test]
fn a_checkpoint_is_for_another_job_in_use_or_damaged() {
    let scratch = Scratch::new();
    let state = scratch.write("in/a.csv", log(0..100)).path("state");
    let night = |window_minutes| sums(&scratch, Job::new().checkpoint(&state), window_minutes);
    night(10).unwrap();
    assert!(matches!(night(5), Err(Error::CheckpointMismatch { path, .. }) if path == state));

    let lock = std::fs::File::open(state.join("lock")).unwrap();
    lock.lock().unwrap();
    assert!(matches!(night(10), Err(Error::CheckpointInUse(path)) if path == state));
    lock.unlock().unwrap();

    scratch.write("state/manifest", "scribbles");
    assert!(matches!(night(10), Err(Error::Checkpoint { .. })));
}
