//! Runs a job as a process of its own, and measures it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use tempfile::TempDir;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub const TABLE: &str =
    "CREATE TABLE events (id BIGINT, ts TIMESTAMP, user_id BIGINT, word STRING, value BIGINT,
    WATERMARK FOR ts AS ts - INTERVAL '10 minutes');";

pub struct Bench {
    pub scratch: TempDir,
    pub repeat: usize,
}

#[derive(Clone, Copy)]
pub struct Usage {
    pub seconds: f64,
    /// Zero where the system does not say.
    pub peak_mib: u64,
}

impl Bench {
    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// A generated log. It is made once.
    pub fn log(&self, rows: u64, keys: u64) -> Result<PathBuf> {
        let path = self.path(&format!("events-{rows}-{keys}.csv"));
        if !path.exists() {
            crate::generate::events(&path, rows, keys)?;
        }
        Ok(path)
    }

    /// Runs each of `variants` in turn, `repeat` times over, so that a noisy spell hits them alike.
    pub fn medians<const N: usize>(
        &self,
        variants: [&dyn Fn() -> Result<Usage>; N],
    ) -> Result<[Usage; N]> {
        let mut runs = [(); N].map(|()| Vec::new());
        for _ in 0..self.repeat {
            for (variant, runs) in variants.iter().zip(&mut runs) {
                // Neither may exist.
                let _ = (
                    fs::remove_file(self.path("result.csv")),
                    fs::remove_dir_all(self.path("state")),
                );
                runs.push(variant()?);
            }
        }
        Ok(runs.map(|mut runs| {
            runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            runs[runs.len() / 2]
        }))
    }

    /// `ebbtide run` in the scratch folder, writing `result.csv`.
    pub fn command(&self, query: &str, input: &Path, flags: &str) -> Result<Usage> {
        fs::write(self.path("job.sql"), format!("{TABLE}{query}"))?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_ebbtide"));
        command.current_dir(self.scratch.path()).args([
            "run",
            "job.sql",
            "--output",
            "result.csv",
            "--input",
        ]);
        command
            .arg(format!("events={}", std::path::absolute(input)?.display()))
            .args(flags.split_whitespace());
        let (began, mut peak_mib) = (Instant::now(), 0);
        let mut child = command.stderr(Stdio::piped()).spawn()?;
        while child.try_wait()?.is_none() {
            peak_mib = peak_resident_mib(child.id()).unwrap_or(peak_mib);
            thread::sleep(Duration::from_millis(2));
        }
        let (seconds, output) = (began.elapsed().as_secs_f64(), child.wait_with_output()?);
        if output.status.success() {
            Ok(Usage { seconds, peak_mib })
        } else {
            Err(String::from_utf8_lossy(&output.stderr).into())
        }
    }
}

fn peak_resident_mib(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()? >> 10)
}
