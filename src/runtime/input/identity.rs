//! Knows a file again after it has grown, been renamed or been compressed.

use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::InputFile;
use super::text::{read_at, unpack};
use crate::runtime::Error;
use crate::runtime::checkpoint::Fingerprint;

pub(super) const HEAD_BYTES: u64 = 512;

/// A file as a run found it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// Absolute. Empty once another file has taken its name.
    pub path: String,
    pub(super) content: Fingerprint,
    /// Its first bytes, decompressed, to find it quickly under another name.
    pub(super) head: Fingerprint,
    pub(super) is_archive: bool,
    /// Whether it lies outside the table's path, where a rotation moved it.
    pub(super) is_rotated_out: bool,
    modified: Option<SystemTime>,
    /// What a rename keeps: the inode, and the time of creation.
    node: (u64, Option<SystemTime>),
}

impl Identity {
    pub(super) fn of(file: &InputFile) -> Result<Self, Error> {
        let identify = || {
            let metadata = fs::metadata(&file.path)?;
            Ok(Self {
                path: absolute(&file.path),
                content: Fingerprint::of(&file.path, file.bytes)?,
                head: Fingerprint::of_bytes(&head_of(file)?),
                is_archive: file.is_archive(),
                is_rotated_out: false,
                modified: metadata.modified().ok(),
                node: node(&metadata),
            })
        };
        identify().map_err(Error::io(&file.path))
    }

    /// The same file, as it is now.
    pub(super) fn renewed(&self, file: &InputFile) -> Result<Self, Error> {
        match self.is_untouched(file) {
            true => Ok(Self { path: absolute(&file.path), ..self.clone() }),
            false => Self::of(file),
        }
    }

    pub(super) fn is_untouched(&self, file: &InputFile) -> bool {
        fs::metadata(&file.path)
            .is_ok_and(|now| self.has_stamp(file, &now) && node(&now) == self.node)
    }

    /// Whether `file` is this one, perhaps with more at its end, and perhaps compressed since.
    pub(super) fn begins(&self, file: &InputFile) -> Result<bool, Error> {
        let begins = if self.is_untouched(file) {
            Ok(true)
        } else if !self.has_head_of(file) {
            Ok(false)
        } else if self.is_archive {
            self.content.begins(&file.path).map(|same| same && file.bytes >= self.content.length)
        } else {
            unpacks_to(file, self.content)
        };
        begins.map_err(Error::io(&file.path))
    }

    pub(super) fn has_head_of(&self, file: &InputFile) -> bool {
        let is_ours = |head: Vec<u8>| {
            head.get(..self.head.length as usize).map(Fingerprint::of_bytes) == Some(self.head)
        };
        head_of(file).is_ok_and(is_ours)
    }

    /// Whether the file at `path` was written after this one.
    pub(super) fn is_older(&self, path: &Path) -> bool {
        self.modified < fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
    }

    /// Whether `file` has this one's length and time of writing, which a move to another disk keeps.
    pub(super) fn has_stamp_of(&self, file: &InputFile) -> bool {
        fs::metadata(&file.path).is_ok_and(|now| self.has_stamp(file, &now))
    }

    fn has_stamp(&self, file: &InputFile, metadata: &Metadata) -> bool {
        let modified = metadata.modified().ok();
        file.bytes == self.content.length && modified.is_some() && modified == self.modified
    }

    /// Lets the file change from `line` on, provided that its first `consumed` bytes lie before.
    pub(super) fn forget_from(&mut self, line: u64, consumed: u64) -> io::Result<()> {
        let path = Path::new(&self.path);
        if self.is_archive || !self.content.begins(path)? {
            return Ok(());
        }
        let (mut text, mut kept) = (BufReader::new(File::open(path)?), 0);
        for _ in 1..line {
            kept += text.skip_until(b'\n')? as u64;
        }
        if (consumed..self.content.length).contains(&kept) {
            self.content = Fingerprint::of(path, kept)?;
            self.head = Fingerprint::of(path, kept.min(self.head.length))?;
        }
        Ok(())
    }

    pub(super) fn is_same_node(&self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|metadata| node(&metadata) == self.node)
    }

    /// Whether `file`, of which this was taken, has been neither moved away nor emptied since.
    pub(super) fn is_in_place(&self, file: &InputFile) -> bool {
        let is_same = |now: Metadata| node(&now) == self.node && now.len() >= file.bytes;
        fs::metadata(&file.path).is_ok_and(is_same) && (self.is_archive || self.has_head_of(file))
    }
}

pub(super) fn head_of(file: &InputFile) -> io::Result<Vec<u8>> {
    if !file.is_archive() {
        return read_at(&file.path, 0, HEAD_BYTES.min(file.bytes));
    }
    let mut head = Vec::new();
    unpack(File::open(&file.path)?)?.take(HEAD_BYTES).read_to_end(&mut head).map(|_| head)
}

/// Whether `file`, once decompressed if it is an archive, starts with `content`.
pub(super) fn unpacks_to(file: &InputFile, content: Fingerprint) -> io::Result<bool> {
    if !file.is_archive() {
        return Ok(file.bytes >= content.length && content.begins(&file.path)?);
    }
    let (mut stream, mut position) = (unpack(File::open(&file.path)?)?, 0);
    content.matches(|start, sample| {
        io::copy(&mut stream.by_ref().take(start - position), &mut io::sink())?;
        position = start + sample.len() as u64;
        stream.read_exact(sample)
    })
}

fn node(metadata: &Metadata) -> (u64, Option<SystemTime>) {
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(metadata);
    #[cfg(not(unix))]
    let inode = 0;
    (inode, metadata.created().ok())
}

pub(super) fn absolute(path: &Path) -> String {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).to_string_lossy().into_owned()
}
