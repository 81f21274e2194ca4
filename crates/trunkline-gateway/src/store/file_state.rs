//! Detects from its metadata that a file was written or replaced.

use std::fmt;
use std::fs::Metadata;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

/// Equal only for the same file with the same contents.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct FileState {
    pub(super) length: u64,
    modified: Option<SystemTime>,
    /// The inode and when it changed. A copy can keep the time of its original, but not these.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl From<Metadata> for FileState {
    fn from(file: Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            length: file.len(),
            modified: file.modified().ok(),
            #[cfg(unix)]
            inode: (file.ino(), file.ctime(), file.ctime_nsec()),
        }
    }
}

/// Equal for the same file, whatever it holds. The creation time tells apart a reused inode.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct FileId {
    inode: u64,
    created: u128,
}

impl FileId {
    pub(super) fn at(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(&file);
        #[cfg(not(unix))]
        let inode = 0;
        let created = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Some(Self { inode, created: created.unwrap_or_default().as_nanos() })
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.inode, self.created)
    }
}
