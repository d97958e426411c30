//! Measures one run. Each has a process of its own, as peak memory is known only for a whole one.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use wait4::Wait4;

use super::setting::Setting;
use crate::cli::job_file::JobFile;
use crate::cli::latency::{Latencies, Latency};
use crate::cli::{Failure, failed_to_write};
use crate::runtime::lock;

/// A child has its parent's arguments, and in this variable the number of the setting to run.
const ASSIGNMENT: &str = "EBBTIDE_BENCH_SETTING";

/// What a child tells its parent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub input_rows: u64,
    pub output_rows: u64,
    pub late_rows: u64,
    pub checksum: u64,
    pub latency: Option<Latency>,
}

#[derive(Clone)]
pub struct Run {
    pub outcome: Outcome,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_bytes: u64,
}

/// The one setting to run, if this process is a child.
pub fn assigned(settings: &[Setting]) -> Option<&Setting> {
    settings.get(std::env::var(ASSIGNMENT).ok()?.parse::<usize>().ok()?)
}

pub fn run_here(job: &JobFile, setting: &Setting) -> Result<(), Failure> {
    let latencies = Arc::new(Mutex::new(Latencies::default()));
    let recorder = Arc::clone(&latencies);
    let observed = setting.job().on_batch(move |batch, _| lock(&recorder).record(batch));
    let (summary, checksum) = job.plan_quietly(observed)?.dry_run()?;
    let outcome = Outcome {
        input_rows: summary.input_rows,
        output_rows: summary.output_rows,
        late_rows: summary.late_rows,
        checksum,
        latency: lock(&latencies).latency(),
    };
    writeln!(io::stdout(), "{}", serde_json::json!(outcome))
        .map_err(failed_to_write("standard output"))
}

pub fn run_in_child(setting: usize) -> Result<Run, Failure> {
    let cannot_run = |error| Failure::Failed(format!("cannot measure a run: {error}"));
    let mut command = Command::new(std::env::current_exe().map_err(cannot_run)?);
    command.args(std::env::args_os().skip(1)).env(ASSIGNMENT, setting.to_string());
    let began = Instant::now();
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().map_err(cannot_run)?;
    let told = child.stdout.take().map(serde_json::from_reader);
    let wait4::ResUse { status, rusage } = child.wait4().map_err(cannot_run)?;
    let seconds = began.elapsed().as_secs_f64();
    match told {
        Some(Ok(outcome)) if status.success() => {
            let cpu_seconds = (rusage.utime + rusage.stime).as_secs_f64();
            Ok(Run { outcome, seconds, cpu_seconds, peak_bytes: rusage.maxrss })
        }
        // The child has said why.
        _ if status.code() == Some(2) => Err(Failure::Refused("that run was refused".to_owned())),
        _ => Err(Failure::Failed(format!("that run failed ({status})"))),
    }
}
