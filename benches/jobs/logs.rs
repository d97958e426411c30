//! Seeded logs: 1,000 rows a second, skewed words, a little disorder, and a tenth delivered twice.
//!
//! A log's name gives its shape and its format. `plain` has five short columns, `rich` adds long
//! strings, decimals and doubles, `broad` has 50 columns, and in `hot` one word and one user have half
//! of the rows.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use ebbtide::time::Timestamp;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

const COUNTRIES: [&str; 6] =
    ["Brazil", "France", "India", "Japan", "New Zealand", "United States of America"];

/// Names and SQL types.
pub fn columns(log: &str) -> Vec<(String, &'static str)> {
    let plain = [
        ("id", "BIGINT"),
        ("ts", "TIMESTAMP"),
        ("user_id", "BIGINT"),
        ("word", "STRING"),
        ("value", "BIGINT"),
    ];
    let rich = [
        ("url", "STRING"),
        ("country", "STRING"),
        ("price", "DECIMAL(10, 2)"),
        ("ratio", "DOUBLE"),
    ];
    let named = plain.iter().chain(rich.iter().filter(|_| log.starts_with("rich")));
    let numbered = (5..50).filter(|_| log.starts_with("broad"));
    let numbered = numbered.map(|n| (format!("c{n}"), ["BIGINT", "STRING", "DOUBLE"][n % 3]));
    named.map(|&(name, kind)| (name.to_owned(), kind)).chain(numbered).collect()
}

pub fn write_csv(path: &Path, log: &str, rows: u64, keys: u64) -> io::Result<()> {
    let (mut file, columns) = (BufWriter::new(File::create(path)?), columns(log));
    writeln!(file, "{}", Vec::from_iter(columns.iter().map(|(name, _)| &**name)).join(","))?;
    let mut arrivals = SmallRng::seed_from_u64(0);
    for row in 0..rows {
        let repeats = arrivals.random_ratio(1, 10);
        let id = if repeats { row.saturating_sub(arrivals.random_range(0..200_000)) } else { row };
        let mut event = SmallRng::seed_from_u64(id);
        let millis = 1_735_689_600_000 + id as i64 - event.random_range(0..5000);
        let is_hot = log.starts_with("hot") && event.random();
        let word = if is_hot { 0 } else { (keys as f64).powf(event.random()) as u64 };
        let user = if is_hot { 0 } else { event.random_range(0..1_000_000) };
        let (time, value) = (Timestamp::from_micros(millis * 1000), event.random_range(1..10_000));
        write!(file, "{id},{time},{user},word{word},{value}")?;
        for (name, kind) in &columns[5..] {
            let number = 100_000f64.powf(event.random());
            match (&**name, *kind) {
                ("url", _) => {
                    write!(file, ",https://shop.example/catalogue/items/{number:.0}?view=full")
                }
                ("country", _) => write!(file, ",{}", COUNTRIES[number as usize % COUNTRIES.len()]),
                ("price", _) => write!(file, ",{number:.2}"),
                ("ratio", _) => write!(file, ",{}", 1.0 / number),
                (_, "STRING") => write!(file, ",tag{number:.0}"),
                (_, "DOUBLE") => write!(file, ",{number:.3}"),
                _ => write!(file, ",{number:.0}"),
            }?;
        }
        writeln!(file)?;
    }
    file.flush()
}

/// A static table that gives nine words in ten a team.
pub fn write_teams(path: &Path, keys: u64) -> io::Result<()> {
    let rows = (0..keys)
        .filter(|word| word % 10 != 9)
        .map(|word| format!("word{word},team{}\n", word % 40));
    std::fs::write(path, "word,team\n".to_owned() + &rows.collect::<String>())
}
