//! Parquet, in and out.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, DictionaryArray, Float64Array, Int64Array, RecordBatch, TimestampNanosecondArray,
    TimestampSecondArray,
};
use arrow::datatypes::{DataType, Int8Type, TimeUnit};
use parquet::arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder};
use parquet::data_type::{Int96, Int96Type};
use parquet::file::{properties::WriterProperties, writer::SerializedFileWriter};
use parquet::schema::parser::parse_message_type;

use crate::formats::{NESTED, NESTED_ROWS, copy_of};
use crate::support::{COUNTS, Scratch, at, json_lines, log, sorted_lines};

fn parquet_of<const N: usize>(columns: [(&str, ArrayRef); N], group_rows: usize) -> Vec<u8> {
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows));
    let mut writer =
        ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build())).unwrap();
    writer.write(&rows).unwrap();
    writer.into_inner().unwrap()
}

/// The rows of [`log`], in other types than the declared ones.
fn events(seconds: impl Iterator<Item = i64> + Clone, group_rows: usize) -> Vec<u8> {
    let times = seconds.clone().map(|second| at(second).as_micros() * 1000 + 999);
    let keys: Vec<_> = seconds.clone().map(|second| format!("k{}", second % 7)).collect();
    let keys: DictionaryArray<Int8Type> = keys.iter().map(String::as_str).collect();
    let values = Float64Array::from_iter_values(seconds.clone().map(|second| second as f64));
    let columns: [(_, ArrayRef); 4] = [
        ("V", Arc::new(values)),
        ("other", Arc::new(Int64Array::from_iter_values(seconds))),
        ("k", Arc::new(keys)),
        ("t", Arc::new(TimestampNanosecondArray::from_iter_values(times))),
    ];
    parquet_of(columns, group_rows)
}

#[test]
fn rows_come_in_order_however_they_are_grouped() {
    let scratch = Scratch::with_query("SELECT * FROM events");
    for (group_rows, flags) in [(1 << 20, "--workers 3"), (777, "--watermark exact")] {
        scratch.write("in/a.parquet", events(0..40_000, group_rows));
        scratch.write("in/b.parquet", events(0..0, 1));
        assert!(scratch.run(flags).succeeds().stdout == log(0..40_000), "{flags}");
    }
}

#[test]
fn a_reject_has_the_row_number_and_the_whole_row() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.parquet", events((0..30_000).chain([5]), 9000));
    scratch.run("--batch-rows 5000 --rejects late.jsonl").succeeds();
    let [reject] = &json_lines(&scratch.read("late.jsonl"))[..] else { panic!("one is late") };
    assert_eq!(reject["line"], 30_001);
    assert_eq!(json_lines(reject["row"].as_str().unwrap())[0]["other"], 5);
}

#[test]
fn a_value_never_changes_to_fit_its_type() {
    let columns: [(_, ArrayRef); 3] = [
        ("n", Arc::new(Int64Array::from(vec![1, 1 << 40]))),
        ("f", Arc::new(Float64Array::from(vec![1.0, 1.5]))),
        ("t", Arc::new(TimestampSecondArray::from(vec![0, 1]))),
    ];
    let file = parquet_of(columns, 9);
    for (columns, message) in [
        ("(n INT)", "a.parquet:2: column n: cannot read 1099511627776 as INT"),
        ("(n DECIMAL(5,2))", "a.parquet:2: column n"),
        ("(f BIGINT)", "a.parquet:2: column f: cannot read 1.5 as BIGINT"),
        ("(n TIMESTAMP)", "epoch_seconds"),
        ("(f DATE)", "holds DOUBLE, which cannot be read as DATE"),
        ("(n BIGINT, z INT)", "lacks the columns [\"z\"]"),
    ] {
        copy_of(columns, "").write("in/a.parquet", &file).run("").fails(1).says(message);
    }
    let epochs = copy_of("(t TIMESTAMP, d DATE)", ", timestamp_format = 'epoch_seconds'");
    let outcome = epochs.write("in/d=2024-03-01/a.parquet", &file).run("").succeeds();
    assert!(outcome.stdout.ends_with("1970-01-01T00:00:01Z,2024-03-01\n"));
    epochs.write("in/d=2024-03-01/a.parquet", &file[..99]).run("").fails(1).says("as Parquet");
}

