//! From stored bytes to UTF-8.

use std::io::{self, BufReader, Cursor, Read};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

pub(super) type Stream = Box<dyn Read + Send>;

/// Stands in the text for bytes that are not in the file's encoding. It is not UTF-8, so its row is bad.
pub(crate) const UNDECODABLE: [u8; 3] = [0xff; 3];

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub const MAGIC_BYTES: usize = 4;

    /// Names are no guide: rotation and downloads change them.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// The bytes of `stored`, decompressed if they are gzip or zstd.
pub(crate) fn unpack(mut stored: impl Read + Send + 'static) -> io::Result<Stream> {
    let mut magic = Vec::new();
    stored.by_ref().take(Compression::MAGIC_BYTES as u64).read_to_end(&mut magic)?;
    let compression = Compression::of(&magic);
    let stored = BufReader::with_capacity(32 << 10, Cursor::new(magic).chain(stored));
    Ok(match compression {
        Some(Compression::Gzip) => Box::new(Archive(flate2::bufread::MultiGzDecoder::new(stored))),
        Some(Compression::Zstd) => Box::new(Archive(zstd::Decoder::with_buffer(stored)?)),
        None => Box::new(stored),
    })
}

/// The text of `stored`. A byte-order mark overrules `encoding`; UTF-8 passes through unchecked.
pub(super) fn decode(
    stored: impl Read + Send + 'static,
    encoding: Option<&'static Encoding>,
) -> io::Result<Stream> {
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(encoding).bom_override(true).utf8_passthru(encoding.is_none());
    let text = builder.build(unpack(stored)?);
    // UTF-16, which is never an output encoding, may well hold a U+FFFD of its own.
    Ok(match encoding.is_some_and(|encoding| encoding.output_encoding() == encoding) {
        true => Box::new(BufReader::new(Marked(text))),
        false => Box::new(text),
    })
}

/// Marks where a decoder has put U+FFFD. Given a buffer of some size, a decoder splits no character.
struct Marked<R>(R);

impl<R: Read> Read for Marked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, mut at) = (self.0.read(buffer)?, 0);
        while let Some(found) = memchr::memmem::find(&buffer[at..count], "\u{fffd}".as_bytes()) {
            at += found;
            buffer[at..at + UNDECODABLE.len()].copy_from_slice(&UNDECODABLE);
        }
        Ok(count)
    }
}

pub(super) fn cut_short() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the archive is cut short")
}

/// Puts a decompressor's errors in plain words.
struct Archive<R>(R);

impl<R: Read> Read for Archive<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            _ if error.raw_os_error().is_some() => error,
            io::ErrorKind::UnexpectedEof => cut_short(),
            _ => io::Error::new(
                io::ErrorKind::InvalidData,
                format!("the archive is damaged: {error}"),
            ),
        })
    }
}
