//! Ids that were used or revoked, in a file beside the database, so that restoring a backup can't
//! make them valid again.
//!
//! Each line is `VERSION ID EXPIRY`, and the last one for an id counts. Every process keeps a copy
//! in memory, and writes it back if the file is deleted or replaced.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::NamedTempFile;
use trunkline_config::state_dir;

use super::columns::now;
use super::file_state::FileState;
use super::open_private;

const FILE: &str = "denylist";
const VERSION: &str = "1";
/// The file is compacted when it has twice as many lines as live ids, plus this many.
const COMPACTION_SLACK: usize = 1024;
const READ_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Denylist {
    directory: PathBuf,
    contents: Arc<Mutex<Contents>>,
}

#[derive(Default)]
struct Contents {
    file: Option<File>,
    /// How far it has been read, in bytes and in lines.
    offset: u64,
    lines: usize,
    last_line: Vec<u8>,
    compact_at: usize,
    expiries: HashMap<String, i64>,
}

impl Denylist {
    pub(super) fn open(directory: &Path) -> Self {
        let mut contents = Contents::default();
        let _reported_when_it_is_written = contents.refresh(directory);
        let contents = Arc::new(Mutex::new(contents));
        // What another process adds must be in memory before a copy overwrites the file.
        let weak = Arc::downgrade(&contents);
        tokio::spawn(async move {
            while weak.upgrade().map(|contents| contents.lock().read_new_lines()).is_some() {
                tokio::time::sleep(READ_INTERVAL).await;
            }
        });
        Self { directory: directory.into(), contents }
    }

    pub(super) fn contains(&self, id: &str) -> bool {
        let mut contents = self.contents.lock();
        let _reported_when_it_is_written = contents.refresh(&self.directory);
        contents.expiries.get(id).is_some_and(|expiry| *expiry > now())
    }

    /// Denies `id` until `expiry`; a past expiry removes it. The database already has the change,
    /// so a failed write is only logged.
    pub(super) fn set(&self, id: &str, expiry: i64) {
        self.write(|_| HashMap::from([(id.into(), expiry)]));
    }

    /// Denies each id that isn't denied yet, until its expiry.
    pub(super) fn add_missing(&self, mut ids: Vec<(String, i64)>) {
        let now = now();
        self.write(|listed| {
            ids.retain(|(id, expiry)| *expiry > now && listed.get(id).is_none_or(|it| *it <= now));
            ids.into_iter().collect()
        });
    }

    fn write(&self, changes: impl FnOnce(&HashMap<String, i64>) -> HashMap<String, i64>) {
        let mut contents = self.contents.lock();
        let refreshed = contents.refresh(&self.directory);
        let changes = changes(&contents.expiries);
        let text = lines(&changes);
        contents.expiries.extend(changes);
        let written = refreshed.and_then(|()| contents.append(&text));
        if let Err(error) = written.and_then(|()| contents.compact(&self.directory)) {
            let path = self.directory.join(FILE);
            tracing::warn!("can't write {path:?}: {error}; check its owner, and the disk's room");
        }
    }
}

impl Contents {
    /// Reads what other processes have added, and reopens the file if it was replaced.
    fn refresh(&mut self, directory: &Path) -> io::Result<()> {
        let path = directory.join(FILE);
        let held = self.read_new_lines()?;
        if held.is_some() && held == path.metadata().ok().map(FileState::from) {
            return Ok(());
        }
        state_dir(Some(directory))?;
        let mut new = Self { file: Some(open_private(&path)?), ..Self::default() };
        new.read_new_lines()?;

        let mut lost = std::mem::replace(self, new).expiries;
        let now = now();
        lost.retain(|id, expiry| *expiry > now && !self.expiries.contains_key(id));
        let text = lines(&lost);
        self.expiries.extend(lost);
        self.expiries.retain(|_, expiry| *expiry > now);
        self.compact_at = 2 * self.expiries.len() + COMPACTION_SLACK;
        self.append(&text)
    }

    /// Returns the state of the open file, or `None` if it was overwritten since the last read.
    fn read_new_lines(&mut self) -> io::Result<Option<FileState>> {
        let Some(file) = &mut self.file else { return Ok(None) };
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.offset - self.last_line.len() as u64))?;
        file.read_to_end(&mut bytes)?;
        let Some(bytes) = bytes.strip_prefix(&*self.last_line) else { return Ok(None) };
        for line in bytes.split_inclusive(|byte| *byte == b'\n').filter(|it| it.ends_with(b"\n")) {
            self.offset += line.len() as u64;
            self.last_line = line.into();
            let line = String::from_utf8_lossy(line);
            if let [VERSION, id, expiry] = line.split_whitespace().collect::<Vec<_>>()[..]
                && let Ok(expiry) = expiry.parse()
            {
                self.lines += 1;
                self.expiries.insert(id.into(), expiry);
            }
        }
        Ok(Some(file.metadata()?.into()))
    }

    fn append(&mut self, text: &str) -> io::Result<()> {
        match &mut self.file {
            // A write to a full disk may have left half a line.
            Some(file) if !text.is_empty() => file.write_all(format!("\n{text}").as_bytes())?,
            _ => return Ok(()),
        }
        self.read_new_lines().map(drop)
    }

    /// What another process adds meanwhile goes to the old file, where `refresh` finds it.
    fn compact(&mut self, directory: &Path) -> io::Result<()> {
        if self.lines < self.compact_at {
            return Ok(());
        }
        let now = now();
        self.expiries.retain(|_, expiry| *expiry > now);
        let mut draft = NamedTempFile::new_in(directory)?;
        draft.write_all(lines(&self.expiries).as_bytes())?;
        draft.persist(directory.join(FILE))?;
        self.refresh(directory)
    }
}

fn lines(expiries: &HashMap<String, i64>) -> String {
    expiries.iter().map(|(id, expiry)| format!("{VERSION} {id} {expiry}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::{COMPACTION_SLACK, Denylist, FILE};

    #[tokio::test]
    async fn what_has_expired_is_dropped_and_the_rest_stays_for_every_process() {
        let directory = tempfile::tempdir().unwrap();
        let [busy, idle] = [(); 2].map(|()| Denylist::open(directory.path()));
        idle.set("lasting", i64::MAX);
        idle.set("taken-off", i64::MAX);
        idle.set("taken-off", 0);
        (0..3 * COMPACTION_SLACK).for_each(|number| busy.set(&number.to_string(), 1));
        busy.set("late", i64::MAX);

        let text = std::fs::read_to_string(directory.path().join(FILE)).unwrap();
        assert!(text.lines().filter(|line| !line.is_empty()).count() < COMPACTION_SLACK + 10);
        for list in [busy, idle, Denylist::open(directory.path())] {
            assert!(list.contains("lasting") && list.contains("late"));
            assert!(!list.contains("taken-off") && !list.contains("7"));
        }
    }
}
