//! The SQLite file, which several processes have open at once.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::{AssertSqlSafe, Connection as _, Executor};
use tempfile::NamedTempFile;

use super::database::{Connection, dial};
use super::fault::Fault;
use super::schema;

/// How long to wait for a connection, and then for another process's lock.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// Takes the write lock at once, so that what a transaction has read stays true.
pub(super) const BEGIN: &str = "BEGIN IMMEDIATE";

/// Makes an empty file with mode 0600, which SQLite copies to the files that it adds.
pub(super) fn create(path: &Path) -> io::Result<()> {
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

pub(super) async fn connect(path: &Path, idle: Option<Connection>) -> Result<Connection, Fault> {
    // On a full disk SQLite ends a transaction by itself, and the driver never finds out.
    // The ping lets an ordinary rollback finish first.
    if let Some(mut connection) = idle
        && connection.ping().await.is_ok()
        && !connection.is_in_transaction()
    {
        return Ok(connection);
    }
    let path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let mut connection = dial(&format!("sqlite:{path}").parse().map_err(io::Error::other)?).await?;
    // What was used once stays used after a power cut, and an approval's arguments may be secret.
    let settings = format!(
        "PRAGMA busy_timeout = {}; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON",
        PATIENCE.as_millis()
    );
    connection.execute(AssertSqlSafe(settings)).await?;
    Ok(connection)
}

/// Nothing is written to a file before it is known to be ours, and whole.
pub(super) async fn prepare(connection: &mut Connection) -> Result<(), Fault> {
    version(connection).await?;
    check(connection).await?;
    use_write_ahead_log(connection).await
}

pub(super) async fn version(connection: &mut Connection) -> Result<usize, Fault> {
    let tables: Vec<String> =
        sqlx::query_scalar("SELECT name FROM sqlite_schema").fetch_all(&mut *connection).await?;
    schema::version_among(&tables, connection).await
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
