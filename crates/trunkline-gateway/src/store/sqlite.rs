//! The SQLite file, which several processes have open at once.
//!
//! Someone may replace or delete it at any time, so a connection serves only while the file is
//! unchanged. For the same reason there is no write-ahead log: SQLite finds that by its name, and
//! would apply the old file's log to the new file.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::{AssertSqlSafe, Connection as _, Executor};
use tempfile::NamedTempFile;

use super::database::{Connection, Stamped, dial};
use super::fault::Fault;
use super::schema;
use super::stamp::Stamp;
use crate::config::state_dir;

/// How long to wait for a connection, and then for another process's lock.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// Takes the write lock at once, so that what a transaction has read stays true.
pub(super) const BEGIN: &str = "BEGIN IMMEDIATE";
/// A file that has gone or is empty may be about to be written, as by `cp`.
const RESTORE_GRACE: Duration = Duration::from_millis(250);

pub(super) struct Sqlite {
    pub(super) path: PathBuf,
    was_opened: AtomicBool,
}

impl Sqlite {
    pub(super) fn at(path: PathBuf) -> Self {
        Self { path, was_opened: AtomicBool::new(false) }
    }

    /// A connection to the file that has the name now, with current tables. It can serve again for
    /// as long as the file has the stamp that comes with it.
    pub(super) async fn connect(&self, idle: Option<Stamped>) -> Result<Stamped, Fault> {
        let stamp = self.stamp();
        // On a full disk SQLite ends a transaction by itself, and the driver never finds out.
        // The ping lets an ordinary rollback finish first.
        if let Some((mut connection, _)) = idle.filter(|(_, then)| *then == stamp)
            && connection.ping().await.is_ok()
            && !connection.is_in_transaction()
        {
            return Ok((connection, stamp));
        }
        let is_first = !self.was_opened.load(Ordering::Relaxed);
        if !is_first && stamp.is_none_or(|stamp| stamp.length == 0) {
            tokio::time::sleep(RESTORE_GRACE).await;
        }
        create(&self.path)?;
        let stamp = self.stamp();
        let mut connection = open(&self.path).await?;

        // Nothing is written to a file before it is known to be ours, and whole.
        let is_outdated = version(&mut connection).await? < schema::VERSION;
        if is_first || is_outdated {
            check(&mut connection).await?;
        }
        let is_one_file = leave_write_ahead_log(&mut connection).await?;
        if is_outdated {
            migrate(&mut connection).await?;
        }
        self.was_opened.store(true, Ordering::Relaxed);
        Ok((connection, stamp.filter(|_| is_one_file)))
    }

    fn stamp(&self) -> Option<Stamp> {
        self.path.metadata().ok().map(Stamp::from)
    }
}

/// Makes an empty file with mode 0600, which SQLite copies to the files that it adds.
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

async fn open(path: &Path) -> Result<Connection, Fault> {
    let path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let mut connection = dial(&format!("sqlite:{path}").parse().map_err(io::Error::other)?).await?;
    // What was used once stays used after a power cut, and an approval's arguments may be secret.
    let settings = format!(
        "PRAGMA busy_timeout = {}; PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON",
        PATIENCE.as_millis()
    );
    connection.execute(AssertSqlSafe(settings)).await?;
    Ok(connection)
}

async fn version(connection: &mut Connection) -> Result<usize, Fault> {
    let tables: Vec<String> =
        sqlx::query_scalar("SELECT name FROM sqlite_schema").fetch_all(&mut *connection).await?;
    schema::version_among(&tables, connection).await
}

async fn check(connection: &mut Connection) -> Result<(), Fault> {
    let verdict: String = sqlx::query_scalar("PRAGMA quick_check(1)").fetch_one(connection).await?;
    if verdict == "ok" { Ok(()) } else { Err(Fault::Damaged(verdict.replace('\n', " "))) }
}

/// The first release wrote one. False while another program has it open, and so keeps it.
async fn leave_write_ahead_log(connection: &mut Connection) -> Result<bool, Fault> {
    match connection.execute("PRAGMA journal_mode = DELETE").await.map_err(Fault::from) {
        Err(Fault::Busy) => Ok(false),
        left => left.map(|_| true),
    }
}

/// Of those that start together, the first does it.
async fn migrate(connection: &mut Connection) -> Result<(), Fault> {
    let mut transaction = connection.begin_with(BEGIN).await?;
    let version = version(&mut transaction).await?;
    schema::migrate(&mut transaction, version, "TEXT").await?;
    Ok(transaction.commit().await?)
}
