//! `ebbtide state`.

use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};

use super::Failure;
use super::table::{format_for_stdout, print_batches, print_table};
use crate::sql::{Format, stored_state};
use crate::{Checkpoint, StateSize};

pub const EXAMPLES: &str = "Examples:
  ebbtide state checkpoint/
  ebbtide state checkpoint/ --operator window --format json";

#[derive(Args)]
pub struct State {
    /// The checkpoint's folder.
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// Print this operator's state as rows.
    #[arg(long, value_name = "NAME")]
    operator: Option<String>,

    /// [default: table on a terminal, otherwise csv]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

impl State {
    pub(super) fn execute(self) -> Result<(), Failure> {
        let (checkpoint, format) =
            (Checkpoint::open(&self.folder)?, self.format.unwrap_or_else(format_for_stdout));
        if let Some(operator) = &self.operator {
            let (schema, rows) = stored_state(&checkpoint, operator)?;
            return Ok(print_batches(schema.fields(), &rows, format)?);
        }
        let (operators, none) = (checkpoint.operators(), || Value::Null);
        let total: StateSize = operators.values().copied().sum();
        let (name, batch) = (json!(self.folder.to_string_lossy()), json!(checkpoint.batch()));
        let whole = [
            json!("checkpoint"),
            name,
            batch,
            json!(checkpoint.watermark()),
            json!(total.rows),
            json!(total.bytes),
            none(),
        ];
        let operators = operators.into_iter().map(|(name, size)| {
            [
                json!("operator"),
                json!(name),
                none(),
                none(),
                json!(size.rows),
                json!(size.bytes),
                none(),
            ]
        });
        let files = checkpoint.files().into_iter().map(|file| {
            let path = json!(file.path.to_string_lossy());
            [
                json!("source"),
                json!(file.table),
                none(),
                json!(file.clock),
                json!(file.rows),
                json!(file.bytes),
                path,
            ]
        });
        let names = ["kind", "name", "batch", "watermark", "rows", "bytes", "file"];
        Ok(print_table(names, [whole].into_iter().chain(operators).chain(files), format)?)
    }
}
