//! SQLite's write-ahead log and its index, when the database beside them was replaced.
//!
//! SQLite finds both by name, and would apply them to whichever file has the database's name.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::file_state::FileId;
use super::open_private;

// Offsets in the index's header: https://sqlite.org/walformat.html#the_wal_index_header
const IS_INIT: usize = 12;
const PAGE_SIZE: usize = 14;
const FRAMES: usize = 16;
const PAGES: usize = 20;

/// An index stays open for as long as it exists: closing it would drop SQLite's locks on it too.
static OPEN_INDEXES: Mutex<Vec<(PathBuf, FileId, File)>> = Mutex::new(Vec::new());

pub(super) struct Wal {
    database: PathBuf,
    log: PathBuf,
    index: PathBuf,
    /// Says which database file the log belongs to.
    owner: PathBuf,
}

/// The identities of the database, its log and its index.
pub(super) type FileIds = [Option<FileId>; 3];

impl Wal {
    pub(super) fn of(database: &Path) -> Self {
        let database = database.canonicalize().unwrap_or_else(|_| database.into());
        let [log, index, owner] = ["-wal", "-shm", "-owner"].map(|suffix| {
            let mut name = database.clone().into_os_string();
            name.push(suffix);
            name.into()
        });
        Self { database, log, index, owner }
    }

    pub(super) fn file_ids(&self) -> FileIds {
        [&self.database, &self.log, &self.index].map(|path| FileId::at(path))
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.log.metadata().is_ok_and(|log| log.len() > 0)
    }

    /// Records that the log belongs to the database.
    pub(super) fn record_owner(&self, [database, log, _]: &FileIds) -> io::Result<()> {
        let Some((database, log)) = database.zip(*log) else { return Ok(()) };
        let (mut file, recorded) = self.lock_owner()?;
        let record = format!("1 {log} {database}\n");
        if recorded == record {
            return Ok(());
        }
        file.set_len(0)?;
        file.write_all(record.as_bytes())
    }

    /// Deletes the log if its database was replaced. A log that was copied along with its database
    /// has a new identity too, and stays.
    pub(super) fn discard_if_orphaned(&self) -> io::Result<()> {
        let (file, recorded) = self.lock_owner()?;
        let [Some(database), Some(log), _] = self.file_ids() else { return Ok(()) };
        let owner =
            recorded.strip_prefix(&format!("1 {log} ")).and_then(|it| it.strip_suffix('\n'));
        if owner.is_none_or(|owner| owner == database.to_string()) {
            return Ok(());
        }
        for path in [&self.index, &self.log] {
            match fs::remove_file(path) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        file.set_len(0)
    }

    fn lock_owner(&self) -> io::Result<(File, String)> {
        let (mut file, mut recorded) = (open_private(&self.owner)?, Vec::new());
        file.lock()?;
        file.read_to_end(&mut recorded)?;
        Ok((file, String::from_utf8_lossy(&recorded).into()))
    }

    /// Even an empty log's index has the database's size, which is wrong after a copy over it. This
    /// marks such an index as unfinished, so that SQLite rebuilds it as it does after a crash.
    pub(super) fn invalidate_stale_index(&self) -> io::Result<()> {
        let mut open = OPEN_INDEXES.lock();
        open.retain(|(path, id, _)| FileId::at(path) == Some(*id));
        let Some(id) = FileId::at(&self.index) else { return Ok(()) };
        if !open.iter().any(|(_, known, _)| *known == id) {
            match File::options().read(true).write(true).open(&self.index) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => open.push((self.index.clone(), id, file?)),
            }
        }
        let Some((_, _, file)) = open.iter_mut().find(|it| it.1 == id) else { return Ok(()) };
        let mut header = [0; PAGES + 4];
        file.rewind()?;
        if file.read(&mut header)? < header.len() {
            return Ok(());
        }
        let number = |at: usize| u32::from_ne_bytes(std::array::from_fn(|byte| header[at + byte]));
        let page_size = match u16::from_ne_bytes([header[PAGE_SIZE], header[PAGE_SIZE + 1]]) {
            1 => 1 << 16,
            size => u64::from(size),
        };
        let length = u64::from(number(PAGES)) * page_size;
        if number(FRAMES) == 0 && length != 0 && length != self.database.metadata()?.len() {
            file.seek(SeekFrom::Start(IS_INIT as u64))?;
            file.write_all(&[0])?;
        }
        Ok(())
    }
}
