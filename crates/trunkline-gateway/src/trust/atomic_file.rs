//! Atomic writes under a lock, for files that several processes change.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// `None` if there is no such file. A dangling link is an error, not a missing file.
pub(crate) fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        Err(error) => Err(error),
        Ok(metadata) if metadata.is_file() => fs::read(path).map(Some),
        Ok(_) => Err(io::Error::other("it is not a regular file")),
    }
}

/// An exclusive lock on writing a file, until this is dropped.
pub(crate) struct FileLock {
    path: PathBuf,
    _held: File,
}

impl FileLock {
    pub(crate) fn take(path: &Path) -> io::Result<Self> {
        // A link is written through, not replaced.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let directory = path.parent().unwrap_or(&path);
        fs::create_dir_all(directory)?;
        // Lock the directory, since each write replaces the file itself.
        #[cfg(unix)]
        let held = File::open(directory)?;
        #[cfg(not(unix))]
        let held = File::create(path.with_added_extension("turn"))?;
        let since = Instant::now();
        loop {
            match held.try_lock() {
                Ok(()) => return Ok(Self { path, _held: held }),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(_) if since.elapsed() < LOCK_TIMEOUT => std::thread::sleep(RETRY_INTERVAL),
                Err(_) => {
                    let cause =
                        format!("another process has locked its directory for {LOCK_TIMEOUT:?}");
                    return Err(io::Error::other(cause));
                }
            }
        }
    }

    pub(crate) fn write(&self, text: &str) -> io::Result<()> {
        let mut temp_file = self.temp_file()?;
        temp_file.write_all(text.as_bytes())?;
        temp_file.as_file().sync_all()?;
        temp_file.persist(&self.path).map(drop).map_err(|refused| refused.error)
    }

    /// An empty file beside it with the same permissions, to be renamed over it.
    pub(crate) fn temp_file(&self) -> io::Result<NamedTempFile> {
        let permissions = fs::metadata(&self.path).map(|it| it.permissions()).ok();
        if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
            return Err(io::Error::other("it is read-only"));
        }
        let directory = self.path.parent().unwrap_or(&self.path);
        let temp_file =
            tempfile::Builder::new().make_in(directory, |path| File::create_new(path))?;
        permissions.map(|it| temp_file.as_file().set_permissions(it)).transpose()?;
        Ok(temp_file)
    }
}
