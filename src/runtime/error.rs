//! What can go wrong in a run.

use std::{fmt, io, path::PathBuf, time::Duration};

use crate::state::StoreError;

/// A line of an input file.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Place {
    /// The file's path, as the job names it.
    pub file: String,
    /// Counted from 1.
    pub line: u64,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Why a job was refused, or why its run failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The job cannot work, or not with these inputs and outputs. No row was read.
    #[error("{0}")]
    Refused(String),

    /// A setting of the [`Job`](crate::Job) or its [`Cluster`](crate::Cluster) is out of range, or
    /// lacks another that it needs. No row was read.
    #[error("{0}")]
    BadSetting(String),

    /// An input's path does not exist. No row was read.
    #[error("{}: no such file or folder", .0.display())]
    NotFound(PathBuf),

    /// A folder or glob has no files. No row was read.
    #[error("{}: no files to read", .0.display())]
    NoFiles(PathBuf),

    /// An output exists, and the job may not overwrite it. No row was read.
    #[error("{} exists; pass --overwrite to replace it", .0.display())]
    OutputExists(PathBuf),

    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },

    /// A file as a whole is not what its table declares.
    #[error("{file}: {problem}")]
    BadFile {
        /// The file's path.
        file: String,
        /// What is wrong with it.
        problem: String,
    },

    /// A row could not be read, or an expression failed on it.
    #[error("{place}: {problem}")]
    BadRow {
        /// Where the row starts.
        place: Place,
        /// The column and the value, where they are known.
        problem: String,
    },

    /// A group's sum or mean does not fit its type. An expression that overflows on a row of a file
    /// gives [`BadRow`](Self::BadRow).
    #[error("{0}")]
    Overflow(String),

    /// A result could not be computed or written.
    #[error("{0}")]
    BadResult(String),

    /// A retraction reached an operator or a sink that cannot take rows back.
    #[error("{operator} cannot take back a row, but its input retracted {row}")]
    Retraction {
        /// The operator's name.
        operator: String,
        /// The retracted row.
        row: String,
    },

    /// More rows were late than the job allows.
    #[error(
        "{late} of the {read} rows read so far are late, which is over {percent}% of the input; \
         pass --watermark exact{} to lose none, or raise --max-late to accept the loss",
        if *is_resumed { " and a new checkpoint" } else { "" }
    )]
    TooLate {
        /// Rows that were late.
        late: u64,
        /// Rows read.
        read: u64,
        /// The limit.
        percent: f64,
        /// Whether the run went on from a checkpoint, whose watermark cannot go back.
        is_resumed: bool,
    },

    /// A replay with no checkpoint was asked to stop. Its output files are as they were before.
    #[error(
        "stopped before the end of input, so no output was saved; --checkpoint lets a run go on later"
    )]
    Interrupted,

    /// A checkpoint is damaged, or of a newer format.
    #[error("{}: {problem}", path.display())]
    Checkpoint {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },

    /// Another run has locked the checkpoint in this folder. The job can run once that has ended.
    #[error("{}: the checkpoint is in use by another run", .0.display())]
    CheckpointInUse(PathBuf),

    /// A checkpoint is that of another job, whose state means something else. No row was read.
    #[error("cannot resume {}: {change}; undo that, or use a new checkpoint", path.display())]
    CheckpointMismatch {
        /// The folder.
        path: PathBuf,
        /// How the job differs.
        change: String,
    },

    /// Another process of the cluster has another build, job or settings. No row was read.
    #[error("{0}")]
    PeerMismatch(String),

    /// Another process of the cluster did not join in time.
    #[error("{peer} did not join in {} seconds", waited.as_secs())]
    PeerAbsent {
        /// Its number and address.
        peer: String,
        /// How long this one waited.
        waited: Duration,
    },

    /// Another process of the cluster died or went silent. With a checkpoint, a new run goes on.
    #[error("lost {peer}: {how}")]
    PeerLost {
        /// Its number and address.
        peer: String,
        /// What became of the connection.
        how: String,
    },

    /// Another process of the cluster stopped with an error of its own.
    #[error("{peer} failed: {why}")]
    PeerFailed {
        /// Its number and address.
        peer: String,
        /// Its error's message.
        why: String,
    },

    /// This process could not listen, was turned away, or could not understand another.
    #[error("{0}")]
    Cluster(String),

    /// A worker panicked, in the job's own code or through a bug in ebbtide.
    #[error("a worker panicked: {0}")]
    Panic(String),
}

impl Error {
    /// For `map_err`.
    pub(crate) fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { path: path.into(), source }
    }

    pub(crate) fn damaged(StoreError { path, source }: StoreError) -> Self {
        Self::Checkpoint { path, problem: format!("the checkpoint is damaged: {source}") }
    }

    /// Whether the job was turned down before it ran, as opposed to failing on the way.
    pub fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::Refused(_)
                | Self::BadSetting(_)
                | Self::NotFound(_)
                | Self::NoFiles(_)
                | Self::OutputExists(_)
                | Self::CheckpointMismatch { .. }
                | Self::PeerMismatch(_)
        )
    }

    /// Whether the reader of the output went away, as `head` does.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Io { source, .. } if source.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl From<StoreError> for Error {
    fn from(StoreError { path, source }: StoreError) -> Self {
        Self::Io { path, source }
    }
}

impl From<crate::time::InvalidTime> for Error {
    fn from(invalid: crate::time::InvalidTime) -> Self {
        Self::Refused(invalid.0)
    }
}
