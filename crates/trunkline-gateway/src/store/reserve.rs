//! A file that holds some room on the disk, so that a token can be revoked when the rest is full.
//!
//! The command that revokes empties the file, keeps it locked while it works, and fills it again
//! with what is left. The audit log isn't written while the file is short, or it would take that room.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::open_private;

/// A revocation needs about 64 KiB while it runs, and keeps a block or two.
const SIZE: u64 = 256 << 10;

/// The reserve of one state directory.
#[derive(Debug, Clone)]
pub(crate) struct Reserve {
    path: PathBuf,
    /// Whether this process may use the room for audit records too.
    has_room_to_spare: bool,
}

/// The emptied file, locked. Dropping this fills it again.
#[derive(Debug)]
pub(crate) struct Released(File);

impl Reserve {
    pub(crate) fn of(directory: &Path) -> Self {
        Self { path: directory.join("reserve"), has_room_to_spare: false }
    }

    /// Creates and fills the file, as far as there is room.
    pub(crate) fn create(&self) -> io::Result<()> {
        open_private(&self.path)?;
        self.hold().map(drop)
    }

    /// Gives up the room, if there is not as much beside it.
    pub(crate) fn release_if_full(&mut self) -> io::Result<Option<Released>> {
        let file = File::options().append(true).open(&self.path)?;
        file.lock()?;
        if try_writing(self.path.parent().unwrap_or(&self.path), SIZE).is_ok() {
            return Ok(None);
        }
        // Records stay on the disk, and mustn't use up what later revocations need.
        self.has_room_to_spare = file.metadata()?.len() > SIZE / 2;
        file.set_len(0)?;
        Ok(Some(Released(file)))
    }

    pub(crate) fn is_short(&self) -> bool {
        !self.has_room_to_spare && self.path.metadata().is_ok_and(|file| file.len() < SIZE)
    }

    /// Fills the file, which nobody can release until the result is dropped. It fails if the disk
    /// has no room for that, or a revocation is using the room.
    pub(crate) fn hold(&self) -> io::Result<Option<File>> {
        let file = File::options().append(true).open(&self.path).ok();
        let Some(file) = file.filter(|_| !self.has_room_to_spare) else { return Ok(None) };
        match file.try_lock() {
            Ok(()) => fill(&file, SIZE).map(|()| Some(file)),
            Err(_) if self.is_short() => Err(ErrorKind::StorageFull.into()),
            Err(_) => Ok(None),
        }
    }
}

impl Drop for Released {
    fn drop(&mut self) {
        let _the_disk_may_still_be_full = fill(&self.0, SIZE);
    }
}

/// Whether a new file in `directory` takes so many bytes. It leaves nothing behind.
pub(crate) fn try_writing(directory: &Path, bytes: u64) -> io::Result<()> {
    fill(&tempfile::tempfile_in(directory)?, bytes)
}

/// With random bytes, since a file system may store zeros in no room at all.
fn fill(mut file: &File, size: u64) -> io::Result<()> {
    let mut missing = vec![0; size.saturating_sub(file.metadata()?.len()) as usize];
    getrandom::fill(&mut missing).map_err(|error| io::Error::other(error.to_string()))?;
    file.write_all(&missing)
}
