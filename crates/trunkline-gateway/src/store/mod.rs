//! What every process of one gateway must agree on: tokens, approvals, spent nonces, audit chains.
//!
//! Only `database` knows that this is SQLite. The queries and the schema keep to SQL that
//! PostgreSQL takes too: `TEXT`, `BIGINT`, and times in milliseconds since 1970.

mod approvals;
mod chains;
mod database;
mod fault;
mod members;
mod nonces;
mod schema;
mod tokens;

use std::fmt::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use trunkline::{Error, Outcome, Result};

pub use approvals::{Approval, ApprovalRequest, ApprovalStatus, Claim};
pub use chains::Chain;
pub(crate) use members::Member;
pub use tokens::{TOKEN_PREFIX, Token, TokenStatus};

use database::Database;
use fault::Fault;

/// The database in a state directory. Clones share its connections.
///
/// When it can't be read or written, the error has the outcome `denied` and names the cause.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    database: Database,
    recent_tokens: tokens::Recent,
}

impl Store {
    pub(crate) async fn open(dir: &Path) -> Result<Self> {
        let path = dir.join("store.sqlite");
        let database = Database::open(&path).await.map_err(|fault| fault.into_error(&path))?;
        Ok(Self(Arc::new(Inner { database, recent_tokens: tokens::Recent::default() })))
    }

    fn database(&self) -> &Database {
        &self.0.database
    }

    /// Runs queries, and explains their failure.
    async fn run<T>(&self, queries: impl Future<Output = Result<T, Fault>>) -> Result<T> {
        // The driver's futures are large, and would be part of every request's.
        Box::pin(queries).await.map_err(|fault| fault.into_error(self.database().path()))
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.database().path()).finish()
    }
}

fn refusal(message: impl Into<String>, help: impl Into<String>) -> Error {
    Error::new(Outcome::Denied, message).with_detail("help", help)
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

fn now() -> i64 {
    millis(UNIX_EPOCH.elapsed().unwrap_or_default())
}

fn after(lifetime: Duration) -> i64 {
    now().saturating_add(millis(lifetime))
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
