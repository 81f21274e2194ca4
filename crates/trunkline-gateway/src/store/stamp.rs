//! Telling that a file was written or replaced, without opening it.

use std::fs::Metadata;
use std::time::SystemTime;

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
