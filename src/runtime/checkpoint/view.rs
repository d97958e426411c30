//! Looks into a checkpoint without running its job.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Manifest;
use crate::runtime::Error;
use crate::state::{Shard, StateSize};
use crate::time::Timestamp;

/// The last commit in a checkpoint's folder. Reading it takes no lock.
pub struct Checkpoint {
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "for `ebbtide state`"))]
    pub(crate) folder: PathBuf,
    pub(crate) manifest: Manifest,
}

/// How far a job has read one file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FilePosition {
    /// The table that reads it.
    pub table: String,
    /// Where the file was last seen.
    pub path: PathBuf,
    /// Bytes read, up to the start of a block that is only begun.
    pub bytes: u64,
    /// Rows read.
    pub rows: u64,
    /// How far its event time has come.
    pub clock: Option<Timestamp>,
}

impl Checkpoint {
    /// Reads the manifest in `folder`.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref().to_owned();
        let manifest = Manifest::read(&folder)?;
        let manifest = manifest
            .ok_or_else(|| Error::Refused(format!("{} holds no checkpoint", folder.display())))?;
        Ok(Self { folder, manifest })
    }

    /// The last batch that is committed.
    pub fn batch(&self) -> Option<u64> {
        self.manifest.batch.checked_sub(1)
    }

    /// The watermark after that batch.
    pub fn watermark(&self) -> Option<Timestamp> {
        self.manifest.input.watermark.map(Timestamp::from_micros)
    }

    /// Every file that the job has begun, including those since deleted.
    pub fn files(&self) -> Vec<FilePosition> {
        let tables = self.manifest.input.tables.iter();
        let files =
            tables.flat_map(|(table, state)| state.files.iter().map(move |file| (table, file)));
        let positions = files.map(|(table, file)| FilePosition {
            table: table.clone(),
            path: file.identity.path.clone().into(),
            bytes: file.cursor.offset,
            rows: file.cursor.rows,
            clock: Timestamp::unless_null(file.cursor.clock.now()),
        });
        positions.collect()
    }

    /// Each operator's live entries, and the bytes that it has stored.
    pub fn operators(&self) -> BTreeMap<String, StateSize> {
        let size = |shard: &Shard| StateSize {
            rows: shard.rows(),
            bytes: shard.pieces().map(|piece| piece.length).sum(),
        };
        let operators = self.manifest.operators.iter();
        operators
            .map(|(name, stored)| (name.clone(), stored.shards.iter().flatten().map(size).sum()))
            .collect()
    }
}
