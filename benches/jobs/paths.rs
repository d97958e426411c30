//! Every operator, aggregate, mode and format: through SQL, through the library, and in DuckDB.

use std::path::Path;

use crate::cases::{self, Case};
use crate::library;
use crate::measure::{Bench, Result, Usage, Variant};

pub fn run(bench: &Bench, python: Option<&Path>, only: &str) -> Result<()> {
    println!(
        "| case | SQL (ms) | peak MiB | library (ms) | library ÷ SQL | DuckDB (ms) | DuckDB ÷ SQL |"
    );
    println!("| --- | ---: | ---: | ---: | ---: | ---: | ---: |");
    for case in cases::all().iter().filter(|case| case.title().contains(only)) {
        let [sql, library, duckdb] = measure(bench, python, case)?;
        let millis = |usage: Option<Usage>| usage.map(|it| format!("{:.0}", it.seconds * 1000.0));
        let ratio = |usage: Option<Usage>| {
            usage.zip(sql).map(|(it, sql)| format!("{:.1}", it.seconds / sql.seconds))
        };
        let peak = sql.map(|sql| sql.peak_mib.to_string());
        let cells =
            [millis(sql), peak, millis(library), ratio(library), millis(duckdb), ratio(duckdb)];
        println!("| {} | {} |", case.title(), cells.map(Option::unwrap_or_default).join(" | "));
    }
    Ok(())
}

/// SQL, the library and DuckDB, as far as they can do the job. They must write as many rows.
fn measure(bench: &Bench, python: Option<&Path>, case: &Case) -> Result<[Option<Usage>; 3]> {
    let is_able = [case.query.is_some(), library::can_run(case), python.and(case.duckdb).is_some()];
    let variants: [Variant; 3] =
        [&|| bench.sql(case, ""), &|| bench.library(case.name, case), &|| {
            bench.duckdb(python.expect("it is able"), case)
        }];
    let able = variants
        .into_iter()
        .zip(is_able)
        .filter_map(|(variant, is_able)| is_able.then_some(variant));
    bench.log(case.log)?;
    let usages = bench.medians(&Vec::from_iter(able))?;
    if usages.iter().any(|usage| usage.rows_written != usages[0].rows_written) {
        let rows = Vec::from_iter(usages.iter().map(|usage| usage.rows_written));
        return Err(format!("{} writes {rows:?} rows", case.title()).into());
    }
    let mut usages = usages.into_iter();
    Ok(is_able.map(|is_able| is_able.then(|| usages.next()).flatten()))
}
