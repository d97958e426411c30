//! `run --report`, and the figures by operator and by file behind it.

use serde_json::json;

use crate::support::{COUNTS, EVENTS, Scratch, at, json_lines, log};

#[test]
fn the_report_is_one_small_page_however_many_batches_there_are() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.csv", log(0..5000));
    scratch.run("--batch-rows 1 --workers 1 --report r.html").succeeds();
    let page = scratch.read("r.html");
    for text in ["Throughput", "watermark", "State by operator", "Late rows", "Batch time", "5,001"]
    {
        assert!(page.contains(text), "{text}");
    }
    assert!(page.contains("each point covers 16 batches") && page.len() < 100_000);
    assert_eq!((page.matches("<svg").count(), page.matches("</svg>").count()), (6, 6));
    assert!(!page.contains("src=") && !page.contains("<link") && !page.contains("NaN"));
}

#[test]
fn a_run_with_no_rows_and_no_watermark_has_a_report_too() {
    let scratch = Scratch::new();
    scratch.write("job.sql", "CREATE TABLE e (k STRING) WITH (path = 'a.csv'); SELECT * FROM e");
    scratch.write("a.csv", "k\n").run("--report r.html").succeeds();
    assert!(scratch.read("r.html").contains("This run had none."));
}

#[test]
fn text_from_the_job_stays_text() {
    let scratch = Scratch::new();
    let query = "SELECT count(*) AS `<script>`, max(v) AS `</svg>` FROM events \
                 WHERE k <> '</style><img>' GROUP BY window(t, '1 minute')";
    scratch.write("<script>.sql", format!("{EVENTS}{query}")).write("in/<img>.csv", log(0..200));
    scratch.ebbtide("run <script>.sql --batch-rows 50 --report r.html").succeeds();
    let page = scratch.read("r.html");
    assert!(!page.contains("<script") && !page.contains("<img"));
    assert_eq!(page.matches("</svg>").count(), 6);
    let graph = page.split("<defs>").nth(1).unwrap().split("</svg>").next().unwrap();
    assert!(graph.contains("&lt;script&gt;") && graph.contains("&lt;/svg&gt;"));
}

#[test]
fn the_report_destroys_nothing() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.csv", log(0..5)).write("r.html", "mine").write("parts/.keep", "");
    for (flags, message) in [
        ("--report r.html", "--overwrite"),
        ("--overwrite --report in/a.csv", "would overwrite the input"),
        ("--overwrite --report job.sql", "would overwrite the input"),
        ("--overwrite --report out.csv --output ./out.csv", "two outputs"),
        ("--overwrite --report out.csv.rejects.jsonl --output out.csv", "two outputs"),
        ("--overwrite --report p --progress p", "two outputs"),
        ("--overwrite --report parts/part-000000.csv --output parts/", "inside the output"),
        ("--report nowhere/r.html", "existing folder"),
    ] {
        assert_eq!(scratch.run(flags).fails(2).says(message).stdout, "");
    }
    scratch.write("in/b.csv", "t,k,v\nsoon,a,1\n").run("--report r.html --overwrite").fails(1);
    assert_eq!((scratch.read("r.html"), scratch.read("in/a.csv")), ("mine".into(), log(0..5)));
    scratch.run("--input events=in/a.csv --report r.html --overwrite").succeeds();
    assert!(scratch.read("r.html").starts_with("<!DOCTYPE html>"));
}

#[test]
fn progress_names_the_slowest_file_and_times_each_operator() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.csv", log(1000..1100)).write("in/b.csv", log(0..100));
    let progress = |flags: &str| {
        scratch.run(&format!("{flags} --progress p --overwrite")).succeeds();
        json_lines(&scratch.read("p"))
    };
    let holders = |flags| {
        json!(Vec::from_iter(progress(flags).iter().map(|line| line["held_back_by"].clone())))
    };
    assert_eq!(holders("--batch-rows 70"), json!(["in/b.csv", "in/a.csv", null, null]));
    assert_eq!(holders("--batch-rows 70 --keep-open"), json!(["in/b.csv", "in/a.csv", "in/a.csv"]));

    let first = &progress("--batch-rows 70 --workers 1")[0];
    assert_eq!(first["event_time"], json!(at(69)));
    assert!(first["state"]["window"]["rows"].as_u64() > Some(0));
    let times = &first["operator_ms"];
    assert!(times["read"].as_f64() > Some(0.0) && times["window"].as_f64() > Some(0.0), "{times}");
    assert!(times["write"].is_number() && first.get("latency_ms").is_none());
}
