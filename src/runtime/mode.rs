//! Output modes.

use std::fmt;

use serde::{Deserialize, Serialize};

/// When an aggregate's results come out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Mode {
    /// Each result once, when the watermark makes it final or the input ends.
    #[default]
    Append,
    /// In each batch, the new result of every group that took a row.
    Update,
    /// The whole table. No row is late and no state is freed.
    Complete,
    /// In each batch, every changed result, after a retraction of the one it replaces.
    Changelog,
}

impl Mode {
    pub(crate) fn has_retractions(self) -> bool {
        self == Self::Changelog
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Append => "append",
            Self::Update => "update",
            Self::Complete => "complete",
            Self::Changelog => "changelog",
        })
    }
}
