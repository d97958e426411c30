//! One input file, as far as it went when it was listed.

use std::any::Any;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use encoding_rs::Encoding;

use super::rotation::original_name;
use super::text::{Decoded, Pipe, Reach, Stored};
use crate::runtime::Error;

/// A table's path, which a job that follows its input lists again and again.
pub(crate) trait Listing: Send + Sync {
    fn files(self: Arc<Self>) -> Result<Vec<InputFile>, Error>;

    /// Whether it would list a file at `path`, or the files of a folder there. `path` has no links.
    fn covers(&self, path: &Path) -> bool;

    /// That of text without a byte-order mark, unless it is UTF-8.
    fn encoding(&self) -> Option<&'static Encoding>;
}

/// Offsets are into the file's text: its UTF-8, after any decompression and decoding.
#[derive(Clone)]
pub(crate) struct InputFile {
    pub path: PathBuf,
    /// The length on disk, beyond which nothing is read. Only a plain file's text is as long.
    pub bytes: u64,
    /// When it was last written or renamed.
    pub(super) changed: Option<SystemTime>,
    /// Whether it may still be written, so that its last record may be unfinished.
    pub(super) may_grow: bool,
    pub(crate) listing: Option<Arc<dyn Listing>>,
    content: Content,
    notes: Arc<OnceLock<Box<dyn Any + Send + Sync>>>,
}

#[derive(Clone)]
enum Content {
    /// Known to its source alone.
    Opaque,
    Stored(Arc<Stored>),
    Pipe(Arc<Pipe>),
}

impl InputFile {
    /// A file that its source reads without help.
    pub fn new(path: PathBuf, bytes: u64) -> Self {
        let (content, notes) = (Content::Opaque, Arc::default());
        Self { path, bytes, changed: None, may_grow: false, listing: None, content, notes }
    }

    pub fn stored(path: PathBuf, metadata: &Metadata, listing: Arc<dyn Listing>) -> Self {
        let stored = Stored::new(path.clone(), metadata.len(), listing.encoding());
        Self {
            changed: changed(metadata),
            listing: Some(listing),
            content: Content::Stored(Arc::new(stored)),
            ..Self::new(path, metadata.len())
        }
    }

    /// A named pipe or, without a path, standard input.
    pub fn piped(path: Option<PathBuf>, encoding: Option<&'static Encoding>) -> Self {
        let name = path.clone().unwrap_or_else(|| "standard input".into());
        let content = Content::Pipe(Pipe::shared(path, encoding));
        Self { may_grow: true, content, ..Self::new(name, 0) }
    }

    /// The extension under any `.gz`, `.zst` or rotation's number, in lower case.
    #[cfg_attr(not(feature = "sql"), expect(dead_code, reason = "only SQL infers a format"))]
    pub fn format_extension(&self) -> Option<String> {
        let name = self.path.file_name()?.to_str()?.to_ascii_lowercase();
        Some(original_name(&name).rsplit_once('.')?.1.to_owned())
    }

    /// Appends up to `length` bytes of text, from the offset `from`.
    pub fn read_text(&self, from: u64, length: u64, text: &mut Vec<u8>) -> Result<Reach, Error> {
        let reach = match &self.content {
            Content::Opaque => Ok(Reach::End),
            Content::Stored(stored) => stored.read(from, length, text),
            Content::Pipe(pipe) if !pipe.is_claimed() => pipe.peek(from, length, text),
            Content::Pipe(pipe) => pipe.read(from, length, self.bytes, text),
        };
        Ok(match reach.map_err(Error::io(&self.path))? {
            Reach::End if self.is_growing() => Reach::EndForNow,
            reach => reach,
        })
    }

    /// What the file's source has worked out about it, such as its header. `find` runs until it succeeds.
    pub fn notes<T: Any + Send + Sync>(
        &self,
        find: impl FnOnce() -> Result<T, Error>,
    ) -> Result<&T, Error> {
        if self.notes.get().is_none() {
            let found = find()?;
            self.notes.get_or_init(|| Box::new(found));
        }
        Ok(self.notes.get().and_then(|notes| notes.downcast_ref()).expect("a file has one source"))
    }

    pub fn error(&self, problem: String) -> Error {
        Error::BadFile { file: self.path.display().to_string(), problem }
    }

    pub fn is_pipe(&self) -> bool {
        self.pipe().is_some()
    }

    pub(super) fn pipe(&self) -> Option<&Arc<Pipe>> {
        if let Content::Pipe(pipe) = &self.content { Some(pipe) } else { None }
    }

    /// The same pipe, once `bytes` have come through it.
    pub(super) fn extended(&self, bytes: u64, may_grow: bool, keeps_notes: bool) -> Self {
        let notes = if keeps_notes { Arc::clone(&self.notes) } else { Arc::default() };
        Self { bytes, may_grow, notes, ..self.clone() }
    }

    /// Another file of the same table, if there is one at `path`.
    pub(super) fn sibling(&self, path: PathBuf) -> Option<Self> {
        let metadata = path.metadata().ok().filter(Metadata::is_file)?;
        let sibling = Self::stored(path, &metadata, Arc::clone(self.listing.as_ref()?));
        Some(Self { may_grow: self.may_grow, ..sibling })
    }

    /// Looks at how the file is stored, which is taken to be plain until then.
    pub(super) fn inspect(&self) -> Result<(), Error> {
        let Content::Stored(stored) = &self.content else { return Ok(()) };
        stored.inspect().map(drop).map_err(Error::io(&self.path))
    }

    /// Its text, if that can only be had in order.
    pub(super) fn decoded(&self) -> Option<&Decoded> {
        if let Content::Stored(stored) = &self.content { stored.decoded() } else { None }
    }

    pub(super) fn is_archive(&self) -> bool {
        self.inspect().is_ok() && self.decoded().is_some_and(Decoded::is_archive)
    }

    /// An archive is whole or an error, so nothing in it waits.
    pub(super) fn is_growing(&self) -> bool {
        self.may_grow
            && self.pipe().is_none_or(|pipe| pipe.is_claimed())
            && !self.decoded().is_some_and(Decoded::is_archive)
    }

    /// The length of the text. For a decoded file it is a guess until its end has been read.
    pub(super) fn text_bytes(&self) -> u64 {
        self.decoded().map_or(self.bytes, Decoded::likely_length)
    }

    /// How many of the file's bytes go into its text up to `offset`, which has been read.
    pub(super) fn bytes_before(&self, offset: u64) -> u64 {
        self.decoded().map_or(offset, |decoded| decoded.bytes_before(offset))
    }

    /// The text before `offset` will not be asked for again, and that after it will.
    pub(super) fn keep_from(&self, offset: u64) {
        self.decoded().inspect(|decoded| decoded.keep_from(offset));
        self.pipe().inspect(|pipe| pipe.keep_from(offset));
    }

    /// Frees what reading holds: memory, and perhaps an open file.
    pub(super) fn close(&self) {
        if let Content::Stored(stored) = &self.content {
            stored.close();
        }
    }

    /// Whether both come from one look at one file.
    pub(super) fn is_same_view(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.notes, &other.notes)
            && (self.bytes, self.may_grow) == (other.bytes, other.may_grow)
    }
}

#[cfg(unix)]
fn changed(metadata: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let (seconds, nanos) = (metadata.ctime().try_into(), metadata.ctime_nsec().try_into());
    SystemTime::UNIX_EPOCH.checked_add(std::time::Duration::new(seconds.ok()?, nanos.ok()?))
}

#[cfg(not(unix))]
fn changed(metadata: &Metadata) -> Option<SystemTime> {
    metadata.modified().ok()
}
