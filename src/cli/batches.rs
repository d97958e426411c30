//! The arguments that say how input is cut into batches, and how many workers take them.

use clap::Args;

use super::values;
use crate::{Batching, Job};

#[derive(Args)]
pub struct Batches {
    /// Worker threads [default: every core]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = values::whole_number)]
    workers: Option<u64>,

    /// Put exactly N rows in each batch [default: about 16 MiB of input]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = values::whole_number)]
    batch_rows: Option<u64>,

    /// Put N files of each table in each batch, in name order, as Spark does.
    #[arg(long, value_name = "N", conflicts_with = "batch_rows")]
    batch_files: Option<u64>,
}

impl Batches {
    pub fn batching(&self) -> Batching {
        let batching = self.batch_rows.map(Batching::Rows);
        batching.or(self.batch_files.map(Batching::Files)).unwrap_or_default()
    }

    pub fn job(&self) -> Job {
        let workers = self.workers.map(|workers| workers.try_into().unwrap_or(usize::MAX));
        workers.into_iter().fold(Job::new().batching(self.batching()), Job::workers)
    }
}
