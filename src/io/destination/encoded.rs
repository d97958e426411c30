//! A sink for a format whose bytes depend on more than one block, as a table's or Parquet's do.

use std::path::Path;

use crate::runtime::{Error, OutputState, Sink, Writing};

/// Turns what the workers have formatted into the bytes for `out`. Its methods mirror a [`Sink`]'s.
pub(crate) trait Encoding: Send + 'static {
    /// Refuses a way of writing that the format does not allow.
    fn check(&self, _writing: Writing) -> Result<(), Error> {
        Ok(())
    }

    fn write(
        &mut self,
        out: &mut dyn Sink,
        batch: u64,
        header: &[u8],
        pieces: &[&[u8]],
    ) -> Result<(), Error>;

    fn replace(
        &mut self,
        out: &mut dyn Sink,
        batch: u64,
        header: &[u8],
        pieces: &[&[u8]],
    ) -> Result<(), Error> {
        self.write(out, batch, header, pieces)
    }

    /// Writes all that it holds back, as a commit follows.
    fn prepare(&mut self, _out: &mut dyn Sink) -> Result<(), Error> {
        Ok(())
    }

    fn finish(&mut self, out: &mut dyn Sink, header: &[u8]) -> Result<(), Error>;
}

pub(crate) struct Encoded<E> {
    pub encoding: E,
    pub out: Box<dyn Sink>,
}

impl<E: Encoding> Sink for Encoded<E> {
    fn path(&self) -> Option<&Path> {
        self.out.path()
    }

    fn continues(&self, state: &OutputState) -> Result<bool, Error> {
        self.encoding.check(Writing { is_durable: true, ..Writing::default() })?;
        self.out.continues(state)
    }

    fn check_free(&self, writing: Writing) -> Result<(), Error> {
        self.encoding.check(writing)?;
        self.out.check_free(writing)
    }

    fn rewind(&self, state: &OutputState) -> Result<(), Error> {
        self.out.rewind(state)
    }

    fn open(&mut self, state: &OutputState, writing: Writing) -> Result<(), Error> {
        self.out.open(state, writing)
    }

    fn write(&mut self, batch: u64, header: &[u8], pieces: &[&[u8]]) -> Result<(), Error> {
        self.encoding.write(&mut *self.out, batch, header, pieces)
    }

    fn replace(&mut self, batch: u64, header: &[u8], pieces: &[&[u8]]) -> Result<(), Error> {
        self.encoding.replace(&mut *self.out, batch, header, pieces)
    }

    fn finish(&mut self, header: &[u8]) -> Result<(), Error> {
        self.encoding.finish(&mut *self.out, header)
    }

    fn prepare(&mut self) -> Result<OutputState, Error> {
        self.encoding.prepare(&mut *self.out)?;
        self.out.prepare()
    }

    fn clear_earlier_run(&self) -> Result<(), Error> {
        self.out.clear_earlier_run()
    }

    fn publish(&mut self) -> Result<(), Error> {
        self.out.publish()
    }

    fn holds_rows_back(&self) -> bool {
        self.out.holds_rows_back()
    }

    fn is_one_file(&self) -> bool {
        self.out.is_one_file()
    }
}
