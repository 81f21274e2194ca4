//! What every process of one gateway must agree on: tokens, approvals, sign-ins, spent nonces
//! and audit chains.
//!
//! It is an SQLite file or a PostgreSQL database. The queries and the schema keep to SQL that both
//! take: `TEXT`, `BIGINT`, and times in milliseconds since 1970.

mod approval;
mod approvals;
mod chains;
mod claims;
mod connection;
mod database;
mod denylist;
mod fault;
mod members;
mod nonces;
mod postgres;
mod schema;
mod sessions;
mod sqlite;
mod stamp;
mod tokens;
mod wal;

use std::fmt::{self, Write};
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use trunkline::{Error, Outcome, Result};

pub use approval::{Approval, ApprovalStatus, Note};
pub use chains::{Chain, Origin};
pub use claims::{ApprovalRequest, Claim};
pub(crate) use members::Member;
pub use tokens::{TOKEN_PREFIX, Token, TokenStatus, is_token};

use crate::config::StoreConfig;
use database::{Backend, Database};
use denylist::Denylist;
use fault::Fault;
use postgres::Postgres;
use sqlite::Sqlite;

/// The database in a state directory, or the one that `[store]` names. Clones share its connections.
///
/// When it can't be read or written, the error has the outcome `denied` and names the cause.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    database: Database,
    denylist: Denylist,
    origin: Origin,
    recent_tokens: tokens::Recent,
}

impl Store {
    pub(crate) async fn open(dir: &Path, config: Option<&StoreConfig>) -> Result<Self> {
        let database = Database::new(match config {
            Some(config) => Backend::Postgres(Postgres::at(&config.url)?),
            None => Backend::Sqlite(Sqlite::at(dir.join("store.sqlite"))),
        });
        let store = Self(Arc::new(Inner {
            database,
            denylist: Denylist::open(dir),
            origin: Origin::local(dir),
            recent_tokens: tokens::Recent::default(),
        }));
        store.run(store.database().prepare()).await?;
        store.run(store.complete_denylist()).await?;
        Ok(store)
    }

    /// Whether other state directories may use it too.
    pub(crate) fn is_shared(&self) -> bool {
        matches!(self.database().backend(), Backend::Postgres(_))
    }

    fn database(&self) -> &Database {
        &self.0.database
    }

    fn denylist(&self) -> &Denylist {
        &self.0.denylist
    }

    /// Lists what was revoked or used without this denylist: by the first release, or by another
    /// instance. The write lock keeps out whoever is taking a use back.
    async fn complete_denylist(&self) -> Result<(), Fault> {
        let mut writer = self.database().writer().await?;
        let mut transaction = writer.begin().await?;
        let ended = sqlx::query_as(
            "SELECT id, COALESCE(expires, $1) FROM tokens WHERE revoked IS NOT NULL
             UNION ALL SELECT id, expires FROM approvals WHERE binding IS NULL OR denied_by IS NOT NULL
             UNION ALL SELECT nonce, expires FROM nonces",
        );
        self.denylist().add_missing(ended.bind(i64::MAX).fetch_all(&mut *transaction).await?);
        Ok(transaction.commit().await?)
    }

    /// Runs queries, and explains their failure. They are never tried again, since a commit that
    /// got no answer may have happened.
    async fn run<T>(&self, queries: impl Future<Output = Result<T, Fault>>) -> Result<T> {
        // The driver's futures are large, and would be part of every request's.
        let (queries, backend) = (Box::pin(queries), self.database().backend());
        let result = match backend {
            Backend::Sqlite(sqlite) => {
                let result = queries.await;
                Box::pin(sqlite.checkpoint()).await;
                result
            }
            Backend::Postgres(_) => postgres::within(postgres::PATIENCE, queries).await,
        };
        result.map_err(|fault| fault.into_error(backend))
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.database().backend().place()).finish()
    }
}

fn refusal(message: impl Into<String>, help: impl Into<String>) -> Error {
    Error::new(Outcome::Denied, message).with_detail("help", help)
}

/// Opens a file to read and append, and makes it for its owner only.
fn private_file(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).append(true).create(true).open(path)
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

fn now() -> i64 {
    millis(UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// A stored time, kept within the years that every platform can hold and print.
fn time(millis: i64) -> SystemTime {
    const END_OF_9999: i64 = 253_402_300_799_000;
    UNIX_EPOCH + Duration::from_millis(millis.clamp(0, END_OF_9999).unsigned_abs())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::with_capacity(2 * bytes.len()), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

pub(crate) fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| {
        Error::new(Outcome::Denied, format!("the system gives no random numbers: {error}"))
    })?;
    Ok(hex(&bytes))
}

/// Any text, as a column holds it: PostgreSQL takes no NUL.
fn encode_text(text: &str) -> String {
    text.replace('\u{1}', "\u{1}1").replace('\0', "\u{1}0")
}

fn decode_text(column: &str) -> String {
    column.replace("\u{1}0", "\0").replace("\u{1}1", "\u{1}")
}

/// A list of names, as one column holds it.
fn encode_names(names: &[String]) -> String {
    serde_json::Value::from(names).to_string()
}

fn decode_names(column: &str) -> Result<Vec<String>, Fault> {
    serde_json::from_str(column).map_err(|_| Fault::Damaged("a list of names isn't one".into()))
}

fn sorted(names: &[String]) -> Vec<String> {
    let mut names = names.to_vec();
    names.sort();
    names.dedup();
    names
}
