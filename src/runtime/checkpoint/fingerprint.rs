//! Knows a file again by its content.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Up to this length every byte counts. A longer file is sampled, so that it is not read again.
const WHOLE_BYTES: u64 = 8 << 20;
const SAMPLES: u64 = 256;
const SAMPLE_BYTES: u64 = 4096;

/// The first `length` bytes of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    pub length: u64,
    crc32: u32,
}

impl Fingerprint {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self { length: bytes.len() as u64, crc32: crc32fast::hash(bytes) }
    }

    pub fn of(path: &Path, length: u64) -> io::Result<Self> {
        Self::of_samples(length, samples_of(File::open(path)?))
    }

    /// Whether the file at `path` starts with these bytes.
    pub fn begins(&self, path: &Path) -> io::Result<bool> {
        match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            file => self.matches(samples_of(file?)),
        }
    }

    /// Whether a stream starts with these bytes. `read` fills each sample, at rising offsets.
    pub fn matches(&self, read: impl FnMut(u64, &mut [u8]) -> io::Result<()>) -> io::Result<bool> {
        match Self::of_samples(self.length, read) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            found => Ok(found? == *self),
        }
    }

    fn of_samples(
        length: u64,
        mut read: impl FnMut(u64, &mut [u8]) -> io::Result<()>,
    ) -> io::Result<Self> {
        let (samples, size) =
            if length <= WHOLE_BYTES { (1, length) } else { (SAMPLES, SAMPLE_BYTES) };
        let (mut sample, mut hasher) = (vec![0; size as usize], crc32fast::Hasher::new());
        for number in 0..samples {
            let start =
                u128::from(length - size) * u128::from(number) / u128::from((samples - 1).max(1));
            read(start as u64, &mut sample)?;
            hasher.update(&sample);
        }
        Ok(Self { length, crc32: hasher.finalize() })
    }
}

fn samples_of(mut file: File) -> impl FnMut(u64, &mut [u8]) -> io::Result<()> {
    move |start, sample| file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(sample))
}