#[test]
fn int96_times_do_not_wrap_around() {
    let schema = Arc::new(parse_message_type("message m { required int96 t; }").unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let julian_day = Int96::from(vec![0, 0, 5_373_484]);
    column.typed::<Int96Type>().write_batch(&[julian_day], None, None).unwrap();
    column.close().and_then(|()| group.close()).unwrap();
    let scratch = copy_of("(t TIMESTAMP)", ", time_zone = 'Asia/Tokyo'");
    scratch.write("in/a.parquet", file.into_inner().unwrap());
    assert_eq!(scratch.run("").succeeds().stdout, "t\n9999-12-31T00:00:00Z\n");
}

#[test]
fn nested_columns_come_back_as_they_were_written() {
    let scratch = copy_of(NESTED, "");
    scratch.write("in/a.jsonl", NESTED_ROWS).run("--output out.parquet").succeeds();
    assert_eq!(scratch.run("--input x=out.parquet --format json").succeeds().stdout, NESTED_ROWS);
    let inferred = copy_of("", "");
    inferred.write("in/a.parquet", std::fs::read(scratch.path("out.parquet")).unwrap());
    assert_eq!(inferred.run("--format json").succeeds().stdout, NESTED_ROWS);
}

#[test]
fn a_star_does_not_drop_a_column_that_the_sampled_files_lack() {
    let (writer, inferred) = (copy_of("", ""), copy_of("", ""));
    for (text, files) in [("v\n1", 0..16), ("v,late\n1,2", 16..17)] {
        writer.write("in/a.csv", text).run("--output out.parquet --overwrite").succeeds();
        let bytes = std::fs::read(writer.path("out.parquet")).unwrap();
        files.for_each(|file| _ = inferred.write(&format!("in/{file}.parquet"), &bytes));
    }
    inferred.run("").fails(1).says("16.parquet").says("the field \"late\"");
}

#[test]
fn output_is_marked_utc_and_whole_even_with_no_rows() {
    let scratch = Scratch::with_query("SELECT * FROM events");
    for rows in [0, 20_000] {
        scratch.write("in/a.csv", log(0..rows));
        scratch.run("--output out.parquet --overwrite --workers 2").succeeds();
        scratch.run("--output out/ --format parquet --overwrite").succeeds();
        scratch.write(
            "piped.parquet",
            scratch.command("run job.sql --format parquet").output().unwrap().stdout,
        );
        for output in ["out.parquet", "out", "piped.parquet"] {
            assert!(
                scratch.run(&format!("--input events={output}")).succeeds().stdout == log(0..rows)
            );
        }
    }
    let file =
        ParquetRecordBatchReaderBuilder::try_new(File::open(scratch.path("out.parquet")).unwrap());
    let utc = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    assert_eq!(*file.unwrap().schema().field(0).data_type(), utc);
}

#[test]
fn a_checkpoint_writes_each_row_once_into_a_folder() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.parquet", events(0..2000, 300));
    scratch.run("--checkpoint other --output out.parquet").fails(2).says("name a folder");
    let nightly =
        "--checkpoint state --checkpoint-every 0s --batch-rows 500 --output out/ --format parquet";
    scratch.run(nightly).succeeds();
    scratch.write("in/b.parquet", events(2000..4000, 300)).run(nightly).succeeds();
    scratch.write(
        "back.sql",
        "CREATE TABLE x (start TIMESTAMP, n INT) WITH (path = 'out'); SELECT * FROM x",
    );
    let (back, whole) = (scratch.ebbtide("run back.sql").succeeds(), scratch.run("").succeeds());
    assert_eq!(sorted_lines(&back.stdout), sorted_lines(&whole.stdout));
}
