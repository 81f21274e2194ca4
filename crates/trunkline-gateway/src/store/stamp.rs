//! Telling that a file was written or replaced, without opening it.

use std::fmt;
use std::fs::Metadata;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

/// Equal only for one file in one state.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    pub(super) length: u64,
    modified: Option<SystemTime>,
    /// The inode and when it changed. A copy can keep the time of its original, but not these.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl From<Metadata> for Stamp {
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

/// Equal for one file in any state. The time of its birth tells it from a later one with its inode.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct FileId {
    inode: u64,
    born: u128,
}

impl FileId {
    pub(super) fn at(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(&file);
        #[cfg(not(unix))]
        let inode = 0;
        let born = file.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Some(Self { inode, born: born.unwrap_or_default().as_nanos() })
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.inode, self.born)
    }
}
