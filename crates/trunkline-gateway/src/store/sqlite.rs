//! The SQLite file, which several processes have open at once.
//!
//! Its write-ahead log lets a reader, such as a backup, and a writer work at the same time. Someone
//! may also replace or delete the file, so the log is emptied after each write, and each
//! operation opens a new connection.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, Executor};
use tempfile::NamedTempFile;
use tokio::sync::Mutex;
use trunkline_config::state_dir;

use super::connection::Connection;
use super::error::StoreError;
use super::file_state::FileState;
use super::schema;
use super::wal::{FileIds, Wal};

/// How long to wait for a connection, and then for another process's lock.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// Takes the write lock at once, so that what a transaction has read stays true.
pub(super) const BEGIN: &str = "BEGIN IMMEDIATE";
/// How long to wait for a missing or empty file, which `cp` may be about to restore.
const RESTORE_GRACE: Duration = Duration::from_millis(250);
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Sqlite {
    pub(super) path: PathBuf,
    was_opened: AtomicBool,
    checkpointer: Mutex<Option<Checkpointer>>,
}

/// The connection that empties the log. It stays open, because the first to open the file and the
/// last to close it lock it, and `sqlite3` gives up on a locked file.
struct Checkpointer {
    connection: Connection,
    files: FileIds,
    /// The state of the database file when it was last prepared.
    file_state: Option<FileState>,
}

impl Sqlite {
    pub(super) fn new(path: PathBuf) -> Arc<Self> {
        let (was_opened, checkpointer) = Default::default();
        let sqlite = Arc::new(Self { path, was_opened, checkpointer });
        let weak = Arc::downgrade(&sqlite);
        // Other programs may leave writes in the log, block a checkpoint, or replace the file.
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(CHECKPOINT_INTERVAL).await;
                let Some(sqlite) = weak.upgrade() else { return };
                sqlite.checkpoint().await;
            }
        });
        sqlite
    }

    /// Connects to whichever file is at the path, after migrating it if needed.
    pub(super) async fn connect(&self) -> Result<Connection, StoreError> {
        let mut checkpointer = self.checkpointer.lock().await;
        self.close_if_replaced(&mut checkpointer).await;
        if self.was_opened.load(Ordering::Relaxed) && self.is_missing_or_empty() {
            tokio::time::sleep(RESTORE_GRACE).await;
        }
        create(&self.path)?;
        self.prepare(&mut checkpointer).await?;
        drop(checkpointer);
        open(&self.path).await
    }

    /// Moves the log into the file, unless that means waiting. The next call retries a failure.
    pub(super) async fn checkpoint(&self) {
        let mut checkpointer = self.checkpointer.lock().await;
        self.close_if_replaced(&mut checkpointer).await;
        let is_usable = self.was_opened.load(Ordering::Relaxed) && !self.is_missing_or_empty();
        if is_usable
            && self.prepare(&mut checkpointer).await.is_ok()
            && let Some(Checkpointer { connection, .. }) = &mut *checkpointer
            && !Wal::of(&self.path).is_empty()
        {
            let _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").await;
        }
    }

    async fn close_if_replaced(&self, checkpointer: &mut Option<Checkpointer>) {
        let files = Wal::of(&self.path).file_ids();
        close(checkpointer.take_if(|it| it.files != files || self.is_missing_or_empty())).await;
    }

    /// Checks and migrates the file and turns on its log, if it changed since the last time.
    async fn prepare(&self, checkpointer: &mut Option<Checkpointer>) -> Result<(), StoreError> {
        let file_state = self.file_state();
        if checkpointer.as_ref().is_some_and(|it| it.file_state == file_state) {
            return Ok(());
        }
        let wal = Wal::of(&self.path);
        let [database, ..] = wal.file_ids();
        wal.discard_if_orphaned()?;
        wal.invalidate_stale_index()?;
        let mut connection = open(&self.path).await?;

        // Nothing is written to a file before it is known to be ours and undamaged.
        let is_outdated = version(&mut connection).await? < schema::VERSION;
        if is_outdated || !self.was_opened.load(Ordering::Relaxed) {
            check_integrity(&mut connection).await?;
        }
        let mode = sqlx::query_scalar::<_, String>("PRAGMA journal_mode");
        if mode.fetch_one(&mut connection).await? != "wal" {
            close(checkpointer.take()).await;
            use_write_ahead_log(&mut connection).await?;
            // The log appears with the first read.
            version(&mut connection).await?;
        }
        if is_outdated {
            migrate(&mut connection).await?;
        }
        connection.execute("PRAGMA busy_timeout = 0").await?;
        let [_, log, index] = wal.file_ids();
        let files = [database, log, index];
        let _a_full_disk_must_not_stop_reading = wal.record_owner(&files);
        self.was_opened.store(true, Ordering::Relaxed);
        close(checkpointer.replace(Checkpointer { connection, files, file_state })).await;
        Ok(())
    }

    fn is_missing_or_empty(&self) -> bool {
        self.file_state().is_none_or(|file_state| file_state.length == 0)
    }

    fn file_state(&self) -> Option<FileState> {
        self.path.metadata().ok().map(FileState::from)
    }
}

/// Creates an empty file with mode 0600, which SQLite copies to the files that it adds.
fn create(path: &Path) -> io::Result<()> {
    if path.try_exists()? {
        return Ok(());
    }
    let directory = state_dir(Some(path.parent().unwrap_or(path)))?;
    // It is closed before it gets its name: closing a file drops all of a process's locks on it.
    let empty = NamedTempFile::new_in(directory)?.into_temp_path();
    match empty.persist_noclobber(path) {
        Err(refused) if refused.error.kind() != ErrorKind::AlreadyExists => Err(refused.error),
        _ => Ok(()),
    }
}

async fn open(path: &Path) -> Result<Connection, StoreError> {
    let mut connection = Connection::open(SqliteConnectOptions::new().filename(path)).await?;
    // A used nonce must stay used after a power cut, and an approval's arguments may be secret.
    let settings = format!(
        "PRAGMA busy_timeout = {}; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON",
        BUSY_TIMEOUT.as_millis()
    );
    connection.execute(AssertSqlSafe(settings)).await?;
    Ok(connection)
}

async fn close(checkpointer: Option<Checkpointer>) {
    if let Some(checkpointer) = checkpointer {
        let _ = checkpointer.connection.close().await;
    }
}

async fn version(connection: &mut Connection) -> Result<usize, StoreError> {
    schema::version_or_zero(connection, "SELECT name FROM sqlite_schema").await
}

async fn check_integrity(connection: &mut Connection) -> Result<(), StoreError> {
    let verdict: String = sqlx::query_scalar("PRAGMA quick_check(1)").fetch_one(connection).await?;
    if verdict == "ok" { Ok(()) } else { Err(StoreError::Damaged(verdict.replace('\n', " "))) }
}

/// When two processes switch a new file at once, SQLite fails one of them without waiting.
async fn use_write_ahead_log(connection: &mut Connection) -> Result<(), StoreError> {
    let start = Instant::now();
    loop {
        match connection.execute("PRAGMA journal_mode = WAL").await.map_err(StoreError::from) {
            Err(StoreError::Busy) if start.elapsed() < BUSY_TIMEOUT => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            switched => return switched.map(drop),
        }
    }
}

/// If processes start together, the first migrates and the others find nothing to do.
async fn migrate(connection: &mut Connection) -> Result<(), StoreError> {
    connection.begin_with(BEGIN).await?;
    let version = version(connection).await?;
    schema::migrate(connection, version, "TEXT").await?;
    Ok(connection.commit().await?)
}
