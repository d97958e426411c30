//! `ebbtide bench`.

mod measure;
mod results;
mod setting;

use clap::Args;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use self::setting::Sweep;
use super::job_file::JobFile;
use super::table::format_for_stdout;
use super::{Failure, say, values};
use crate::sql::Format;

pub const EXAMPLES: &str = "Examples:
  ebbtide bench job.sql --workers 1,2 --batch-rows 1000,100000 --repeat 5
  ebbtide bench job.sql --delays 1m,1h,exact --batch-rows 1000 --format csv
  ebbtide bench job.sql --rate 10000,100000 --repeat 3 --format json";

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    job: JobFile,

    #[command(flatten)]
    sweep: Sweep,

    /// Measured runs of each combination.
    #[arg(long, value_name = "N", default_value_t = 5, allow_negative_numbers = true)]
    #[arg(value_parser = values::count::<u64>)]
    repeat: u64,

    /// Runs of each combination before those, which are not measured.
    #[arg(long, value_name = "N", default_value_t = 1, allow_negative_numbers = true)]
    #[arg(value_parser = values::whole_number)]
    warmup: u64,

    /// Decides the order of the combinations within each round of runs.
    #[arg(long, value_name = "S", default_value_t = 0, allow_negative_numbers = true)]
    seed: u32,

    /// [default: table on a terminal, otherwise csv]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

impl Bench {
    pub(super) fn execute(self) -> Result<(), Failure> {
        let settings = self.sweep.settings();
        if let Some(setting) = measure::assigned(&settings) {
            return measure::run_here(&self.job, setting);
        }
        for setting in &settings {
            self.job.plan_quietly(setting.job())?.check_replay()?;
        }
        // For its warnings, once.
        self.job.plan(settings[0].job())?;

        // Every round runs every setting, so that a noisy spell hits them all alike.
        let (mut order, mut random) =
            (Vec::from_iter(0..settings.len()), Pcg64::seed_from_u64(self.seed.into()));
        let mut runs = vec![Vec::new(); settings.len()];
        for (name, rounds, counts) in [("warm-up", self.warmup, false), ("run", self.repeat, true)]
        {
            for round in 1..=rounds {
                order.shuffle(&mut random);
                for &number in &order {
                    say(&format!("{name} {round} of {rounds}: {}", settings[number]));
                    let run = measure::run_in_child(number)?;
                    runs[number].extend(counts.then_some(run));
                }
            }
        }
        results::print(&settings, &runs, self.seed, self.format.unwrap_or_else(format_for_stdout))
    }
}
