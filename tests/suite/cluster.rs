//! Several processes on loopback.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use crate::kinds::{KINDS, NAMES, TABLES, messy_log};
use crate::support::{
    COUNTS, Outcome, Scratch, at, gzip, json_lines, log, sorted_lines, wait_until,
};

struct Processes<'a> {
    scratch: &'a Scratch,
    addresses: Vec<String>,
    children: Vec<Child>,
}

impl<'a> Processes<'a> {
    /// Finds free ports, and starts nothing yet.
    fn new(scratch: &'a Scratch, count: usize) -> Self {
        let listeners: Vec<_> =
            (0..count).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
        let addresses =
            listeners.iter().map(|listener| listener.local_addr().unwrap().to_string()).collect();
        Self { scratch, addresses, children: Vec::new() }
    }

    fn start(scratch: &'a Scratch, count: usize, flags: &str) -> Self {
        let mut processes = Self::new(scratch, count);
        (0..count).for_each(|process| processes.spawn(process, flags));
        processes
    }

    fn command(&self, process: usize, flags: &str) -> Command {
        let mut command = self.scratch.command(&format!(
            "run job.sql --cluster {} --process {process} {flags}",
            self.addresses.join(",")
        ));
        command
            .env("EBBTIDE_CLUSTER_SECRET", "a secret for tests")
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        command
    }

    fn spawn(&mut self, process: usize, flags: &str) {
        self.children.push(self.command(process, flags).spawn().unwrap());
    }

    fn outcomes(&mut self, count: usize) -> Vec<Outcome> {
        self.children.drain(..count).map(|child| child.wait_with_output().unwrap().into()).collect()
    }

    fn succeed(mut self) {
        self.outcomes(self.addresses.len())
            .into_iter()
            .for_each(|outcome| drop(outcome.succeeds()));
    }
}

impl Drop for Processes<'_> {
    fn drop(&mut self) {
        for child in &mut self.children {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    }
}

fn job(kind: &str, rows: i64) -> (Scratch, String) {
    let (scratch, (_, mode, query)) =
        (Scratch::new(), KINDS.iter().find(|(name, ..)| *name == kind).unwrap());
    scratch.write("job.sql", format!("{TABLES}{query}")).write("names.csv", NAMES);
    for file in 0..3 {
        scratch.write(&format!("in/{file}.csv"), messy_log(file, file as i64 * 100, rows));
    }
    let flags = format!("--mode {mode} --batch-rows {}", rows / 20);
    scratch.run(&format!("{flags} --output alone/")).succeeds();
    (scratch, format!("{flags} --output out/"))
}

fn assert_same_as_alone(scratch: &Scratch) {
    assert_eq!(scratch.rows("out/"), scratch.rows("alone/"));
    let names = scratch.names("").into_iter().filter(|name| name.starts_with("out.rejects"));
    let rejects: String = names.map(|name| scratch.read(&name)).collect();
    assert_eq!(sorted_lines(&rejects), sorted_lines(&scratch.read("alone.rejects.jsonl")));
}

#[test]
fn three_processes_give_the_rows_of_one() {
    for (kind, ..) in KINDS {
        let (scratch, flags) = job(kind, if kind == "window" { 9000 } else { 400 });
        Processes::start(&scratch, 3, &format!("{flags} --workers {}", 1 + kind.len() % 2))
            .succeed();
        assert_same_as_alone(&scratch);
    }
}

/// Processes tell each other only some of a block's times, unless batches are cut by rows.
#[test]
fn processes_move_a_clock_as_one_does_across_the_ends_of_blocks() {
    // Each line has 32 bytes.
    const BLOCK: i64 = 4096;
    let gaps = [3 * BLOCK, 7 * BLOCK - 3, 19 * BLOCK - 5];
    let strays = [5 * BLOCK - 1, 9 * BLOCK, 20 * BLOCK - 1];
    let second = |row: i64| {
        let skipped = 7200 * gaps.iter().filter(|&&gap| gap <= row).count() as i64;
        1_000_000 + row / 10 + skipped + if strays.contains(&row) { 500_000 } else { 0 }
    };
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.csv", log((0..23 * BLOCK).map(second)));
    scratch.run("--keep-open --output alone/").succeeds();
    let outcomes =
        Processes::start(&scratch, 2, "--keep-open --output out/ --progress p").outcomes(2);

    let said = String::from_iter(outcomes.into_iter().map(|outcome| outcome.succeeds().stderr));
    assert_eq!(said.matches("far ahead").count(), strays.len(), "{said}");
    assert!(strays.iter().all(|row| said.contains(&format!("a.csv:{}:", row + 2))), "{said}");
    let watermark = at(second(23 * BLOCK - 1) - 60).to_string();
    let lines = json_lines(&scratch.read("p"));
    assert_eq!(Vec::from_iter(lines.iter().map(|line| &line["watermark"])), [&watermark; 2]);
    assert_eq!(scratch.rows("out/"), scratch.rows("alone/"));
}

