//! Standard input, named pipes and followed files. Tests wait for what must appear, and time nothing.
#![cfg(unix)]

use std::fs::{self, File};
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::support::{COUNTS, EVENTS, Outcome, Scratch, at, gzip, json_lines, log, sorted_lines};

const ALL: &str = "SELECT * FROM events";
const HEADER: &str = "t,k,v\n";

fn rows(seconds: impl IntoIterator<Item = i64>) -> String {
    log(seconds).split_off(HEADER.len())
}

/// A job whose table has the `options`.
fn job(options: &str, query: &str) -> Scratch {
    let scratch = Scratch::new();
    let options = format!("format = 'csv', {options}");
    scratch.write("job.sql", EVENTS.replace("path = 'in'", &options) + query);
    scratch
}

fn append(scratch: &Scratch, name: &str, text: &str) {
    let file = File::options().append(true).create(true).open(scratch.path(name));
    file.unwrap().write_all(text.as_bytes()).unwrap();
}

/// A run that writes its standard output to the file `stdout`. Dropping it kills it.
struct Running<'a> {
    scratch: &'a Scratch,
    child: Child,
}

impl<'a> Running<'a> {
    fn start(scratch: &'a Scratch, flags: &str) -> Self {
        let mut command =
            scratch.command(&format!("run job.sql --workers 2 --batch-interval 10ms {flags}"));
        let file = |name| File::create(scratch.path(name)).unwrap();
        command.stdin(Stdio::piped()).stdout(file("stdout")).stderr(file("stderr"));
        Self { scratch, child: command.spawn().unwrap() }
    }

    fn send(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.child.stdin.as_mut().unwrap().write_all(text.as_ref()).unwrap();
        self
    }

    /// A file's text, or that of a folder's parts under one header.
    fn text(&self, name: &str) -> String {
        if !self.scratch.path(name).is_dir() {
            return fs::read_to_string(self.scratch.path(name)).unwrap_or_default();
        }
        let parts = self.scratch.names(name).into_iter().filter(|part| !part.starts_with('.'));
        let rows = parts.map(|part| self.text(&format!("{name}/{part}")).replace(HEADER, ""));
        HEADER.to_owned() + &rows.collect::<String>()
    }

    #[track_caller]
    fn until(&mut self, name: &str, is_there: impl Fn(&str) -> bool) -> &mut Self {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !is_there(&self.text(name)) {
            let is_running = self.child.try_wait().unwrap().is_none();
            let (text, stderr) = (self.text(name), self.text("stderr"));
            let end = &text[text.len().saturating_sub(500)..];
            assert!(is_running && Instant::now() < deadline, "{name} ends in {end:?}; {stderr}");
            std::thread::sleep(Duration::from_millis(10));
        }
        self
    }

    #[track_caller]
    fn shows(&mut self, name: &str, expected: &str) -> &mut Self {
        self.until(name, |text| sorted_lines(text) == sorted_lines(expected))
    }

    /// Closes its input, and waits for it.
    fn end(&mut self) -> Outcome {
        let status = self.child.wait().unwrap().code();
        Outcome { status, stdout: self.text("stdout"), stderr: self.text("stderr") }
    }

