//! Input as people save it, and input that is wrong.

use crate::support::{EVENTS, Scratch, at, json_lines, log};

const CLEAN: &str = "t,k,v\n2024-03-01T00:00:00Z,é a,1\n2024-03-01T00:00:01Z,,-2\n";

fn copy_of(name: &str, contents: impl AsRef<[u8]>) -> Scratch {
    let scratch = Scratch::with_query("SELECT * FROM events");
    scratch.write(&format!("in/{name}"), contents);
    scratch
}

#[test]
fn saved_forms_of_csv_give_the_clean_result() {
    let quoted = "\"t\",\"k\",\"v\"\r\n\"2024-03-01 00:00:00\",\"é a\",\"1\"\r\n\"2024-03-01 00:00:01\",\"\",\"-2\"";
    for form in [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,\n"),
        CLEAN.replace(',', "\t"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("Export of 1 March,,\n\n{CLEAN}"),
        CLEAN.replace("t,k,v", " T , K,V "),
        CLEAN.replace(",1", ", 1 ").trim_end().to_owned(),
        CLEAN.replace(",1\n", ",1.0\n").replace("-2", "-2.0"),
        quoted.to_owned(),
    ] {
        assert_eq!(copy_of("a.csv", &form).run("").succeeds().stdout, CLEAN, "{form:?}");
    }
}

#[test]
fn json_lines_give_the_same_rows_as_csv() {
    let json = "\u{feff}{\"V\":1,\"x\":{\"k\":[1]},\"k\":\"\\u00e9 a\",\"t\":\"2024-03-01T00:00:00Z\"}\r\n\n{\"t\":\"2024-03-01 00:00:01\",\"v\":\"-2\"}";
    assert_eq!(copy_of("a.jsonl", json).run("").succeeds().stdout, CLEAN);
    let empty = copy_of("a.json", r#"{"t":null,"k":"","v":null}"#).run("--format json");
    assert_eq!(empty.stdout, "{\"t\":null,\"k\":\"\",\"v\":null}\n");
}

#[test]
fn table_options_read_other_forms() {
    let scratch = copy_of(
        "a.txt",
        "junk\n01/03/2024 01:00:00:é a:1\n".replace(":é a:", "^é a^")
            + "01/03/2024 01:00:01^NA^-2\n",
    );
    let options = "path = 'in/*.txt', format = 'csv', delimiter = '^', header = false, skip_lines = 1, null = 'NA',
                   timestamp_format = 'dd/MM/yyyy HH:mm:ss', time_zone = 'Europe/Paris'";
    scratch.write("job.sql", EVENTS.replace("path = 'in'", options) + "SELECT * FROM events");
    assert_eq!(scratch.run("").succeeds().stdout, CLEAN);
}

#[test]
fn quoted_line_breaks_survive_being_cut_into_blocks() {
    let note = |n: i64| match n {
        1500 => format!("\"{}\"", "\"\"long\"\",1\n".repeat(70_000)),
        _ => format!("\"{n}\n{0},looks like a row,1\n{0},\"\"again\"\",2\"", at(0)),
    };
    let text = "t,k,v\n".to_owned()
        + &(0..12_000).map(|n| format!("{},{},{n}\n", at(n), note(n))).collect::<String>();
    let scratch = copy_of("a.csv", &text);
    for flags in ["--workers 1", "--workers 4", "--workers 3 --watermark exact --batch-rows 999"] {
        assert!(scratch.run(flags).succeeds().stdout == text, "{flags}");
    }
    let line = text.lines().count() + 1;
    scratch
        .write("in/a.csv", text + "oops,a,1\n")
        .run("--workers 4")
        .fails(1)
        .says(&format!("a.csv:{line}: column t"));
}

#[test]
fn a_bad_row_names_its_file_line_column_and_value() {
    let good = log(0..20_000);
    for (row, message) in [
        (&b"2024-03-01,a,1.5\n"[..], "column v: cannot read \"1.5\" as BIGINT"),
        (b"2024-03-01,a,99999999999999999999\n", "column v: cannot read \"99999999999999999999\""),
        (b"2024-02-30,a,1\n", "column t: cannot read \"2024-02-30\" as TIMESTAMP"),
        (b"1709251200,a,1\n", "column t: cannot read \"1709251200\" as TIMESTAMP; say its unit"),
        (b"2024-03-01,a\n", "expected 3 fields but found 2"),
        (b"2024-03-01,a,1,2\n", "expected 3 fields but found 4"),
        (b"2024-03-01,caf\xe9,1\n", "byte 15 of the row (0xe9) is not UTF-8"),
        (b"2024-03-01,\"a,1\n2024-03-01,a,1\n", "a quote is never closed"),
    ] {
        let scratch = copy_of("a.csv", [good.as_bytes(), row, b"worse,a,1\n"].concat());
        scratch
            .run("--workers 3 --output out.csv")
            .fails(1)
            .says(&format!("in/a.csv:20002: {message}"));
        assert_eq!(scratch.names(""), ["in", "job.sql"], "a failed run leaves no half result");
    }
    let json = "{\"t\":null,\"k\":\"a\",\"v\":1}\n";
    copy_of("a.jsonl", format!("{json}{{\"v\":true}}"))
        .run("")
        .fails(1)
        .says("a.jsonl:2: column v: cannot read \"true\"");
    copy_of("a.jsonl", format!("{json}\n{{\"v\":"))
        .run("")
        .fails(1)
        .says("a.jsonl:3: EOF while parsing");
}

#[test]
fn a_stray_quote_costs_only_its_own_line() {
    let stray = format!("{},\"5 inch,1\n", at(1));
    let quoted = format!("{},\"a,b\",1\n", at(2));
    let rows = &log(0..9000)["t,k,v\n".len()..];
    for (after, kept) in [(format!("{rows}{quoted}{rows}"), 18_001), (rows.to_owned(), 9000)] {
        let scratch = copy_of("a.csv", format!("t,k,v\n{stray}{after}"));
        scratch.run("").fails(1).says("a.csv:2: a quote is never closed");
        let skipping = EVENTS.replace("'in'", "'in', on_error = 'skip'") + "SELECT * FROM events";
        let outcome = scratch.write("job.sql", skipping).run("--workers 3 --rejects r.jsonl");
        outcome.succeeds().says(&format!("{kept} written, 0 late, 1 bad"));
        assert_eq!(json_lines(&scratch.read("r.jsonl"))[0]["row"], stray.trim_end());
    }
}

#[test]
fn utf_16_is_known_by_its_mark_and_other_encodings_by_name() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        for text in [CLEAN.to_owned(), log(0..9000)] {
            let marked = format!("\u{feff}{}", text.replace(',', "\t").replace('\n', "\r\n"));
            let bytes: Vec<u8> = marked.encode_utf16().flat_map(to_bytes).collect();
            assert!(copy_of("a.csv", bytes).run("--workers 3").succeeds().stdout == text);
        }
    }
    let scratch = copy_of("a.csv", encoding_rs::WINDOWS_1252.encode(CLEAN).0);
    scratch.run("").fails(1).says("a.csv:2: ").says("encoding = 'windows-1252'");
    let named = EVENTS.replace("'in'", "'in', encoding = 'windows-1252'") + "SELECT * FROM events";
    assert_eq!(scratch.write("job.sql", named).run("").succeeds().stdout, CLEAN);

    #[derive(Clone, Debug, serde::Deserialize, serde::Serialize)]
    struct Named {
        k: Option<String>,
    }
    let copy = |encoding: &str| {
        ebbtide::Job::new().run(|job| {
            let input = ebbtide::Csv::<Named>::open_encoded(scratch.path("in"), encoding)?;
            job.source(input).events().write(job, ebbtide::Output::json(scratch.path("out")));
            Ok(())
        })
    };
    assert!(copy("klingon").unwrap_err().is_refusal());
    copy("latin1").unwrap();
    assert_eq!(json_lines(&scratch.read("out"))[0]["k"], "é a");
}

