//! `run --report`: one page of charts, which needs nothing but itself.

mod chart;
mod graph;
mod history;
mod page;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

pub use self::history::History;
pub use self::page::Page;
use super::{Failure, failed_to_write};

pub fn write(page: &Page, path: &Path, overwrite: bool) -> Result<(), Failure> {
    let html = page.render().map_err(io::Error::other);
    html.and_then(|html| save(html.as_bytes(), path, overwrite)).map_err(failed_to_write(path))
}

/// The page appears whole or not at all.
fn save(html: &[u8], path: &Path, overwrite: bool) -> io::Result<()> {
    if path.exists() && !path.is_file() {
        return fs::write(path, html);
    }
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut hidden = tempfile::Builder::new()
        .prefix(".ebbtide-")
        .make_in(target.parent().unwrap_or(Path::new("")), |path| File::create_new(path))?;
    hidden.write_all(html)?;
    if overwrite { hidden.persist(target) } else { hidden.persist_noclobber(target) }?;
    Ok(())
}