    fn interrupt(&mut self) -> Outcome {
        let _open_input = self.child.stdin.take();
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", self.child.id())])
            .status()
            .unwrap();
        self.end().succeeds()
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn piped_input_gives_what_the_file_gives() {
    let text = log(0..90_000);
    for (query, bytes) in [(ALL, text.trim_end().into()), (COUNTS, gzip(&text))] {
        let scratch = job("path = '-'", query);
        let expected = scratch.write("a.csv", &text).run("--input events=a.csv").succeeds().stdout;
        assert!(Running::start(&scratch, "").send(bytes).end().succeeds().stdout == expected);
    }
    assert_eq!(job("path = '-'", ALL).run("").succeeds().stdout, HEADER);
}

#[test]
fn a_slow_pipe_shows_whole_rows_as_they_come() {
    let scratch = job("path = '-'", ALL);
    let mut run = Running::start(&scratch, "");
    run.send("A title\nt,k");
    std::thread::sleep(Duration::from_millis(200));
    run.send(format!(",v\n{}{},\"two\n", rows(0..2), at(2))).shows("stdout", &log(0..2));
    let whole = format!("{}{},\"two\nlines\",2\n", log(0..2), at(2));
    run.send(format!("lines\",2\n{},k,1", at(3))).shows("stdout", &whole);
    let outcome = run.interrupt().says("standard input:7: this row has no end yet");
    assert_eq!(outcome.stdout, whole);
}

#[test]
fn a_pipe_cut_at_random_places_loses_nothing() {
    let note = |n| format!("{},\"{n},\r\n\"\"é\",{n}\r\n", at(n));
    let text = "t,k,v\r\n".to_owned() + &(0..60).map(note).collect::<String>();
    let scratch = job("path = '-'", ALL);
    let expected = scratch.write("a.csv", &text).run("--input events=a.csv").succeeds().stdout;
    let (mut run, mut rng) = (Running::start(&scratch, ""), StdRng::seed_from_u64(7));
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        run.send(rest.split_off(..rng.random_range(1..50).min(rest.len())).unwrap());
        std::thread::sleep(Duration::from_millis(8));
    }
    assert_eq!(run.end().succeeds().stdout, expected);
}

#[test]
fn a_pipe_may_have_inferred_columns_and_rows_that_span_lines() {
    let scratch = Scratch::new();
    let sql = "CREATE TABLE events WITH (path = '-', format = 'json'); SELECT * FROM events";
    let mut run = Running::start(scratch.write("job.sql", sql), "");
    run.send("{\n \"v\": 1\n}\n{\n \"v\": 2\n").shows("stdout", "v\n1\n");
    assert_eq!(run.send("}\n").end().succeeds().stdout, "v\n1\n2\n");
}

#[test]
fn a_named_pipe_closes_windows_and_ctrl_c_closes_no_more() {
    let scratch = job("path = 'pipe'", COUNTS);
    assert!(Command::new("mkfifo").arg(scratch.path("pipe")).status().unwrap().success());
    let mut pipe = File::options().read(true).write(true).open(scratch.path("pipe")).unwrap();
    let mut run = Running::start(&scratch, "");
    pipe.write_all(log([0, 1, 700]).as_bytes()).unwrap();
    let first = format!("start,n\n{},2\n", at(0));
    assert_eq!(run.shows("stdout", &first).interrupt().says("open windows").stdout, first);
}

#[test]
fn a_quiet_stream_closes_its_window_after_idle_after() {
    let query = "SELECT count(*) AS n FROM events GROUP BY window(t, '1 second')";
    let scratch = job("path = '-', idle_after = '100 milliseconds'", query);
    Running::start(&scratch, "--watermark 0s").send(log([0, 0])).shows("stdout", "n\n2\n");
}

#[test]
fn processing_time_goes_on_while_the_input_is_quiet() {
    let scratch = Scratch::new();
    scratch.write(
        "job.sql",
        "CREATE TABLE events (k STRING, t AS current_timestamp(),
           WATERMARK FOR t AS t - INTERVAL '0 seconds') WITH (path = '-', format = 'csv');
         SELECT k FROM events GROUP BY window(t, '200 milliseconds'), k",
    );
    Running::start(&scratch, "").send("k\nfirst\n").shows("stdout", "k\nfirst\n");
}

#[test]
fn complete_mode_emits_each_batch_and_a_quiet_job_has_no_batches() {
    let scratch = job("path = '-'", "SELECT count(*) AS n FROM events");
    let mut run = Running::start(&scratch, "--mode complete --progress progress");
    run.send(log(0..2)).shows("stdout", "n,_batch\n2,0\n");
    std::thread::sleep(Duration::from_millis(1200));
    run.send(rows(2..3)).shows("stdout", "n,_batch\n2,0\n3,1\n");
    run.until("progress", |text| text.ends_with('\n') && json_lines(text).len() == 2);
}

#[test]
fn complete_mode_keeps_only_the_latest_table_in_a_file() {
    let scratch = job("path = '-'", "SELECT count(*) AS n FROM events");
    let mut run = Running::start(&scratch, "--mode complete --output out.csv");
    run.send(log(0..2)).shows("out.csv", "n\n2\n");
    run.send(rows(2..3)).shows("out.csv", "n\n3\n");
    drop(run.child.stdin.take());
    assert!(run.child.wait().unwrap().success());
    assert_eq!(scratch.read("out.csv"), "n\n3\n");
}

#[test]
fn following_finds_new_files_and_appended_rows() {
    for output in ["out.csv", "out/"] {
        let scratch = job("path = 'in'", ALL);
        fs::create_dir(scratch.path("in")).unwrap();
        let mut run = Running::start(&scratch, &format!("--follow --output {output}"));
        let half = rows(3..4);
        let (front, back) = half.split_at(half.len() - 2);
        scratch.write("in/a.csv", log(0..3) + front).write("in/b.csv", "");
        run.shows(output, &log(0..3));
        append(&scratch, "in/a.csv", back);
        append(&scratch, "in/b.csv", &log(4..6));
        let archive = gzip(log(6..900));
        scratch.write("in/deep/c.csv.gz", &archive[..archive.len() / 2]);
        run.shows(output, &log(0..6));
        scratch.write("in/deep/c.csv.gz", archive);
        run.shows(output, &log(0..900)).interrupt().says("900 rows read");
    }
}

