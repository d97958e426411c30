//! Runs the real binary in a scratch folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const EVENTS: &str = "CREATE TABLE events (t TIMESTAMP, k STRING, v BIGINT,
    WATERMARK FOR t AS t - INTERVAL '1 minute') WITH (path = 'in');\n";
pub const COUNTS: &str =
    "SELECT window.start, count(*) AS n FROM events GROUP BY window(t, '10 minutes')";

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The time `seconds` after 2024-03-01 00:00.
pub fn at(seconds: i64) -> ebbtide::time::Timestamp {
    ebbtide::time::Timestamp::from_micros((1_709_251_200 + seconds) * 1_000_000)
}

/// A file for [`EVENTS`] with a row at each of `seconds`.
pub fn log(seconds: impl IntoIterator<Item = i64>) -> String {
    let rows =
        seconds.into_iter().map(|second| format!("{},k{},{second}\n", at(second), second % 7));
    std::iter::once("t,k,v\n".to_owned()).chain(rows).collect()
}

/// As [`log`], with keys that are `padding` bytes longer.
pub fn padded_log(seconds: impl IntoIterator<Item = i64>, padding: usize) -> String {
    log(seconds).replace("Z,k", &format!("Z,k{}", "_".repeat(padding)))
}

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

pub fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// Polls, and gives up only after far longer than anything should take.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !condition() {
        assert!(began.elapsed().as_secs() < 120, "waited in vain");
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With `job.sql` holding [`EVENTS`] and `query`.
    pub fn with_query(query: &str) -> Self {
        let scratch = Self::new();
        scratch.write("job.sql", format!("{EVENTS}{query}"));
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    /// The lines of a CSV file or of a folder's parts, without their headers, sorted.
    pub fn rows(&self, output: &str) -> Vec<String> {
        let parts =
            || self.names(output).into_iter().map(|name| format!("{output}{name}")).collect();
        let files: Vec<String> =
            if output.ends_with('/') { parts() } else { vec![output.to_owned()] };
        let mut rows: Vec<_> = files
            .iter()
            .flat_map(|file| Vec::from_iter(self.read(file).lines().skip(1).map(str::to_owned)))
            .collect();
        rows.sort();
        rows
    }

    pub fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ebbtide"));
        command.current_dir(self.0.path()).env("TMPDIR", self.0.path()).stdin(Stdio::null());
        command.args(arguments.split_whitespace());
        command
    }

    pub fn ebbtide(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// Runs `job.sql`.
    pub fn run(&self, flags: &str) -> Outcome {
        self.ebbtide(&format!("run job.sql {flags}"))
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn fails(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in {:?}", self.stderr);
        self
    }
}
