//! `ebbtide completions`.

use std::io::Write;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Cli, Failure, failed_to_write};

pub const EXAMPLES: &str = "Examples:
  ebbtide completions bash > ~/.local/share/bash-completion/completions/ebbtide
  ebbtide completions zsh > ~/.zfunc/_ebbtide
  ebbtide completions fish > ~/.config/fish/completions/ebbtide.fish";

#[derive(Args)]
pub struct Completions {
    /// The shell that is to read the script.
    #[arg(value_enum)]
    shell: Shell,
}

impl Completions {
    pub(super) fn execute(self) -> Result<(), Failure> {
        // The generator would panic at a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "ebbtide", &mut script);
        std::io::stdout().write_all(&script).map_err(failed_to_write("standard output"))
    }
}