#[test]
fn rotation_loses_and_repeats_nothing() {
    for path in ["in", "in/app.log"] {
        let scratch = job(&format!("path = '{path}'"), ALL);
        let [app, first, second] =
            ["", ".1", ".2"].map(|end| scratch.path(&format!("in/app.log{end}")));
        scratch.write("in/app.log", log(0..50));
        let mut run = Running::start(&scratch, "--follow");
        run.shows("stdout", &log(0..50));

        // Renamed, with a writer that is slow to notice.
        append(&scratch, "in/app.log", &rows(50..60));
        fs::rename(&app, &first).unwrap();
        scratch.write("in/app.log", log(60..100));
        run.shows("stdout", &log(0..100));
        append(&scratch, "in/app.log.1", &rows(100..110));
        run.shows("stdout", &log(0..110));

        // Copied, written to, and only then emptied.
        fs::rename(&first, &second).unwrap();
        fs::copy(&app, &first).unwrap();
        append(&scratch, "in/app.log", &rows(110..120));
        run.shows("stdout", &log(0..120));
        scratch.write("in/app.log", log(120..130));
        run.shows("stdout", &log(0..130));

        // Compressed, and only then deleted.
        scratch.write("in/app.log.2.gz", gzip(scratch.read("in/app.log.2")));
        append(&scratch, "in/app.log", &rows(130..140));
        run.shows("stdout", &log(0..140));
        fs::remove_file(&second).unwrap();
        append(&scratch, "in/app.log", &rows(140..150));
        run.shows("stdout", &log(0..150)).interrupt().says("150 rows read");
    }
}

#[test]
fn a_log_may_be_rotated_while_it_is_read() {
    let scratch = job("path = 'app.log'", ALL);
    scratch.write("app.log", log(0..300_000));
    let mut run = Running::start(&scratch, "--follow --batch-rows 2000");
    run.until("stdout", |text| !text.is_empty());
    fs::rename(scratch.path("app.log"), scratch.path("app.log.1")).unwrap();
    scratch.write("app.log", log(300_000..300_010));
    let expected = log(0..300_010);
    assert!(
        run.until("stdout", |text| text.len() >= expected.len()).interrupt().stdout == expected
    );
}

#[test]
fn following_with_a_checkpoint_is_exactly_once_through_kills() {
    for output in ["out.csv", "out/"] {
        let scratch = job("path = 'app.log'", ALL);
        let flags =
            format!("--follow --checkpoint state --checkpoint-every 30ms --output {output}");
        let (text, mut rng) = (log(0..400), StdRng::seed_from_u64(8));
        let mut rest = &text[..];
        scratch.write("app.log", "");
        while !rest.is_empty() {
            let _killed = Running::start(&scratch, &flags);
            for _ in 0..8 {
                let (front, back) = rest.split_at(rng.random_range(1..500).min(rest.len()));
                append(&scratch, "app.log", front);
                std::thread::sleep(Duration::from_millis(rng.random_range(0..40)));
                rest = back;
            }
        }
        let mut run = Running::start(&scratch, &flags);
        append(&scratch, "app.log", &rows(400..401));
        run.shows(output, &log(0..401)).interrupt();
        assert_eq!(run.text(output), log(0..401));
    }
}

#[test]
fn a_last_line_that_waited_is_read_by_a_run_that_does_not_follow() {
    let scratch = job("path = 'a.csv'", ALL);
    scratch.write("a.csv", log(0..3).trim_end());
    let flags = "--checkpoint state --output out.csv";
    let mut run = Running::start(&scratch, &format!("{flags} --follow"));
    run.shows("out.csv", &log(0..2)).interrupt().says("a.csv:4: this row has no end yet");
    scratch.run(flags).succeeds();
    assert_eq!(scratch.read("out.csv"), log(0..3));
}

#[test]
fn what_cannot_be_right_on_live_input_is_refused() {
    let scratch = job("path = '-'", ALL);
    scratch.run("--checkpoint state").fails(2).says("--follow");
    scratch.run("--watermark exact").fails(2).says("standard input");
    scratch.run("--output out.parquet").fails(2).says("name a folder");
    scratch.write("in/a.csv", log(0..3));
    scratch.run("--input events=in --follow --watermark exact").fails(2).says("give a delay");
    let mut run = Running::start(&scratch, "--input events=in --follow --output in/out.csv");
    run.end().fails(2).says("its own output");
}
