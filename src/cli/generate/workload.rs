//! What the workloads share: a clock, random numbers, skewed keys, and columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;
use rand_pcg::Pcg64Mcg;

use crate::time::Timestamp;

/// The folder of a table, within the output, and some of its rows.
pub type Table = (&'static str, RecordBatch);

pub trait Workload {
    /// The events with these numbers, in this order, each in the stream that it belongs to.
    fn streams(&self, numbers: &[u64]) -> Vec<Table>;

    fn static_table(&self) -> Option<Table> {
        None
    }
}

/// What random numbers are drawn for. No purpose's draws depend on another's.
#[derive(Clone, Copy)]
pub enum Purpose {
    Event,
    Delays,
    Duplicates,
    User,
    Ad,
    Campaign,
}

/// Events that happen at a steady rate, numbered from 0.
#[derive(Clone, Copy)]
pub struct Stream {
    pub seed: u64,
    pub start: Timestamp,
    pub rate: f64,
}

impl Stream {
    /// In microseconds since 1970.
    pub fn time_of(self, number: u64) -> i64 {
        self.start.as_micros() + (number as f64 * 1e6 / self.rate) as i64
    }

    /// The same generator whenever the seed, `purpose` and `number` are the same.
    pub fn random(self, purpose: Purpose, number: u64) -> Pcg64Mcg {
        let mut keys = Pcg64Mcg::seed_from_u64(self.seed);
        let key = (0..=purpose as u8).fold(0, |_, _| keys.random::<u64>());
        Pcg64Mcg::seed_from_u64(key ^ number)
    }
}

/// Keys numbered from 0, the lowest the most frequent.
pub struct Keys {
    pub count: u64,
    ranks: Zipf<f64>,
}

impl Keys {
    pub fn new(count: u64, skew: f64) -> Result<Self, String> {
        Ok(Self { count, ranks: Zipf::new(count as f64, skew).map_err(|e| e.to_string())? })
    }

    pub fn draw(&self, random: &mut Pcg64Mcg) -> u64 {
        (random.sample(self.ranks) as u64).clamp(1, self.count) - 1
    }
}

pub fn table<const N: usize>(folder: &'static str, columns: [(&str, ArrayRef); N]) -> Table {
    (folder, RecordBatch::try_from_iter(columns).expect("each column has a value for each row"))
}

pub fn integers<'a, R>(rows: &'a [R], value: impl Fn(&'a R) -> u64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| value(row) as i64)))
}

pub fn times<'a, R>(rows: &'a [R], micros: impl Fn(&'a R) -> i64) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from_iter_values(rows.iter().map(micros)))
}

pub fn texts<'a, R, T: AsRef<str>>(rows: &'a [R], text: impl Fn(&'a R) -> T) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(rows.iter().map(text)))
}
