//! Runs the examples in the README and in `docs/`. The Rust ones are doctests of the crate.
//!
//! A `sql` block is a whole job, and one that starts with `-- NAME.sql` is saved under that name.
//! Each `ebbtide` line of a `sh` block goes to a shell. A `text` block shows output of the example
//! before it, where `…` stands for the rest of a line.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::{COUNTS, EVENTS, Outcome, Scratch, gzip, log, repository};

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
    let read = |path: PathBuf| (path.clone(), fs::read_to_string(path).unwrap());
    paths.chain([repository("README.md")]).map(read).collect()
}

/// The language and the text of each fenced block.
fn blocks(page: &str) -> Vec<(&str, &str)> {
    page.split("\n```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()).collect()
}

/// The shipped jobs and data, and the files that the manual supposes its reader to have.
fn readers_folder() -> Scratch {
    let scratch = Scratch::new();
    for folder in ["dataflows", "datasets"] {
        for entry in walkdir::WalkDir::new(repository(folder)).into_iter().map(Result::unwrap) {
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(repository("")).unwrap().to_str().unwrap();
                scratch.write(name, fs::read(entry.path()).unwrap());
            }
        }
    }
    scratch.write("job.sql", EVENTS.replace("'in'", "'in', format = 'csv'") + COUNTS);
    scratch.write("in/a.csv", log(0..100)).write("app.log", log(0..100));
    scratch.write("logs/a.csv.gz", gzip(log(0..100)));
    scratch
}

/// A form of a line of shell that ends soon, if it calls ebbtide.
fn quick_command(line: &str) -> Option<String> {
    let line = line.split(" # ").next()?.replace("cargo run --release -- ", "ebbtide ");
    let line = line.replace("tail -F ", "cat ").replace("--rows 1000000 ", "--rows 2000 ");
    // These never end, or need other machines, so only their flags are checked.
    let suffix =
        if line.contains("--follow") || line.contains("--cluster") { " --help" } else { "" };
    (line.starts_with("ebbtide ") || line.contains("| ebbtide ")).then(|| line + suffix)
}

fn shell(scratch: &Scratch, line: &str) -> Command {
    let programs = Path::new(env!("CARGO_BIN_EXE_ebbtide")).parent().unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", line]).current_dir(scratch.path("")).stdin(Stdio::null());
    command.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
    command.env("TMPDIR", scratch.path(""));
    command
}

fn job(scratch: &Scratch, sql: &str) -> Command {
    if let Some((name, _)) = sql.strip_prefix("-- ").and_then(|rest| rest.split_once(".sql\n")) {
        scratch.write(&format!("{name}.sql"), sql);
    }
    // A job that quotes a shipped one has paths that start from there.
    let file = if sql.contains("'../") { "dataflows/example.sql" } else { "example.sql" };
    scratch.write(file, sql).command(&format!("run {file} --format table"))
}

/// Order is not compared, as that of the keys within a window is not fixed.
fn assert_shows(outcome: &Outcome, shown: &str) {
    let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    let printed = Vec::from_iter(outcome.stdout.lines().chain(outcome.stderr.lines()).map(words));
    for line in shown.lines().map(words) {
        let is_there = match line.strip_suffix('…') {
            Some(start) => printed.iter().any(|it| it.starts_with(start)),
            None => printed.contains(&line),
        };
        assert!(is_there, "{line:?} is not in {printed:#?}");
    }
}

#[test]
fn the_examples_run_and_print_what_is_shown() {
    let (mut examples, mut outputs) = (0, 0);
    for (path, page) in pages() {
        let (scratch, blocks) = (readers_folder(), blocks(&page));
        for (index, &(language, text)) in blocks.iter().enumerate() {
            let shown = blocks.get(index + 1).filter(|(language, _)| *language == "text");
            // The manual shows what a terminal gets.
            let format = if shown.is_some() { " --format table" } else { "" };
            let commands = match language {
                "sql" => vec![job(&scratch, text)],
                "sh" | "" => (text.lines().filter_map(quick_command))
                    .map(|line| shell(&scratch, &(line + format)))
                    .collect(),
                _ => continue,
            };
            let mut last = None;
            for mut command in commands {
                let outcome = Outcome::of(&mut command);
                assert_eq!(outcome.status, Some(0), "{path:?}: {command:?}: {}", outcome.stderr);
                (last, examples) = (Some(outcome), examples + 1);
            }
            if let Some((outcome, (_, shown))) = last.zip(shown) {
                assert_shows(&outcome, shown);
                outputs += 1;
            }
        }
    }
    assert!(examples >= 40 && outputs >= 3, "{examples} examples and {outputs} outputs were found");
}

#[test]
fn every_rust_example_is_a_doctest() {
    let root = fs::read_to_string(repository("src/lib.rs")).unwrap();
    for (path, page) in pages() {
        let name = path.strip_prefix(repository("")).unwrap().display();
        let has_rust = blocks(&page).iter().any(|(language, _)| *language == "rust");
        assert_eq!(has_rust, root.contains(&format!("include_str!(\"../{name}\")")), "{name}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = |c: &char| c.is_alphanumeric() || matches!(c, ' ' | '-' | '_');
        let title = heading.trim_start_matches(['#', ' ']).to_lowercase();
        String::from_iter(title.chars().filter(kept)).replace(' ', "-")
    };
    for (path, page) in pages() {
        let links = page.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{path:?}: {link}");
            if !heading.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(headings.any(|line| anchor(line) == heading), "{path:?}: {link}");
            }
        }
    }
}
