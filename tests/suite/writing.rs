//! Output formats, modes and destinations.

use std::io::Read;
use std::process::Stdio;

use crate::support::{COUNTS, Scratch, log};

#[test]
fn text_stays_text_in_every_format() {
    let scratch = Scratch::with_query("SELECT k AS `a \"b\"`, v, v / 2 AS half FROM events");
    scratch.write(
        "in/a.csv",
        "t,k,v\n,\"x,\"\"y\"\"\n\x1b[2J\",1\n,東京,-100\n,,\"\"\n2024-03-01,,\n",
    );
    assert_eq!(
        scratch.run("").stdout,
        "\"a \"\"b\"\"\",v,half\n\"x,\"\"y\"\"\n\x1b[2J\",1,0.5\n東京,-100,-50.0\n,,\n"
    );
    let json = scratch.run("--format json").stdout;
    assert_eq!(json.lines().next(), Some(r#"{"a \"b\"":"x,\"y\"\n\u001b[2J","v":1,"half":0.5}"#));
    let table = [
        r#"a "b"                v   half"#,
        r#"----------------  ----  -----"#,
        r#"x,"y"\n\u{1b}[2J     1    0.5"#,
        r#"東京              -100  -50.0"#,
        r#"NULL              NULL   NULL"#,
    ];
    assert_eq!(scratch.run("--format table").stdout.lines().collect::<Vec<_>>(), table);
}

#[test]
fn no_mode_invites_double_counting() {
    let scratch = Scratch::with_query("SELECT count(*) AS n FROM events");
    scratch.write("in/a.csv", log(0..3));
    let output = |flags: &str| scratch.run(&format!("--batch-rows 2 {flags}")).succeeds().stdout;
    assert_eq!(output("--mode update"), "n,_batch\n2,0\n3,1\n");
    assert_eq!(output("--mode changelog"), "n,_batch,_diff\n2,0,1\n2,1,-1\n3,1,1\n");
    assert_eq!(output("--mode complete"), "n\n3\n");
    assert_eq!(output("--mode complete --keep-open"), "n\n3\n");
    assert_eq!(output("--mode complete --keep-open --batch-column b"), "n,b\n2,0\n3,1\n");
}

#[test]
fn rows_keep_their_input_order_and_windows_come_in_time_order() {
    let scratch = Scratch::with_query("SELECT DISTINCT * FROM events");
    scratch.write("in/a.csv", log((0..60_000).map(|n| n / 2)));
    assert!(scratch.run("--workers 3").stdout == log(0..30_000));

    let scratch =
        Scratch::with_query("SELECT window.start, k FROM events GROUP BY window(t, '1 minute'), k");
    let output = scratch.write("in/a.csv", log(0..30_000)).run("--workers 3").stdout;
    assert!(output.lines().skip(1).map(|line| &line[..20]).is_sorted());
}

#[test]
fn an_existing_output_is_replaced_only_on_request_and_only_by_a_whole_result() {
    let scratch = Scratch::with_query(COUNTS);
    scratch
        .write("in/a.csv", log(0..5))
        .write("out.json", "precious")
        .write("parts/part-000007.csv", "old");
    scratch.write("parts/notes.txt", "mine").write("p.jsonl", "old");
    for flags in ["--output out.json", "--output parts/", "--progress p.jsonl", "--rejects p.jsonl"]
    {
        scratch.run(flags).fails(2).says("--overwrite");
    }
    scratch.write("in/b.csv", "t,k,v\nbad,a,1\n").run("--output out.json --overwrite").fails(1);
    assert_eq!(scratch.read("out.json"), "precious");

    scratch.write("in/b.csv", "").run("--output out.json --overwrite").succeeds();
    assert_eq!(scratch.read("out.json"), "{\"start\":\"2024-03-01T00:00:00Z\",\"n\":5}\n");
    scratch.run("--output parts/ --overwrite").succeeds();
    assert_eq!(scratch.names("parts"), ["notes.txt", "part-000001.csv"]);
}

#[test]
fn an_output_never_overwrites_an_input() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/part-000000.csv", log(0..5));
    std::fs::hard_link(scratch.path("in/part-000000.csv"), scratch.path("link.csv")).unwrap();
    for flags in [
        "--output in/../in/part-000000.csv",
        "--output link.csv",
        "--output in/",
        "--output job.sql",
        "--rejects link.csv",
        "--progress job.sql",
    ] {
        scratch.run(&format!("{flags} --overwrite")).fails(2).says("would overwrite the input");
    }
    scratch.run("--output same.csv --rejects ./same.csv").fails(2).says("two outputs");
    assert_eq!(scratch.read("in/part-000000.csv"), log(0..5));
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let scratch = Scratch::with_query("SELECT * FROM events");
    scratch.write("in/a.csv", log(0..50_000));
    let mut child = scratch
        .command("run job.sql --batch-rows 1000")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    let scratch = Scratch::with_query(COUNTS);
    scratch
        .write("in/a.csv", log(0..5))
        .run("--output /dev/full")
        .fails(1)
        .says("/dev/full: No space left");
}
