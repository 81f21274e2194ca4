//! The files of the chain that this process writes.
//!
//! They are only appended to. A write that stops halfway resumes from that byte, so a
//! reader sees whole lines and at most an unfinished last one.

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) const DIRECTORY: &str = "audit";
pub(super) const EXTENSION: &str = "jsonl";
/// How often to check that the file is still in place, so that not every write pays for that.
const CHECK_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct ChainFiles {
    pub(super) directory: PathBuf,
    chain: String,
    file_size: usize,
    current: Option<OpenFile>,
    /// Full files and changed directories that may not be on the disk yet.
    unsynced: Vec<Arc<File>>,
}

struct OpenFile {
    path: PathBuf,
    file: Arc<File>,
    size: usize,
    is_mid_write: bool,
    checked_at: Instant,
}

impl ChainFiles {
    pub(super) fn new(directory: PathBuf, chain: String, file_size: usize) -> Self {
        Self { directory, chain, file_size, current: None, unsynced: Vec::new() }
    }

    /// Removes from `lines` what it writes. `first` is the number of their first record.
    pub(super) fn write(&mut self, lines: &mut Vec<u8>, first: u64) -> io::Result<()> {
        let retired = self.current.take_if(|it| {
            !it.is_mid_write && (it.size >= self.file_size || it.was_removed_or_replaced())
        });
        self.unsynced.extend(retired.map(|it| it.file));
        let current = self.current.take().map_or_else(|| self.create(first), Ok)?;
        let current = self.current.insert(current);
        let before = lines.len();
        let result = drain(lines, &*current.file);
        current.size += before - lines.len();
        current.is_mid_write = result.is_err();
        result
    }

    /// What must be synced for all that is written to be on the disk.
    pub(super) fn to_sync(&self) -> Vec<Arc<File>> {
        self.unsynced.iter().chain(self.current.as_ref().map(|it| &it.file)).cloned().collect()
    }

    /// Forgets the files from `to_sync`, except the last, which may have grown since.
    pub(super) fn synced(&mut self, files: &[Arc<File>]) {
        let finished = files.split_last().map_or(&[][..], |(_, finished)| finished);
        self.unsynced.retain(|file| !finished.iter().any(|it| Arc::ptr_eq(it, file)));
    }

    fn create(&mut self, first: u64) -> io::Result<OpenFile> {
        let (mut directory, mut options) = (DirBuilder::new(), OpenOptions::new());
        #[cfg(unix)]
        {
            use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
            directory.mode(0o700);
            options.mode(0o600);
        }
        directory.recursive(true).create(&self.directory)?;
        let path = self.directory.join(format!("{}.{first:012}.{EXTENSION}", self.chain));
        let file = options.append(true).create_new(true).open(&path)?;

        // A new file is durable once its directory is synced. Not every platform can open one.
        let directories = self.directory.ancestors().take(if first == 1 { 2 } else { 1 });
        self.unsynced.extend(directories.filter_map(|it| File::open(it).ok()).map(Arc::new));
        let (file, checked_at) = (Arc::new(file), Instant::now());
        Ok(OpenFile { path, file, size: 0, is_mid_write: false, checked_at })
    }
}

impl OpenFile {
    /// Records appended to a deleted or replaced file would be lost silently.
    fn was_removed_or_replaced(&mut self) -> bool {
        if self.checked_at.elapsed() < CHECK_INTERVAL {
            return false;
        }
        self.checked_at = Instant::now();
        let marks = |it: io::Result<Metadata>| it.ok().map(|it| (it.len(), it.modified().ok()));
        marks(self.path.metadata()) != marks(self.file.metadata())
    }
}

fn drain(lines: &mut Vec<u8>, mut file: impl Write) -> io::Result<()> {
    while !lines.is_empty() {
        match file.write(lines) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => drop(lines.drain(..written)),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
