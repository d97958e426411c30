//! Standard output, a pipe or a device: what is written there cannot be taken back.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::runtime::{Error, OutputState, Sink, Writing};

pub(super) struct StreamSink {
    /// `None` is standard output.
    device: Option<PathBuf>,
    writer: BufWriter<Box<dyn Write + Send>>,
    has_header: bool,
}

impl StreamSink {
    pub fn new(device: Option<PathBuf>) -> Self {
        Self {
            device,
            writer: BufWriter::with_capacity(1 << 16, Box::new(io::stdout())),
            has_header: false,
        }
    }
}

impl Sink for StreamSink {
    fn open(&mut self, _: &OutputState, _: Writing) -> Result<(), Error> {
        if let Some(path) = &self.device {
            *self.writer.get_mut() = Box::new(File::create(path).map_err(Error::io(path))?);
        }
        Ok(())
    }

    fn write(&mut self, _: u64, header: &[u8], pieces: &[&[u8]]) -> Result<(), Error> {
        let header = (!std::mem::replace(&mut self.has_header, true)).then_some(&header);
        let written =
            header.into_iter().chain(pieces).try_for_each(|piece| self.writer.write_all(piece));
        let name = self.device.as_deref().unwrap_or(Path::new("standard output"));
        written.and_then(|()| self.writer.flush()).map_err(Error::io(name))
    }
}
