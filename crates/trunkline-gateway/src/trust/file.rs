//! Files that several processes change, one at a time, and that a reader never sees half written.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

const PATIENCE: Duration = Duration::from_secs(10);
const BETWEEN_TRIES: Duration = Duration::from_millis(10);

/// `None` if there is no such file. A link that leads nowhere is a fault, not a fresh start.
pub(super) fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        Err(error) => Err(error),
        Ok(metadata) if metadata.is_file() => fs::read(path).map(Some),
        Ok(_) => Err(io::Error::other("it is not a regular file")),
    }
}

/// The right to write a file, until this is dropped.
pub(super) struct Turn {
    path: PathBuf,
    _held: File,
}

impl Turn {
    pub(super) fn take(path: &Path) -> io::Result<Self> {
        // A link is written through, not replaced.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let directory = path.parent().unwrap_or(&path);
        fs::create_dir_all(directory)?;
        // Not the file itself, since each write makes that a new one.
        #[cfg(unix)]
        let held = File::open(directory)?;
        #[cfg(not(unix))]
        let held = File::create(path.with_added_extension("turn"))?;
        let since = Instant::now();
        loop {
            match held.try_lock() {
                Ok(()) => return Ok(Self { path, _held: held }),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(_) if since.elapsed() < PATIENCE => std::thread::sleep(BETWEEN_TRIES),
                Err(_) => {
                    let cause =
                        format!("another process has locked its directory for {PATIENCE:?}");
                    return Err(io::Error::other(cause));
                }
            }
        }
    }

    pub(super) fn write(&self, text: &str) -> io::Result<()> {
        let mut draft = self.draft()?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(&self.path).map(drop).map_err(|refused| refused.error)
    }

    /// An empty file that could take its place.
    pub(super) fn draft(&self) -> io::Result<NamedTempFile> {
        let permissions = fs::metadata(&self.path).map(|it| it.permissions()).ok();
        if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
            return Err(io::Error::other("it is read-only"));
        }
        let directory = self.path.parent().unwrap_or(&self.path);
        let draft = tempfile::Builder::new().make_in(directory, |path| File::create_new(path))?;
        permissions.map(|it| draft.as_file().set_permissions(it)).transpose()?;
        Ok(draft)
    }
}