#[test]
fn a_file_that_does_not_fit_its_table_is_named() {
    copy_of("a.csv", "t,key,v\n")
        .run("")
        .fails(1)
        .says("a.csv: the header \"t,key,v\" lacks the columns [\"k\"]");
    copy_of("a.csv", "t,k,v,K\n").run("").fails(1).says("more than once");
    copy_of("a.csv", "2024-03-01,a,1\n").run("").fails(1).says("header = false");
    copy_of("a.csv", "2024-03-01,a,1\nt,k,v\n").run("").fails(1).says("skip_lines = 1");
    copy_of("a.jsonl", "{\"t\":null,\"v\":1}")
        .run("")
        .fails(1)
        .says("no row has the fields [\"k\"]");
    copy_of("a.log", CLEAN).run("").fails(2).says("format = 'csv'");
    copy_of("a.csv", CLEAN).run("--input events=nowhere/*.csv").fails(2).says("no files");
}

#[test]
fn a_failed_expression_names_its_row() {
    let scratch = Scratch::with_query(
        "SELECT 100 / (v - 7) FROM (SELECT DISTINCT ON (v, t) * FROM events) WHERE v > 2",
    );
    scratch.write("in/a.csv", log(0..20)).run("").fails(1).says("in/a.csv:9: ").says("zero");
    scratch.write(
        "job.sql",
        format!(
            "{EVENTS}SELECT k, sum(v + 9223372036854775000) FROM events WHERE k = 'k1' GROUP BY k"
        ),
    );
    scratch.run("").fails(1).says("overflows BIGINT in the group (\"k1\")");
}

#[test]
fn a_computed_column_can_carry_the_watermark_and_reject_a_row() {
    let scratch = Scratch::new();
    scratch.write("in/web-1.csv", "created\n1709251200000\nsoon\n1709251201000\n").write(
        "job.sql",
        "CREATE TABLE events (created STRING, t AS timestamp_millis(CAST(created AS BIGINT)), host AS _metadata.file_name,
           WATERMARK FOR t AS t - INTERVAL '1 minute') WITH (path = 'in', on_error = 'skip');
         SELECT window.end, host, count(*) AS n FROM events GROUP BY window(t, '1 minute'), host",
    );
    let outcome = scratch.run("--rejects r.jsonl").succeeds().says("1 bad");
    assert_eq!(outcome.stdout, "end,host,n\n2024-03-01T00:01:00Z,web-1.csv,2\n");
    assert_eq!(json_lines(&scratch.read("r.jsonl"))[0]["line"], 3);
}
