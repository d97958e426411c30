//! A seeded log: 1,000 rows a second, skewed words, a little disorder, and a tenth delivered twice.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use ebbtide::time::Timestamp;
use rand::{RngExt, SeedableRng, rngs::SmallRng};

pub fn events(path: &Path, rows: u64, keys: u64) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "id,ts,user_id,word,value")?;
    let mut arrivals = SmallRng::seed_from_u64(0);
    for row in 0..rows {
        let id = if arrivals.random_ratio(1, 10) {
            row.saturating_sub(arrivals.random_range(0..200_000))
        } else {
            row
        };
        let mut event = SmallRng::seed_from_u64(id);
        let millis = 1_735_689_600_000 + id as i64 - event.random_range(0..5000);
        let word = (keys as f64).powf(event.random()) as u64;
        let (user, value) = (event.random_range(0..1_000_000), event.random_range(1..10_000));
        writeln!(file, "{id},{},{user},word{word},{value}", Timestamp::from_micros(millis * 1000))?;
    }
    file.flush()
}
