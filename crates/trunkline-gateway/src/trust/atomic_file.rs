//! Atomic writes under a lock, for files that several processes change.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;
use tempfile::NamedTempFile;

const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// `None` if there is no such file. A dangling link is an error, not a missing file.
pub(crate) fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let Some(mut file) = open(path)? else { return Ok(None) };
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

pub(super) fn open(path: &Path) -> io::Result<Option<File>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        Err(error) => Err(error),
        Ok(metadata) if metadata.is_file() => File::open(path).map(Some),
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

    pub(crate) fn write_json(&self, contents: &impl Serialize) -> io::Result<()> {
        self.write(|out| Ok(serde_json::to_writer(out, contents)?))
    }

    /// Replaces the file with what `write` writes, which is never held in memory as a whole.
    pub(super) fn write<T>(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut out = BufWriter::new(self.temp_file()?);
        let result = write(&mut out)?;
        let temp_file = out.into_inner()?;
        temp_file.as_file().sync_all()?;
        temp_file.persist(&self.path).map_err(|refused| refused.error)?;
        Ok(result)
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
