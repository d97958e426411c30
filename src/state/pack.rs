//! Pack files: what one worker adds to a checkpoint for one operator, as checksummed pieces.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::durable;

pub(crate) const PACK_EXTENSION: &str = "segments";

/// A checkpoint's file could not be read or written.
#[derive(Debug)]
pub(crate) struct StoreError {
    pub path: PathBuf,
    pub source: io::Error,
}

/// One value in a pack file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Piece {
    pub file: String,
    pub offset: u64,
    pub length: u64,
    pub crc32: u32,
}

impl Piece {
    /// Its bytes, checked against its checksum.
    pub fn bytes(&self, folder: &Path) -> Result<Vec<u8>, StoreError> {
        let path = folder.join(&self.file);
        let read = || {
            let (mut file, mut bytes) =
                (File::open(&path)?, Vec::with_capacity(self.length as usize));
            file.seek(SeekFrom::Start(self.offset))?;
            file.take(self.length).read_to_end(&mut bytes)?;
            if (bytes.len() as u64) < self.length {
                return Err(io::Error::other("the file is cut short"));
            } else if crc32fast::hash(&bytes) != self.crc32 {
                return Err(io::Error::other("its checksum does not match"));
            }
            Ok(bytes)
        };
        read().map_err(|source| StoreError { path: path.clone(), source })
    }

    pub fn read<T: DeserializeOwned>(&self, folder: &Path) -> Result<T, StoreError> {
        decode(&self.bytes(folder)?)
            .map_err(|source| StoreError { path: folder.join(&self.file), source })
    }
}

pub(crate) fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_extend(value, Vec::new())
        .map_err(|error| io::Error::other(format!("cannot store the state: {error}")))
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Ok(value),
        _ => Err(io::Error::other("it holds state of another type")),
    }
}

/// The file is made when the first piece comes.
pub(crate) struct PackWriter {
    path: PathBuf,
    name: String,
    file: Option<File>,
    length: u64,
}

impl PackWriter {
    pub fn new(folder: &Path, stem: &str) -> Self {
        let name = format!("{stem}.{PACK_EXTENSION}");
        Self { path: folder.join(&name), name, file: None, length: 0 }
    }

    pub fn add(&mut self, value: &impl Serialize) -> Result<Piece, StoreError> {
        self.append(value).map_err(|source| StoreError { path: self.path.clone(), source })
    }

    fn append(&mut self, value: &impl Serialize) -> io::Result<Piece> {
        let bytes = encode(value)?;
        let file = match &mut self.file {
            Some(file) => file,
            unopened => unopened.insert(File::create_new(&self.path)?),
        };
        durable::write(file, &self.path, &bytes)?;
        let (offset, length) = (self.length, bytes.len() as u64);
        self.length += length;
        Ok(Piece { file: self.name.clone(), offset, length, crc32: crc32fast::hash(&bytes) })
    }

    pub fn finish(self) -> Result<(), StoreError> {
        let synced = self.file.map_or(Ok(()), |file| durable::sync(&file, &self.path));
        synced.map_err(|source| StoreError { path: self.path, source })
    }
}
