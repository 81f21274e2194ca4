//! The files of the chain that this process writes.
//!
//! They are only appended to. A write that stops halfway resumes from that byte, so a
//! reader sees whole lines and at most an unfinished last one.

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::chain::{Batch, Link};
use crate::store::{Reserve, try_writing};

pub(super) const DIRECTORY: &str = "audit";
pub(super) const EXTENSION: &str = "jsonl";
/// How often to check that the file and the reserve are in place, so that not every write pays.
const CHECK_INTERVAL: Duration = Duration::from_millis(10);
/// What a buffer keeps after a burst.
const MAX_IDLE_BUFFER: usize = 256 << 10;

pub(super) struct ChainFiles {
    directory: PathBuf,
    reserve: Reserve,
    /// What is being written. After a failure it has the rest.
    pub(super) batch: Batch,
    chain: String,
    file_size: usize,
    current: Option<OpenFile>,
    /// `None` until a write has succeeded, and again after a failure.
    checked_at: Option<Instant>,
    /// Full files and changed directories that may not be on the disk yet.
    unsynced: Vec<Arc<File>>,
}

struct OpenFile {
    path: PathBuf,
    file: Arc<File>,
    size: usize,
    is_mid_write: bool,
}

impl ChainFiles {
    pub(super) fn new(
        directory: PathBuf,
        reserve: Reserve,
        chain: String,
        file_size: usize,
    ) -> Self {
        let batch = Batch { lines: Vec::new(), last: Link::START, ends_file: false };
        let (current, checked_at, unsynced) = Default::default();
        Self { directory, reserve, batch, chain, file_size, current, checked_at, unsynced }
    }

    /// Removes from the batch what it writes. `first` is the number of its first record.
    pub(super) fn write(&mut self, first: u64, now: Instant) -> io::Result<()> {
        if !self.batch.lines.is_empty() {
            self.write_lines(first, now)?;
        }
        self.batch.lines.shrink_to(MAX_IDLE_BUFFER);
        self.unsynced.extend(self.current.take_if(|_| self.batch.ends_file).map(|it| it.file));
        Ok(())
    }

    /// Fails if the next write would, as far as that shows without making one.
    pub(super) fn check_writable(&self) -> io::Result<()> {
        let _held = self.reserve.hold()?;
        let is_open = self.current.as_ref().is_some_and(|it| !it.was_removed_or_replaced());
        let nearest = self.directory.ancestors().find(|it| it.exists()).unwrap_or(&self.directory);
        // An open file takes writes even where no other can be created.
        try_writing(nearest, 1).or_else(|error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::ReadOnlyFilesystem => {
                Err(error)
            }
            _ if is_open => Ok(()),
            _ => Err(error),
        })
    }

    fn write_lines(&mut self, first: u64, now: Instant) -> io::Result<()> {
        let checked_at = self.checked_at.take();
        let recently = checked_at.filter(|at| now.duration_since(*at) < CHECK_INTERVAL);
        let is_in_doubt = checked_at.is_none() || (recently.is_none() && self.reserve.is_short());
        let _held = is_in_doubt.then(|| self.reserve.hold()).transpose()?;
        let retired = self.current.take_if(|it| {
            let is_gone = recently.is_none() && it.was_removed_or_replaced();
            !it.is_mid_write && (it.size >= self.file_size || is_gone)
        });
        self.unsynced.extend(retired.map(|it| it.file));
        let current = self.current.take().map_or_else(|| self.create(first), Ok)?;
        let (current, lines) = (self.current.insert(current), &mut self.batch.lines);
        let before = lines.len();
        let result = drain(lines, &*current.file);
        current.size += before - lines.len();
        current.is_mid_write = result.is_err();
        result.map(|()| self.checked_at = recently.or(Some(now)))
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
        Ok(OpenFile { path, file: Arc::new(file), size: 0, is_mid_write: false })
    }
}

impl OpenFile {
    /// Records appended to a deleted or replaced file would be lost silently.
    fn was_removed_or_replaced(&self) -> bool {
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
