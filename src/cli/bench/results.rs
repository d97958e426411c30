//! A benchmark's runs as a table, one row for each setting.

use serde_json::{Value, json};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use super::measure::Run;
use super::setting::Setting;
use crate::cli::latency::Latency;
use crate::cli::table::print_table;
use crate::cli::{Failure, say};
use crate::sql::Format;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const BUILD: &str = if cfg!(debug_assertions) { "debug" } else { "release" };

type Cell = (&'static str, Value);

/// There is at least one setting, and each has at least one run.
pub fn print(
    settings: &[Setting],
    runs: &[Vec<Run>],
    seed: u32,
    format: Format,
) -> Result<(), Failure> {
    let mut rows: Vec<_> = settings.iter().zip(runs).map(|(it, runs)| cells(it, runs)).collect();
    let machine = machine();
    if format == Format::Table {
        // To fit a terminal, it leaves out the columns that are empty.
        let filled = rows.iter().flatten().filter(|(_, value)| !value.is_null());
        let filled: Vec<_> = filled.map(|&(name, _)| name).collect();
        rows.iter_mut().for_each(|row| row.retain(|(name, _)| filled.contains(name)));
    } else {
        let context = [
            ("repeat", json!(runs[0].len())),
            ("seed", json!(seed)),
            ("version", json!(VERSION)),
            ("build", json!(BUILD)),
            ("machine", json!(machine)),
        ];
        rows.iter_mut().for_each(|row| row.extend_from_slice(&context));
    }
    let values = rows.iter().map(|row| Vec::from_iter(row.iter().map(|(_, value)| value.clone())));
    print_table(rows[0].iter().map(|&(name, _)| name), values, format)?;
    say(&format!("ebbtide {VERSION} ({BUILD} build), seed {seed}, on {machine}"));
    Ok(())
}

fn cells(setting: &Setting, runs: &[Run]) -> Vec<Cell> {
    let sorted = |figure: &dyn Fn(&Run) -> Option<f64>| {
        let mut figures: Vec<f64> = runs.iter().filter_map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures
    };
    let latencies = |part: fn(Latency) -> f64| sorted(&|run| run.outcome.latency.map(part));
    let (outcome, seconds) = (&runs[0].outcome, sorted(&|run| Some(run.seconds)));
    let is_repeatable = runs.iter().all(|run| run.outcome.checksum == outcome.checksum);
    if !is_repeatable {
        say(&format!(
            "warning: the runs with {setting} gave different results, so have no checksum"
        ));
    }
    let speed = median(&seconds).map(|seconds| (outcome.input_rows as f64 / seconds) as u64);
    let peak_bytes = runs.iter().map(|run| run.peak_bytes).max();
    vec![
        ("workers", json!(setting.workers)),
        ("batch_rows", json!(setting.batch_rows)),
        ("delay", json!(setting.delay())),
        ("rate", json!(setting.rate)),
        ("rows_per_second", json!(speed)),
        ("seconds", rounded(median(&seconds))),
        ("min_seconds", rounded(seconds.first().copied())),
        ("max_seconds", rounded(seconds.last().copied())),
        ("cpu_seconds", rounded(median(&sorted(&|run| Some(run.cpu_seconds))))),
        ("peak_mib", json!(peak_bytes.map(|bytes| bytes.div_ceil(1 << 20)))),
        ("p50_ms", rounded(median(&latencies(|latency| latency.p50)))),
        ("p99_ms", rounded(median(&latencies(|latency| latency.p99)))),
        ("max_ms", rounded(latencies(|latency| latency.max).pop())),
        ("input_rows", json!(outcome.input_rows)),
        ("output_rows", json!(outcome.output_rows)),
        ("late_rows", json!(outcome.late_rows)),
        ("checksum", json!(is_repeatable.then(|| format!("{:016x}", outcome.checksum)))),
    ]
}

fn median(sorted: &[f64]) -> Option<f64> {
    Some((sorted.get(sorted.len() / 2)? + sorted[(sorted.len() - 1) / 2]) / 2.0)
}

fn rounded(figure: Option<f64>) -> Value {
    json!(figure.map(|figure| (figure * 1e3).round() / 1e3))
}

/// The hardware and the system. The host's name stays out, as results get published.
fn machine() -> String {
    let wanted = RefreshKind::nothing()
        .with_cpu(CpuRefreshKind::nothing())
        .with_memory(MemoryRefreshKind::nothing().with_ram());
    let hardware = System::new_with_specifics(wanted).ok().and_then(|system| {
        let (cpus, gib) = (system.cpus(), system.total_memory() as f64 / f64::from(1 << 30));
        Some(format!("{} x {}, {gib:.1} GiB", cpus.len(), cpus.first()?.brand().trim()))
    });
    let parts = [hardware, System::long_os_version().ok(), Some(System::cpu_arch())];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}
