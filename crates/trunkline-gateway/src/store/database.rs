//! The SQLite file, which several processes have open at once.
//!
//! SQLite has one writer at a time, so one connection writes. Another reads, so that checking a
//! token never waits for the disk or for another process.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection as _, Executor, Sqlite};
use tempfile::NamedTempFile;
use tokio::sync::{Mutex, MutexGuard};

use super::fault::Fault;
use super::schema;

pub(super) type Connection = sqlx::SqliteConnection;
pub(super) type Row = sqlx::sqlite::SqliteRow;
pub(super) type Transaction<'a> = sqlx::Transaction<'a, Sqlite>;

/// How long to wait for a connection, and then for another process's lock.
const PATIENCE: Duration = Duration::from_secs(10);
/// Takes the write lock at once, so that what a transaction has read stays true.
const BEGIN: &str = "BEGIN IMMEDIATE";

pub(super) struct Database {
    path: PathBuf,
    reader: Mutex<Connection>,
    writer: Mutex<Connection>,
}

/// The turn to write.
pub(super) struct Writer<'a>(MutexGuard<'a, Connection>);

impl Database {
    pub(super) async fn open(path: &Path) -> Result<Self, Fault> {
        create(path)?;
        let mut writer = connect(path).await?;
        // Nothing is written to a file before it is known to be ours, and whole.
        version(&mut writer).await?;
        check(&mut writer).await?;
        use_write_ahead_log(&mut writer).await?;

        let mut transaction = writer.begin_with(BEGIN).await?;
        let version = version(&mut transaction).await?;
        schema::migrate(&mut transaction, version).await?;
        schema::sweep(&mut transaction).await?;
        transaction.commit().await?;

        let reader = connect(path).await?;
        Ok(Self { path: path.into(), reader: reader.into(), writer: writer.into() })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) async fn reader(&self) -> Result<MutexGuard<'_, Connection>, Fault> {
        wait_for(&self.reader).await
    }

    pub(super) async fn writer(&self) -> Result<Writer<'_>, Fault> {
        let mut connection = wait_for(&self.writer).await?;
        // On a full disk SQLite ends a transaction by itself, and the driver never finds out.
        // The ping lets an ordinary rollback finish first.
        if connection.ping().await.is_err() || connection.is_in_transaction() {
            *connection = connect(&self.path).await?;
        }
        Ok(Writer(connection))
    }
}

impl Writer<'_> {
    /// A transaction that excludes every other, in any process. Dropping it rolls it back.
    pub(super) async fn begin(&mut self) -> Result<Transaction<'_>, Fault> {
        let mut transaction = self.0.begin_with(BEGIN).await?;
        // A newer Trunkline may have migrated the file since it was opened.
        schema::version(&mut transaction).await?;
        Ok(transaction)
    }
}

/// Those that queued behind a stuck query give up together, not one timeout after another.
async fn wait_for(connection: &Mutex<Connection>) -> Result<MutexGuard<'_, Connection>, Fault> {
    let start = Instant::now();
    let connection = connection.lock().await;
    if start.elapsed() < PATIENCE { Ok(connection) } else { Err(Fault::Busy) }
}

/// Makes an empty file with mode 0600, which SQLite copies to the files that it adds.
fn create(path: &Path) -> io::Result<()> {
    if path.try_exists()? {
        return Ok(());
    }
    // It is closed before it gets its name: closing a file drops all of a process's locks on it.
    let empty = NamedTempFile::new_in(path.parent().unwrap_or(path))?.into_temp_path();
    match empty.persist_noclobber(path) {
        Err(refused) if refused.error.kind() != ErrorKind::AlreadyExists => Err(refused.error),
        _ => Ok(()),
    }
}

async fn connect(path: &Path) -> Result<Connection, Fault> {
    let options = SqliteConnectOptions::new()
        .filename(path)
        .busy_timeout(PATIENCE)
        // What was used once stays used after a power cut.
        .pragma("synchronous", "FULL")
        // An approval's arguments may be secret.
        .pragma("secure_delete", "ON")
        .disable_statement_logging();
    Ok(options.connect().await?)
}

/// The schema's version, which is 0 in an empty file.
async fn version(connection: &mut Connection) -> Result<usize, Fault> {
    let tables: Vec<String> =
        sqlx::query_scalar("SELECT name FROM sqlite_schema").fetch_all(&mut *connection).await?;
    if tables.is_empty() {
        Ok(0)
    } else if tables.iter().any(|name| name == "trunkline_schema") {
        schema::version(connection).await
    } else {
        Err(Fault::Damaged("it has no format version, and may be another program's".into()))
    }
}

async fn check(connection: &mut Connection) -> Result<(), Fault> {
    let verdict: String = sqlx::query_scalar("PRAGMA quick_check(1)").fetch_one(connection).await?;
    if verdict == "ok" { Ok(()) } else { Err(Fault::Damaged(verdict.replace('\n', " "))) }
}

/// When two processes switch a new file at once, SQLite fails one of them without waiting.
async fn use_write_ahead_log(connection: &mut Connection) -> Result<(), Fault> {
    let start = Instant::now();
    loop {
        match connection.execute("PRAGMA journal_mode = WAL").await.map_err(Fault::from) {
            Err(Fault::Busy) if start.elapsed() < PATIENCE => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            switched => return switched.map(drop),
        }
    }
}
