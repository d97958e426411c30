//! The one file that says what a checkpoint is. Replacing it is the commit.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::runtime::input::InputState;
use crate::runtime::job::SqlText;
use crate::runtime::output::Lateness;
use crate::runtime::{Error, Meaning, OutputState};
use crate::state::{Piece, Shard, durable};

pub(super) const MANIFEST: &str = "manifest";
pub(super) const MANIFEST_DRAFT: &str = "manifest.draft";
const MAGIC: &str = "ebbtide-checkpoint";
const VERSION: u32 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The batch that comes next. It is 0 until the first one is committed.
    pub batch: u64,
    pub input: InputState,
    pub operators: BTreeMap<String, StoredOperator>,
    /// The watermarks that the job derives from stock collections, in order of declaration.
    pub watermarks: Vec<i64>,
    pub outputs: Vec<OutputState>,
    /// By process, how much of its rejects is committed.
    pub rejects: Vec<OutputState>,
    pub lateness: Lateness,
    /// The job's SQL and mode, which say how to show its state.
    pub sql: Option<SqlText>,
    /// The commit before the latest that read a line with no ending, while that line may yet grow.
    #[serde(default)]
    pub fallback: Option<Box<Manifest>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StoredOperator {
    pub meaning: Meaning,
    /// By worker, then by arrangement.
    pub shards: Vec<Vec<Shard>>,
}

impl Manifest {
    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        std::iter::once(self)
            .chain(self.fallback.as_deref())
            .flat_map(|commit| commit.operators.values())
            .flat_map(|operator| operator.shards.iter().flatten())
            .flat_map(Shard::pieces)
    }

    /// `None` if there is no such file.
    pub fn read(folder: &Path) -> Result<Option<Self>, Error> {
        let path = folder.join(MANIFEST);
        match fs::read(&path) {
            Ok(bytes) => {
                Self::parse(&bytes).map(Some).map_err(|problem| Error::Checkpoint { path, problem })
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(source) => Err(Error::Io { path, source }),
        }
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        let damaged = |why: &str| format!("the checkpoint is damaged: {why}");
        let (header, body) = bytes.split_at(memchr::memchr(b'\n', bytes).unwrap_or(0));
        let header = String::from_utf8_lossy(header);
        let mut words = header.split(' ');
        let version = words
            .next()
            .filter(|&magic| magic == MAGIC)
            .and_then(|_| words.next()?.parse::<u32>().ok());
        match version {
            Some(VERSION) if header == Self::header(body) => {
                serde_json::from_slice(body).map_err(|error| damaged(&error.to_string()))
            }
            Some(VERSION) => Err(damaged("its checksum does not match")),
            Some(newer) if newer > VERSION => Err(format!(
                "the checkpoint has format version {newer}, and this ebbtide reads up to {VERSION}; use a newer one"
            )),
            _ => Err(damaged("its first line is not that of a manifest")),
        }
    }

    fn header(body: &[u8]) -> String {
        format!("{MAGIC} {VERSION} {:08x}", crc32fast::hash(body))
    }

    pub(super) fn write(&self, folder: &Path) -> Result<(), Error> {
        let (draft, path) = (folder.join(MANIFEST_DRAFT), folder.join(MANIFEST));
        let write = || {
            let body = format!("\n{}\n", serde_json::to_string(self)?);
            let mut file = File::create(&draft)?;
            durable::write(&mut file, &draft, (Self::header(body.as_bytes()) + &body).as_bytes())?;
            durable::sync(&file, &draft)?;
            // The packs that it names must be findable before it is.
            durable::sync_folder(folder)?;
            durable::rename(&draft, &path)?;
            durable::sync_folder(folder)
        };
        write().map_err(Error::io(&path))
    }

    /// Refuses a job whose operators would read the stored state as something that it is not.
    pub fn check_job(
        &self,
        declared: &BTreeMap<String, Meaning>,
        tables: &[&str],
    ) -> Result<(), String> {
        if let Some(name) = self.input.tables.keys().find(|name| !tables.contains(&name.as_str())) {
            return Err(format!("it has read the table {name}, which the job no longer reads"));
        }
        if let Some(name) = self.operators.keys().find(|name| !declared.contains_key(*name)) {
            return Err(format!(
                "it holds state for the operator {name}, which the job no longer has"
            ));
        }
        for (name, meaning) in declared {
            let Some(stored) = self.operators.get(name) else {
                return Err(format!("the operator {name} is new, and has missed the input so far"));
            };
            let aspects = meaning.keys().chain(stored.meaning.keys());
            let mut values =
                aspects.map(|aspect| (aspect, stored.meaning.get(aspect), meaning.get(aspect)));
            if let Some((aspect, old, new)) = values.find(|(_, old, new)| old != new) {
                let [old, new] = [old, new].map(|value| {
                    value.filter(|value| !value.is_empty()).map_or("none", String::as_str)
                });
                return Err(format!(
                    "the {aspect} of the operator {name} changed from {old} to {new}"
                ));
            }
        }
        Ok(())
    }
}
