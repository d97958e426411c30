//! JSON in its other shapes, folders as columns, inferred columns, and local ways of writing.

use crate::support::{EVENTS, Outcome, Scratch, at, json_lines, log, repository};

/// Copies a table that is declared with `columns` and reads the folder `in`.
pub fn copy_of(columns: &str, options: &str) -> Scratch {
    let scratch = Scratch::new();
    let table = format!("CREATE TABLE x {columns} WITH (path = 'in'{options})");
    scratch.write("job.sql", format!("{table}; SELECT * FROM x"));
    scratch
}

const PLAIN: &str = "(t TIMESTAMP, k STRING, v BIGINT)";

#[test]
fn json_documents_give_the_rows_of_json_lines() {
    let rows = |gap: &str| -> Vec<String> {
        let row = |n| {
            format!(
                r#"{{{gap}"t": "{}",{gap}"k": "k{}", "x": ["]}}\"{{"],{gap}"v": {n}}}"#,
                at(n),
                n % 7
            )
        };
        (0..6000).map(row).collect()
    };
    let (flat, pretty) = (rows(""), rows("\n  "));
    let wrapped = |rows: &[String]| {
        format!(r#"{{"a": {{"rows": 1}}, "Rows": [{}], "z": [2]}}"#, rows.join(","))
    };
    for (options, text) in [
        ("", format!("[{}]", flat.join(","))),
        ("", format!("\u{feff}[\r\n{}\r\n]\r\n", pretty.join(",\r\n"))),
        ("", pretty.join("\n")),
        ("", flat.concat()),
        (", records = 'rows'", wrapped(&pretty)),
        (", records = 'rows'", flat.chunks(70).map(|rows| wrapped(rows) + "\n").collect()),
    ] {
        let scratch = copy_of(PLAIN, options);
        scratch
            .write("in/a.json", &text)
            .write("in/b.json", if options.is_empty() { "[]".into() } else { wrapped(&[]) });
        assert!(scratch.run("--workers 2").succeeds().stdout == log(0..6000), "{}", &text[..99]);
    }
}

#[test]
fn a_broken_document_names_the_line() {
    let good = "[\n{\"v\": 1},\n{\"v\": 2}";
    for (rest, message) in [
        ("", "ends before"),
        (",\n{\"v\":", "a.json:4: the file ends before"),
        (",\n{\"v\": oops}]", "a.json:4: expected value"),
        (",\n7]", "a.json:4: invalid type"),
        (&format!(",\n{{\"x\": {}{}}}]", "[".repeat(9999), "]".repeat(9999)), "limit of 127"),
    ] {
        copy_of("(v INT)", "")
            .write("in/a.json", format!("{good}{rest}"))
            .run("")
            .fails(1)
            .says(message);
        let skipping = copy_of("(v INT)", ", on_error = 'skip'");
        let outcome = skipping.write("in/a.json", format!("{good}{rest}")).run("").succeeds();
        assert_eq!(outcome.says("1 bad").stdout, "v\n1\n2\n");
    }
    let wrapped = r#"{"Records": [{"v": 1}]}"#;
    copy_of("(v INT)", "").write("in/a.json", wrapped).run("").fails(1).says("records = ");
    copy_of("(v INT)", ", records = 'x'")
        .write("in/a.json", wrapped)
        .run("")
        .fails(1)
        .says("no array \"x\"");
}

pub const NESTED: &str =
    "(s STRUCT<n: INT, at: TIMESTAMP, tags: ARRAY<STRING>>, m MAP<INT, ARRAY<DOUBLE>>)";
pub const NESTED_ROWS: &str = r#"{"s":{"n":1,"at":"2024-03-01T00:00:00Z","tags":["é\n",null,""]},"m":{"7":[1.5],"8":null}}
{"s":{"n":null,"at":null,"tags":[]},"m":{}}
{"s":null,"m":null}
"#;

#[test]
fn nested_json_takes_its_declared_types() {
    let scratch = copy_of(NESTED, "");
    scratch.write("in/a.jsonl", NESTED_ROWS.replace("\"n\":1", "\"other\":[],\"N\":\"1\""));
    assert_eq!(scratch.run("--format json").succeeds().stdout, NESTED_ROWS);
    for (from, to, message) in [
        ("\"n\":null", "\"n\":1.5", "a.jsonl:2: column s.n: cannot read \"1.5\" as INT"),
        ("[]", "{}", "a.jsonl:2: column s.tags: cannot read"),
        ("{}", "{\"1\":[2,\"x\"]}", "a.jsonl:2: column m[][]: cannot read \"x\""),
        ("{}", "{\"\":[]}", "a.jsonl:2: column m: a map's key"),
    ] {
        scratch.write("in/a.jsonl", NESTED_ROWS.replace(from, to)).run("").fails(1).says(message);
    }
}

#[test]
fn the_shipped_job_reads_nested_gzipped_logs() {
    let job = repository("dataflows/service_errors.sql");
    let outcome = Outcome::of(Scratch::new().command("run --format json").arg(job)).succeeds();
    let counts = json_lines(&outcome.stdout).into_iter().map(|row| row["errors"].as_u64().unwrap());
    assert_eq!(counts.sum::<u64>(), 33);
}

#[test]
fn folders_give_columns() {
    for (name, text) in [("a.csv", "v\n1\n"), ("a.jsonl", "{\"v\":1}")] {
        let scratch = copy_of("(date DATE, v INT, city STRING)", "");
        scratch.write(&format!("in/date=2024-03-01/City=S%C3%A3o%2F100%/{name}"), text);
        scratch.write(&format!("in/date=__HIVE_DEFAULT_PARTITION__/City=x/{name}"), text);
        let expected = "date,v,city\n2024-03-01,1,São/100%\n,1,x\n";
        assert_eq!(scratch.run("").succeeds().stdout, expected);
        assert_eq!(scratch.run("--input x=./in/date=*").succeeds().stdout, expected);
        scratch.write(&format!("in/date=soon/City=x/{name}"), text);
        scratch.run("").fails(1).says("cannot read \"soon\" as DATE");
    }
}

#[test]
fn columns_are_inferred_cautiously() {
    let csv = "Sales\nt;day;zip;epoch;price;ok;dmy\n2024-03-01 10:00;2024-03-01;01234;1709294400;1;true;01/02/2024\n\
               2024-03-02;;98765;1709294401;2.5;FALSE;02/02/2024\n";
    let first = r#"{"t":"2024-03-01T10:00:00Z","day":"2024-03-01","zip":"01234","epoch":1709294400,"price":1.0,"ok":true,"dmy":"01/02/2024","n":7}"#;
    let scratch = copy_of("", "");
    scratch.write("in/n=7/a.csv", csv);
    assert_eq!(scratch.run("--format json").succeeds().stdout.lines().next(), Some(first));
    assert!(scratch.ebbtide("explain job.sql").succeeds().stdout.contains("zip STRING"));

    let json = "{\"id\":\"1\",\"a\":{\"b\":[1]},\"odd\":1}\n{\"a\":{\"b\":[0.5],\"c\":\"2024-03-01 00:00\"},\"odd\":[]}";
    let outcome = copy_of("", "").write("in/a.json", json).run("--format json").succeeds();
    let expected = r#"{"id":"1","a":{"b":[1.0],"c":null},"odd":"1"}
{"id":null,"a":{"b":[0.5],"c":"2024-03-01T00:00:00Z"},"odd":"[]"}
"#;
    assert_eq!(outcome.stdout, expected);
    copy_of("", "").write("in/a.csv", "1,2\n3,4\n").run("").fails(2).says("header = false");
}

#[test]
fn a_value_that_does_not_fit_an_inferred_type_asks_for_a_declaration() {
    for odd in ["1.5", "007"] {
        let scratch = copy_of("", "");
        scratch.write(
            "in/a.csv",
            format!("v,w\n{}{odd},\n", format!("1,{}\n", "w".repeat(999)).repeat(2200)),
        );
        scratch.run("--output out.csv").fails(1).says("a.csv:2202").says("declare the column");
    }
}

#[test]
fn a_star_does_not_drop_a_field_that_the_sample_lacks() {
    let usual = r#"{"v":1,"w":2,"s":{"a":3}}"#;
    for (extension, options, usual, odd, field) in [
        (
            "json",
            "",
            usual,
            r#"{"v":1,"w":2,"s":{"a":3},"late":4}"#,
            r#"16.json:1: the field "late""#,
        ),
        ("json", "", usual, r#"{"v":1,"w":2,"s":{"a":3,"b":4}}"#, r#"column s: the field "b""#),
        ("csv", "", "v,w\n1,2", "v,late,w\n1,4,2", r#"the field "late""#),
        ("csv", ", header = false", "1,2", "1,2,4", r#"the field "_c2""#),
    ] {
        let scratch = Scratch::new();
        let run = |query: &str| {
            let names = if options.is_empty() { ["v", "w"] } else { ["_c0", "_c1"] };
            let query = query.replace("$1", names[0]).replace("$2", names[1]);
            let sql = format!("CREATE TABLE x WITH (path = 'in'{options}); {query}");
            scratch.write("job.sql", sql).run("")
        };
        let stars = ["SELECT * FROM x", "SELECT * EXCEPT ($2) FROM x"];
        (0..16).for_each(|file| _ = scratch.write(&format!("in/{file}.{extension}"), usual));
        for query in stars {
            assert_eq!(run(query).succeeds().stdout.lines().count(), 17);
        }
        scratch.write(&format!("in/16.{extension}"), odd);
        for query in stars {
            run(query).fails(1).says(field).says("declare the columns");
        }
        for query in ["SELECT $1 + $2 AS n FROM x", "SELECT $1 + 2 AS n FROM (SELECT * FROM x)"] {
            assert_eq!(run(query).succeeds().stdout, format!("n\n{}", "3\n".repeat(17)));
        }
    }
}

#[test]
fn a_job_can_be_one_line_and_its_state_shown() {
    let scratch = Scratch::new();
    scratch.write("a.csv", log(0..3));
    let sql =
        "CREATE TABLE x WITH (path = 'a.csv'); SELECT k, sum(v) AS v FROM x WHERE v > 1 GROUP BY k";
    let given = |command: &str, sql: &str| Outcome::of(scratch.command(command).args(["-e", sql]));
    assert_eq!(given("run --checkpoint state", sql).succeeds().stdout, "k,v\nk2,2\n");
    given("explain", sql).succeeds();
    given("run", "SELECT 1 FROM").fails(2).says("-e:1:");
    given("run job.sql", sql).fails(2);
    std::fs::remove_file(scratch.path("a.csv")).unwrap();
    let listed = json_lines(&scratch.ebbtide("state state --format json").succeeds().stdout);
    let operator = listed[1]["name"].as_str().unwrap();
    let state = Outcome::of(scratch.command("state state --operator").arg(operator));
    assert!(state.succeeds().stdout.contains("k2"));
}

#[test]
fn a_decimal_comma_needs_its_option() {
    let (columns, text) = ("(a DOUBLE, b DECIMAL(9,2), c INT)", "a;b;c\n1,5;-1.234,50;1.000\n");
    copy_of(columns, "").write("in/a.csv", text).run("").fails(1).says("decimal = ','");
    let scratch = copy_of(columns, ", decimal = ','");
    assert_eq!(
        scratch.write("in/a.csv", text).run("").succeeds().stdout,
        "a,b,c\n1.5,-1234.50,1000\n"
    );
    scratch.write("in/a.csv", "a;b;c\n1.5;;\n").run("").fails(1).says("only group thousands");
}

#[test]
fn a_clock_that_steps_back_in_autumn_loses_no_readings() {
    // Paris showed 02:00 to 03:00 twice, from 00:00 UTC. Each pass fills several blocks.
    let (midnight, padding) = (240 * 86_400, "x".repeat(100));
    let seconds = (-1800..3 * 3600).map(|second| second ^ 1);
    let local = |second: i64| at(midnight + second + if second < 3600 { 7200 } else { 3600 });
    let row =
        |second| format!("{},{padding},{second}\n", local(second).to_string().replace('Z', ""));
    let text: String = seconds.clone().map(row).collect();
    let expected: String = seconds.map(|second| format!("{}\n", at(midnight + second))).collect();
    let scratch = Scratch::new();
    let table = EVENTS.replace("'in'", "'in', time_zone = 'Europe/Paris'");
    scratch.write("job.sql", table + "SELECT DISTINCT ON (t) t FROM events");
    scratch.write("in/a.csv", format!("t,k,v\n{text}"));
    for flags in ["--workers 1", "--workers 4 --batch-rows 999", "--watermark exact"] {
        assert!(scratch.run(flags).succeeds().stdout == format!("t\n{expected}"), "{flags}");
    }

    // A later run starts in the second pass, and has seen none of the blocks before.
    let resumed = "--checkpoint state --output out.csv";
    let cut = text.find(",6000\n").unwrap() + 6;
    scratch.write("in/a.csv", format!("t,k,v\n{}", &text[..cut])).run(resumed).succeeds();
    scratch.write("in/a.csv", format!("t,k,v\n{text}")).run(resumed).succeeds();
    assert!(scratch.read("out.csv") == format!("t\n{expected}"));
}