#[test]
fn processes_share_out_archives() {
    let (scratch, flags) = job("window", 9000);
    for name in ["in/0.csv", "in/2.csv"] {
        scratch.write(name, gzip(scratch.read(name)));
    }
    Processes::start(&scratch, 2, &format!("{flags} --workers 2")).succeed();
    assert_same_as_alone(&scratch);
}

#[test]
fn processes_read_a_half_written_line_again_and_share_a_progress_file() {
    let (scratch, whole) = (Scratch::with_query("SELECT * FROM events"), log(0..9000));
    for end in [whole.len() - 2, whole.len()] {
        scratch.write("in/a.csv", &whole[..end]);
        Processes::start(&scratch, 2, "--workers 1 --checkpoint state --output out/ --progress p")
            .succeed();
    }
    assert_eq!(scratch.rows("out/"), Vec::from_iter(whole.lines().skip(1)));
    let lines = json_lines(&scratch.read("p"));
    assert_eq!(lines.iter().map(|line| line["input_rows"].as_u64().unwrap()).sum::<u64>(), 9001);
}

#[test]
fn a_job_that_loses_a_process_resumes_on_two() {
    let (scratch, flags) = job("window", 9000);
    let flags = format!("{flags} --checkpoint state --checkpoint-every 0s");
    let mut processes = Processes::start(&scratch, 3, &format!("{flags} --workers 1"));
    wait_until(|| {
        scratch.path("out").exists()
            && scratch.names("out").iter().filter(|name| name.starts_with("part")).count() > 9
    });
    processes.children[2].kill().unwrap();
    processes.outcomes(2).into_iter().for_each(|outcome| drop(outcome.fails(1).says("process 2")));

    Processes::start(&scratch, 2, &format!("{flags} --workers 2")).succeed();
    assert_same_as_alone(&scratch);
}

#[test]
#[cfg(unix)]
fn a_process_that_goes_silent_is_given_up() {
    let (scratch, flags) = job("deduplicate", 9000);
    let mut processes = Processes::start(
        &scratch,
        2,
        &format!("{flags} --workers 1 --checkpoint state --checkpoint-every 0s"),
    );
    wait_until(|| scratch.path("out").exists() && !scratch.names("out").is_empty());
    assert!(
        Command::new("kill")
            .args(["-STOP", &processes.children[1].id().to_string()])
            .status()
            .unwrap()
            .success()
    );
    processes.outcomes(1).remove(0).fails(1).says("lost process 1").says("silent");
}

#[test]
fn strangers_are_turned_away_and_the_job_goes_on() {
    let (scratch, flags) = job("deduplicate", 400);
    let mut processes = Processes::new(&scratch, 2);
    processes.spawn(0, &flags);
    let mut silent = None;
    wait_until(|| {
        silent = TcpStream::connect(&processes.addresses[0]).ok();
        silent.is_some()
    });
    TcpStream::connect(&processes.addresses[0])
        .unwrap()
        .write_all(b"\0\x30GET / HTTP/1.1 and enough more for a whole frame\r\n")
        .unwrap();
    Outcome::of(processes.command(1, &flags).env("EBBTIDE_CLUSTER_SECRET", "another"))
        .fails(1)
        .says("secret differs");
    Outcome::of(processes.command(1, &flags).env_remove("EBBTIDE_CLUSTER_SECRET"))
        .fails(2)
        .says("EBBTIDE_CLUSTER_SECRET");
    processes.spawn(1, &flags);
    processes.succeed();
    assert_same_as_alone(&scratch);
}

#[test]
fn processes_that_disagree_or_fail_stop_each_other() {
    let (scratch, flags) = job("deduplicate", 400);
    for (first, second, message) in [
        ("--workers 1", "--workers 2", "the same --workers"),
        ("", "--watermark 1h", "another job"),
        ("", "--input events=in/1.csv", "input files differ"),
    ] {
        let mut processes = Processes::new(&scratch, 2);
        processes.spawn(0, &format!("{flags} {first}"));
        processes.spawn(1, &format!("{flags} {second}"));
        for outcome in processes.outcomes(2) {
            assert_ne!(outcome.says(message).status, Some(0));
        }
    }
    Processes::start(&scratch, 2, "--output one.csv")
        .outcomes(2)
        .into_iter()
        .for_each(|outcome| drop(outcome.says("name a folder")));

    scratch.write("job.sql", scratch.read("job.sql").replace(", on_error = 'skip'", ""));
    Processes::start(&scratch, 3, &flags)
        .outcomes(3)
        .into_iter()
        .for_each(|outcome| drop(outcome.fails(1).says("cannot read \"never\"")));
    assert_eq!(scratch.names("out"), Vec::<String>::new());
}
