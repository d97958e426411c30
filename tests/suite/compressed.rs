//! gzip and zstd give what the plain files give.

use std::fs;

use crate::support::{COUNTS, Scratch, at, gzip, log};

fn zstd(text: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(text.as_ref(), 1).unwrap()
}

#[test]
fn archives_give_the_same_rows_in_the_same_batches() {
    let note = |n: i64| format!("{},\"{n}\n{},not a row,1\",{n}\n", at(n), at(0));
    let texts = [
        log(0..12_000),
        "t,k,v\n".to_owned() + &(0..8000).map(note).collect::<String>(),
        log(500..510),
    ];
    let [plain, packed] = [(); 2].map(|()| Scratch::with_query("SELECT * FROM events"));
    for (number, text) in texts.iter().enumerate() {
        plain.write(&format!("in/{number}.csv"), text);
    }
    let (front, back) = texts[0].split_at(200_001);
    packed.write("in/0.csv.gz", [gzip(front), gzip(back)].concat());
    packed.write("in/1.csv.zst", zstd(&texts[1])).write("in/2.csv.gz", gzip(&texts[2]));
    for flags in ["", "--batch-rows 999", "--batch-rows 5000 --watermark exact"] {
        let flags = format!("{flags} --batch-column b");
        let expected = plain.run(&flags).succeeds().stdout;
        assert!(
            packed.run(&format!("{flags} --workers 4")).succeeds().stdout == expected,
            "{flags}"
        );
    }
}

#[test]
fn compressed_json_lines_are_read() {
    let mut json = "{\"t\":null,\"v\":1}\n".repeat(9000);
    json += "{\"k\":\"only here\"}";
    let scratch = Scratch::with_query("SELECT k FROM events WHERE v IS NULL");
    scratch.write("in/a.jsonl.gz", gzip(json));
    assert_eq!(scratch.run("").succeeds().stdout, "k\nonly here\n");
}

#[test]
fn a_cut_or_damaged_archive_is_an_error() {
    for (name, whole) in [("a.csv.gz", gzip(log(0..9000))), ("a.csv.zst", zstd(log(0..9000)))] {
        for length in [0, 1, 20, whole.len() / 2, whole.len() - 1] {
            let scratch = Scratch::with_query(COUNTS);
            scratch.write(&format!("in/{name}"), &whole[..length]);
            scratch.run("--workers 3").fails(1).says(&format!("{name}: the archive is cut short"));
        }
    }
    let mut damaged = gzip(log(0..9));
    let checksum = damaged.len() - 6;
    damaged[checksum] ^= 1;
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.csv.gz", damaged).run("").fails(1).says("a.csv.gz: the archive is damaged");
}

#[cfg(unix)]
#[test]
fn many_overlapping_archives_keep_few_files_open() {
    let scratch = Scratch::with_query("SELECT count(*) AS n FROM events");
    let rows = (0..70).map(|n| format!("{},{},1\n", at(n), "x".repeat(10_000)));
    let archive = zstd("t,k,v\n".to_owned() + &rows.collect::<String>());
    for number in 0..120 {
        scratch.write(&format!("in/{number}.csv.zst"), &archive);
    }
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", "ulimit -n 100; exec \"$0\" run job.sql --workers 2"]);
    limited.arg(env!("CARGO_BIN_EXE_ebbtide")).current_dir(scratch.path(""));
    let outcome = crate::support::Outcome::of(limited.env("TMPDIR", scratch.path("")));
    assert_eq!(outcome.succeeds().stdout, "n\n8400\n");
    assert_eq!(scratch.names(""), ["in", "job.sql"]);
}

#[test]
fn a_checkpoint_resumes_inside_an_archive() {
    let scratch = Scratch::with_query("SELECT * FROM events WHERE 1 / (v - 9000) IS NOT NULL");
    scratch.write("in/a.csv.gz", gzip(log(0..12_000)));
    let flags = "--checkpoint state --checkpoint-every 0s --batch-rows 1700 --output out.csv";
    scratch.run(flags).fails(1).says("a.csv.gz:9002");
    scratch.write("job.sql", scratch.read("job.sql").split(" WHERE").next().unwrap());
    scratch.run(flags).succeeds().says("3500 rows read");
    assert!(scratch.read("out.csv") == log(0..12_000));
}

#[test]
fn a_log_that_is_rotated_and_compressed_is_not_read_twice() {
    for input in ["in", "in/app.csv"] {
        let scratch = Scratch::with_query("SELECT * FROM events");
        let flags = format!("--input events={input} --checkpoint state --output out.csv");
        scratch.write("in/app.csv", log(0..5000)).run(&flags).succeeds();
        fs::remove_file(scratch.path("in/app.csv")).unwrap();
        scratch.write("in/app.1.csv.gz", gzip(log(0..5100))).write("in/app.csv", log(5100..5200));
        scratch.run(&flags).succeeds().says("200 rows read");
        fs::rename(scratch.path("in/app.1.csv.gz"), scratch.path("in/app.2.csv.gz")).unwrap();
        scratch.run(&flags).succeeds().says("0 rows read");
        assert!(scratch.read("out.csv") == log(0..5200), "{input}");
    }
}
