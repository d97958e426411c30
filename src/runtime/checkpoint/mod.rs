//! A checkpoint's folder: the manifest, the packs of segments that it lists, and a lock.

mod fingerprint;
mod manifest;
mod view;

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

pub(super) use self::fingerprint::Fingerprint;
use self::manifest::{MANIFEST, MANIFEST_DRAFT};
pub(super) use self::manifest::{Manifest, StoredOperator};
pub use self::view::{Checkpoint, FilePosition};
use super::Error;
use crate::state::{PACK_EXTENSION, durable};

const LOCK: &str = "lock";

/// The right to change a checkpoint. One process of one run has it.
pub(super) struct Folder {
    path: PathBuf,
    /// Empty until there has been a manifest, so that a lost one is noticed.
    lock: File,
}

impl Folder {
    /// Makes or locks the folder, and checks all that is in it.
    pub fn open(path: &Path) -> Result<(Self, Option<Manifest>), Error> {
        create_private(path).map_err(Error::io(path))?;
        let names = names_in(path)?;
        let is_ours =
            |name: &String| [LOCK, MANIFEST, MANIFEST_DRAFT].contains(&&**name) || is_pack(name);
        if !names.iter().any(is_ours)
            && names.iter().any(|name| !name.starts_with('.') && name != "lost+found")
        {
            return Err(Error::Refused(format!(
                "{} holds other files; give the checkpoint a folder of its own",
                path.display()
            )));
        }

        let lock = File::options()
            .append(true)
            .create(true)
            .open(path.join(LOCK))
            .map_err(Error::io(path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::CheckpointInUse(path.to_owned()),
            TryLockError::Error(source) => Error::Io { path: path.join(LOCK), source },
        })?;
        let folder = Self { path: path.to_owned(), lock };
        let manifest = Manifest::read(path)?;
        if manifest.is_none()
            && (folder.has_had_manifest()? || names.iter().any(|name| is_pack(name)))
        {
            let problem = "the checkpoint is damaged: this file is missing".to_owned();
            return Err(Error::Checkpoint { path: path.join(MANIFEST), problem });
        }
        for piece in manifest.iter().flat_map(Manifest::pieces) {
            piece.bytes(path).map_err(Error::damaged)?;
        }
        Ok((folder, manifest))
    }

    /// Makes `manifest` the checkpoint, and deletes the packs that it does not need.
    pub fn commit(&mut self, manifest: &Manifest) -> Result<(), Error> {
        manifest.write(&self.path)?;
        if !self.has_had_manifest()? {
            let path = self.path.join(LOCK);
            let marked =
                durable::write(&mut self.lock, &path, b"This folder is an ebbtide checkpoint.\n");
            marked.and_then(|()| durable::sync(&self.lock, &path)).map_err(Error::io(&path))?;
        }
        let needed: HashSet<&str> = manifest.pieces().map(|piece| &*piece.file).collect();
        for name in names_in(&self.path)?
            .iter()
            .filter(|name| is_pack(name) && !needed.contains(name.as_str()))
        {
            fs::remove_file(self.path.join(name)).map_err(Error::io(self.path.join(name)))?;
        }
        Ok(())
    }

    fn has_had_manifest(&self) -> Result<bool, Error> {
        Ok(self.lock.metadata().map_err(Error::io(self.path.join(LOCK)))?.len() > 0)
    }
}

/// State holds values of the input, which others may have no right to read.
fn create_private(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder.parent().unwrap_or(folder))?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

fn is_pack(name: &str) -> bool {
    Path::new(name).extension().is_some_and(|extension| extension == PACK_EXTENSION)
}

fn names_in(folder: &Path) -> Result<Vec<String>, Error> {
    durable::names_in(folder).map_err(Error::io(folder))
}
