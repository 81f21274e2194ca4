//! What every process of one gateway must agree on: tokens, approvals, sign-ins, spent nonces
//! and audit chains.
//!
//! It is an SQLite file or a PostgreSQL database. The queries and the schema keep to SQL that both
//! take: `TEXT`, `BIGINT`, and times in milliseconds since 1970.

mod approvals;
mod checkpoints;
mod columns;
mod connection;
mod database;
mod denylist;
mod error;
mod file_state;
mod fleet;
mod nonces;
mod postgres;
mod quota;
mod reserve;
mod schema;
mod sessions;
mod sqlite;
#[cfg(test)]
pub(crate) mod tests;
mod token_check;
mod tokens;
mod wal;

use std::fmt::{self, Write};
use std::fs::File;
use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;

use tokio::task::JoinSet;
use trunkline::endpoint::Principal;
use trunkline::{Error, Outcome, Result};
use trunkline_config::StoreConfig;

pub use approvals::{Approval, ApprovalStatus, Decision, Note};
pub(crate) use approvals::{ApprovalClaim, ApprovalRequest};
pub(crate) use checkpoints::Chain;
pub use checkpoints::Origin;
pub(crate) use fleet::Member;
pub(crate) use reserve::{Released, Reserve, try_writing};
pub use tokens::{TOKEN_PREFIX, Token, TokenStatus, is_token};

use database::{Backend, Database};
use denylist::Denylist;
use error::StoreError;
use postgres::Postgres;
use quota::Quotas;
use sqlite::Sqlite;
use token_check::TokenChecks;

/// The database in a state directory, or the one that `[store]` names. Clones share its
/// connections.
///
/// When it can't be read or written, the error has the outcome `denied` and names the cause.
///
/// An operation keeps its connection until its future ends or is dropped, so don't leave one unpolled.
#[derive(Clone)]
pub struct Store {
    database: Arc<Database>,
    denylist: Denylist,
    origin: Origin,
    token_checks: Arc<TokenChecks>,
    quotas: Arc<Quotas>,
}

impl Store {
    pub(crate) async fn open(dir: &Path, config: Option<&StoreConfig>) -> Result<Self> {
        let database = Database::new(match config {
            Some(config) => Backend::Postgres(Postgres::new(&config.url)?),
            None => Backend::Sqlite(Sqlite::new(dir.join("store.sqlite"))),
        });
        let store = Self {
            database: Arc::new(database),
            denylist: Denylist::open(dir),
            origin: Origin::local(dir),
            token_checks: Arc::default(),
            quotas: Arc::new(Quotas::new()),
        };
        store.run(store.database.prepare()).await?;
        // Deleting takes room, and a full disk mustn't stop a revocation.
        let _a_later_write_does_it = store.run(store.delete_expired()).await;
        store.run(store.complete_denylist()).await?;
        Ok(store)
    }

    /// Whether other state directories may use it too.
    pub(crate) fn is_shared(&self) -> bool {
        matches!(self.database.backend, Backend::Postgres(_))
    }

    async fn delete_expired(&self) -> Result<(), StoreError> {
        let mut transaction = self.database.begin().await?;
        schema::delete_expired(&mut transaction, self.database.now()).await?;
        Ok(transaction.commit().await?)
    }

    /// Adds to the denylist what the first release or another instance revoked or used. It holds
    /// the write lock, so that it can't race with the restoring of an approval or a nonce.
    async fn complete_denylist(&self) -> Result<(), StoreError> {
        let mut transaction = self.database.begin().await?;
        let ended = sqlx::query_as(
            "SELECT id, COALESCE(expires, $1) FROM tokens WHERE revoked IS NOT NULL
             UNION ALL SELECT id, expires FROM approvals WHERE binding IS NULL OR denied_by IS NOT NULL
             UNION ALL SELECT nonce, expires FROM nonces",
        );
        self.denylist.add_missing(ended.bind(i64::MAX).fetch_all(&mut *transaction).await?);
        Ok(transaction.commit().await?)
    }

    /// [`Store::run`] for a write that a caller causes. Callers take turns.
    async fn run_for<T>(
        &self,
        caller: &Principal,
        queries: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T> {
        self.run(async {
            let _turn = self.database.turn_of(caller).await?;
            queries.await
        })
        .await
    }

    /// [`Store::query`], and then empties SQLite's log.
    async fn run<T>(&self, queries: impl Future<Output = Result<T, StoreError>>) -> Result<T> {
        let result = self.query(Box::pin(queries)).await;
        if let Backend::Sqlite(sqlite) = &self.database.backend {
            Box::pin(sqlite.checkpoint()).await;
        }
        result
    }

    /// Runs queries, and turns a failure into an error for the operator. It never retries, since a
    /// commit that got no answer may have happened.
    ///
    /// They are boxed, since the driver's futures are large and would be part of every request's.
    async fn query<T>(
        &self,
        queries: Pin<Box<impl Future<Output = Result<T, StoreError>>>>,
    ) -> Result<T> {
        let backend = &self.database.backend;
        let result = match backend {
            Backend::Sqlite(_) => queries.await,
            Backend::Postgres(_) => postgres::with_timeout(postgres::TIMEOUT, queries).await,
        };
        result.map_err(|error| error.into_error(backend))
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.database.backend.location()).finish()
    }
}

/// Runs work that takes a lock which others need, until it ends or this future is dropped. A call
/// isn't polled while its client doesn't read, and would keep the lock.
pub(crate) async fn in_task<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    let mut task = JoinSet::new();
    task.spawn(work);
    match task.join_next().await.map(|ended| ended.map_err(|error| error.try_into_panic())) {
        Some(Ok(result)) => result,
        Some(Err(Ok(panic))) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future.
        _ => std::future::pending().await,
    }
}

pub(crate) fn refusal(message: impl Into<String>, help: impl Into<String>) -> Error {
    Error::new(Outcome::Denied, message).with_detail("help", help)
}

/// Opens a file to read and append. A new one is accessible to its owner only.
fn open_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).append(true).create(true).open(path)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::with_capacity(2 * bytes.len()), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

/// `BYTES` bytes from the system's secure random source, in hexadecimal.
pub fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| {
        Error::new(Outcome::Denied, format!("the system gives no random numbers: {error}"))
    })?;
    Ok(hex(&bytes))
}
