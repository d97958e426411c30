//! A file on disk. It is open only while it is read, unless it has to be decoded.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use encoding_rs::{Encoding, UTF_8};

use super::decode::{Compression, cut_short};
use super::{Decoded, Reach};
use crate::runtime::board::lock;

const HEAD_BYTES: u64 = 4096;

pub(crate) struct Stored {
    path: PathBuf,
    bytes: u64,
    encoding: Option<&'static Encoding>,
    /// `None` within, if the file's bytes are its text.
    decoded: OnceLock<Option<Box<Decoded>>>,
    /// The start of the text, so that one read gives the form, the header and the first rows.
    head: Mutex<Option<Vec<u8>>>,
}

impl Stored {
    pub fn new(path: PathBuf, bytes: u64, encoding: Option<&'static Encoding>) -> Self {
        Self { path, bytes, encoding, decoded: OnceLock::new(), head: Mutex::new(None) }
    }

    pub fn decoded(&self) -> Option<&Decoded> {
        self.decoded.get()?.as_deref()
    }

    pub fn inspect(&self) -> io::Result<Option<&Decoded>> {
        if self.decoded.get().is_none() {
            let start = read_at(&self.path, 0, HEAD_BYTES.min(self.bytes))?;
            let is_named_archive =
                self.path.extension().is_some_and(|name| name == "gz" || name == "zst");
            if is_named_archive && start.len() < Compression::MAGIC_BYTES {
                return Err(cut_short());
            }
            let is_archive = Compression::of(&start).is_some();
            let encoding = Encoding::for_bom(&start).map(|(marked, _)| marked).or(self.encoding);
            let is_plain = !is_archive && encoding.is_none_or(|encoding| encoding == UTF_8);
            if is_plain && start.len() as u64 == HEAD_BYTES.min(self.bytes) {
                *lock(&self.head) = Some(start);
            }
            let decoded = || Decoded::new(self.path.clone(), self.bytes, self.encoding, is_archive);
            self.decoded.get_or_init(|| (!is_plain).then(|| Box::new(decoded())));
        }
        Ok(self.decoded())
    }

    pub fn read(&self, from: u64, length: u64, text: &mut Vec<u8>) -> io::Result<Reach> {
        let decoded = self.inspect()?;
        let read = |from, length, text: &mut Vec<u8>| match decoded {
            Some(decoded) => decoded.read(from, length, text),
            None => read_plain(&self.path, self.bytes, from, length, text),
        };
        if from.saturating_add(length) > HEAD_BYTES {
            return Ok(Reach::of(length, read(from, length, text)?));
        }
        let head = match &mut *lock(&self.head) {
            Some(head) => head.clone(),
            absent => {
                let mut head = Vec::new();
                read(0, HEAD_BYTES, &mut head)?;
                absent.insert(head).clone()
            }
        };
        let found = &head[head.len().min(from as usize)..head.len().min((from + length) as usize)];
        text.extend_from_slice(found);
        Ok(Reach::of(length, found.len()))
    }

    pub fn close(&self) {
        *lock(&self.head) = None;
        self.decoded().inspect(|decoded| decoded.close());
    }
}

/// Appends up to `length` bytes of a file that has `bytes`, and returns how many.
pub(super) fn read_plain(
    path: &Path,
    bytes: u64,
    from: u64,
    length: u64,
    text: &mut Vec<u8>,
) -> io::Result<usize> {
    /// Spares readers, which add a little to the text, from moving it.
    const SPARE_BYTES: usize = 128;
    let length = length.min(bytes.saturating_sub(from));
    text.reserve(length as usize + SPARE_BYTES);
    match append_at(path, from, length, text)? {
        found if found as u64 == length => Ok(found),
        _ => Err(io::Error::other("the file became shorter while it was read")),
    }
}

/// Up to `length` of a file's own bytes.
pub(crate) fn read_at(path: &Path, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length as usize);
    append_at(path, offset, length, &mut bytes).map(|_| bytes)
}

fn append_at(path: &Path, offset: u64, length: u64, bytes: &mut Vec<u8>) -> io::Result<usize> {
    let mut file = File::open(path)?;
    if offset > 0 {
        file.seek(SeekFrom::Start(offset))?;
    }
    file.take(length).read_to_end(bytes)
}
