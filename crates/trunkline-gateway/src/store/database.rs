//! Connection pools over either database.
//!
//! Writes, token checks and other reads each have a pool of their own, so that a flood of bad
//! tokens delays nothing else.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use trunkline::endpoint::Principal;

use super::columns::{millis, now};
use super::connection::Connection;
use super::error::StoreError;
use super::postgres::{self, Postgres};
use super::schema;
use super::sqlite::{self, Sqlite};

pub(super) enum Backend {
    Sqlite(Arc<Sqlite>),
    Postgres(Postgres),
}

pub(super) struct Database {
    pub(super) backend: Backend,
    writes: Pool,
    reads: Pool,
    token_checks: Pool,
    /// The queue of each caller who is writing.
    turns: Mutex<HashMap<String, Weak<Semaphore>>>,
    /// How many milliseconds the database's clock is ahead of this machine's.
    clock_skew: AtomicI64,
}

struct Pool {
    permits: Semaphore,
    idle: Mutex<Vec<Connection>>,
    /// When and why the last attempt to connect failed.
    failure: Mutex<Option<(Instant, StoreError)>>,
}

/// The right to use one of a pool's connections.
pub(super) struct Permit<'a> {
    database: &'a Database,
    pool: &'a Pool,
    _permit: SemaphorePermit<'a>,
}

/// A working connection, which returns to its pool when this is dropped.
pub(super) struct Lease<'a> {
    /// Absent only while the lease is dropped.
    connection: Option<Connection>,
    permit: Permit<'a>,
}

impl Backend {
    /// The file's path or the server's URL without its password, for the operator.
    pub(super) fn location(&self) -> String {
        match self {
            Self::Sqlite(sqlite) => sqlite.path.display().to_string(),
            Self::Postgres(postgres) => postgres.location.clone(),
        }
    }
}

impl Database {
    pub(super) fn new(backend: Backend) -> Self {
        let readers = if matches!(backend, Backend::Sqlite(_)) { 1 } else { 2 };
        let [writes, reads, token_checks] = [1, readers, readers].map(|permits| Pool {
            permits: Semaphore::new(permits),
            idle: Mutex::default(),
            failure: Mutex::default(),
        });
        let (turns, clock_skew) = Default::default();
        Self { backend, writes, reads, token_checks, turns, clock_skew }
    }

    /// Creates or migrates the tables. If processes start together, the first does it.
    pub(super) async fn prepare(&self) -> Result<(), StoreError> {
        let mut transaction = self.begin_unchecked().await?;
        // SQLite is migrated on each connect, since its file can be replaced.
        if let Backend::Postgres(_) = self.backend {
            let version = postgres::prepare(&mut transaction).await?;
            schema::migrate(&mut transaction, version, postgres::TEXT).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// The time by the database's clock, which is the same for every instance.
    pub(super) fn now(&self) -> i64 {
        now().saturating_add(self.clock_skew.load(Ordering::Relaxed))
    }

    pub(super) fn after(&self, lifetime: Duration) -> i64 {
        self.now().saturating_add(millis(lifetime))
    }

    pub(super) async fn reader(&self) -> Result<Lease<'_>, StoreError> {
        self.acquire(&self.reads).await?.connect().await
    }

    /// Begins a transaction that excludes every other, in any process.
    pub(super) async fn begin(&self) -> Result<Lease<'_>, StoreError> {
        let mut transaction = self.begin_unchecked().await?;
        // A newer Trunkline may have migrated the store since it was opened.
        schema::version(&mut transaction).await?;
        Ok(transaction)
    }

    async fn begin_unchecked(&self) -> Result<Lease<'_>, StoreError> {
        let mut lease = self.acquire(&self.writes).await?.connect().await?;
        let statement = match self.backend {
            Backend::Sqlite(_) => sqlite::BEGIN,
            Backend::Postgres(_) => postgres::BEGIN,
        };
        lease.begin_with(statement).await?;
        Ok(lease)
    }

    /// Lets one write of this caller's into the queue for the connection, so that another caller
    /// waits behind one and not behind all.
    pub(super) async fn turn_of(
        &self,
        caller: &Principal,
    ) -> Result<OwnedSemaphorePermit, StoreError> {
        let queue = {
            let mut turns = self.turns.lock();
            turns.get(caller.name()).and_then(Weak::upgrade).unwrap_or_else(|| {
                let queue = Arc::new(Semaphore::new(1));
                turns.retain(|_, queue| queue.strong_count() > 0);
                turns.insert(caller.name().into(), Arc::downgrade(&queue));
                queue
            })
        };
        let start = Instant::now();
        let turn = queue.acquire_owned().await.ok();
        turn.filter(|_| start.elapsed() < sqlite::BUSY_TIMEOUT).ok_or(StoreError::Busy)
    }

    pub(super) async fn token_check(&self) -> Result<Permit<'_>, StoreError> {
        self.acquire(&self.token_checks).await
    }

    async fn acquire<'a>(&'a self, pool: &'a Pool) -> Result<Permit<'a>, StoreError> {
        let start = Instant::now();
        // After a timeout, one request probes the database and the others fail fast.
        if let Some((at, StoreError::TimedOut)) = *pool.failure.lock()
            && at.elapsed() < postgres::TIMEOUT
            && pool.permits.available_permits() == 0
        {
            return Err(StoreError::TimedOut);
        }
        let _permit = pool.permits.acquire().await.map_err(|_| StoreError::Busy)?;
        // Requests that queued behind a failure share it, instead of each timing out in turn.
        match &*pool.failure.lock() {
            Some((at, error)) if *at > start => Err(error.clone()),
            _ if start.elapsed() >= sqlite::BUSY_TIMEOUT => Err(StoreError::Busy),
            _ => Ok(Permit { database: self, pool, _permit }),
        }
    }
}

impl<'a> Permit<'a> {
    /// An idle connection if it still works, or else a new one.
    pub(super) async fn connect(self) -> Result<Lease<'a>, StoreError> {
        let idle = self.pool.idle.lock().pop();
        let connected = match &self.database.backend {
            Backend::Sqlite(sqlite) => sqlite.connect().await,
            Backend::Postgres(postgres) => {
                postgres.connect(idle).await.map(|(connection, time)| {
                    self.database.clock_skew.store(time.saturating_sub(now()), Ordering::Relaxed);
                    connection
                })
            }
        };
        let failure = connected.as_ref().err().map(|error| (Instant::now(), error.clone()));
        *self.pool.failure.lock() = failure;
        Ok(Lease { connection: Some(connected?), permit: self })
    }
}

impl Deref for Lease<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().unwrap_or_else(|| unreachable!("the lease was dropped"))
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection.as_mut().unwrap_or_else(|| unreachable!("the lease was dropped"))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        // Closing the connection of an abandoned transaction rolls it back and frees its lock.
        let reusable = self.connection.take().filter(Connection::is_reusable);
        let is_pooled = matches!(self.permit.database.backend, Backend::Postgres(_));
        self.permit.pool.idle.lock().extend(reusable.filter(|_| is_pooled));
    }
}
