//! The connections to either database, and whose turn it is on them.
//!
//! Writes, token checks and other reads each have a lane of their own, so that a stranger who
//! sends bad tokens holds up nothing else.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::connection::{Connection, Transaction};
use super::fault::Fault;
use super::postgres::{self, Postgres};
use super::sqlite::{self, Sqlite};
use super::{millis, now, schema};

pub(super) type Row = sqlx::any::AnyRow;

pub(super) enum Backend {
    Sqlite(Arc<Sqlite>),
    Postgres(Postgres),
}

pub(super) struct Database {
    backend: Backend,
    writes: Lane,
    reads: Lane,
    token_checks: Lane,
    /// How many milliseconds the database's clock is ahead of this machine's.
    skew: AtomicI64,
}

struct Lane {
    turns: Semaphore,
    idle: Mutex<Vec<Connection>>,
    /// When and why the last try to connect failed.
    failure: Mutex<Option<(Instant, Fault)>>,
}

/// The right to one of a lane's connections.
pub(super) struct Turn<'a> {
    database: &'a Database,
    lane: &'a Lane,
    _permit: SemaphorePermit<'a>,
}

/// The turn to write.
pub(super) struct Writer<'a>(Lease<'a>);

/// A turn whose connection has just answered.
pub(super) struct Lease<'a> {
    /// Absent only while the lease is dropped.
    connection: Option<Connection>,
    turn: Turn<'a>,
}

impl Backend {
    /// Where it is, for the operator.
    pub(super) fn place(&self) -> String {
        match self {
            Self::Sqlite(sqlite) => sqlite.path.display().to_string(),
            Self::Postgres(postgres) => postgres.place(),
        }
    }
}

impl Database {
    pub(super) fn new(backend: Backend) -> Self {
        let readers = if matches!(backend, Backend::Sqlite(_)) { 1 } else { 2 };
        let [writes, reads, token_checks] = [1, readers, readers].map(|turns| Lane {
            turns: Semaphore::new(turns),
            idle: Mutex::default(),
            failure: Mutex::default(),
        });
        Self { backend, writes, reads, token_checks, skew: AtomicI64::new(0) }
    }

    pub(super) fn backend(&self) -> &Backend {
        &self.backend
    }

    /// Creates or migrates the tables. Of those that start together, the first does it.
    pub(super) async fn prepare(&self) -> Result<(), Fault> {
        let Writer(mut connection) = self.writer().await?;
        let mut transaction = connection.begin_with(self.begin()).await?;
        // SQLite's are made on connecting, since its file can be replaced.
        if let Backend::Postgres(_) = self.backend {
            let version = postgres::prepare(&mut transaction).await?;
            schema::migrate(&mut transaction, version, postgres::TEXT).await?;
        }
        schema::sweep(&mut transaction, self.now()).await?;
        Ok(transaction.commit().await?)
    }

    /// The time by the database's clock, which is the same for every instance.
    pub(super) fn now(&self) -> i64 {
        now().saturating_add(self.skew.load(Ordering::Relaxed))
    }

    pub(super) fn after(&self, lifetime: Duration) -> i64 {
        self.now().saturating_add(millis(lifetime))
    }

    pub(super) async fn reader(&self) -> Result<Lease<'_>, Fault> {
        self.turn(&self.reads).await?.connect().await
    }

    pub(super) async fn writer(&self) -> Result<Writer<'_>, Fault> {
        Ok(Writer(self.turn(&self.writes).await?.connect().await?))
    }

    pub(super) async fn token_check(&self) -> Result<Turn<'_>, Fault> {
        self.turn(&self.token_checks).await
    }

    async fn turn<'a>(&'a self, lane: &'a Lane) -> Result<Turn<'a>, Fault> {
        let start = Instant::now();
        // While one finds out whether a silent database is back, nobody queues behind it.
        if let Some((at, Fault::Silent)) = *lane.failure.lock()
            && at.elapsed() < postgres::PATIENCE
            && lane.turns.available_permits() == 0
        {
            return Err(Fault::Silent);
        }
        let _permit = lane.turns.acquire().await.map_err(|_| Fault::Busy)?;
        // Those that queued behind a failure give up together, not one timeout after another.
        match &*lane.failure.lock() {
            Some((at, fault)) if *at > start => Err(fault.clone()),
            _ if start.elapsed() >= sqlite::PATIENCE => Err(Fault::Busy),
            _ => Ok(Turn { database: self, lane, _permit }),
        }
    }

    /// The `idle` connection if it still works, or else a new one.
    async fn connect(&self, idle: Option<Connection>) -> Result<Connection, Fault> {
        match &self.backend {
            Backend::Sqlite(sqlite) => sqlite.connect().await,
            Backend::Postgres(postgres) => {
                let (connection, clock) = postgres.connect(idle).await?;
                self.skew.store(clock.saturating_sub(now()), Ordering::Relaxed);
                Ok(connection)
            }
        }
    }

    fn begin(&self) -> &'static str {
        match self.backend {
            Backend::Sqlite(_) => sqlite::BEGIN,
            Backend::Postgres(_) => postgres::BEGIN,
        }
    }
}

impl<'a> Turn<'a> {
    pub(super) async fn connect(self) -> Result<Lease<'a>, Fault> {
        let idle = self.lane.idle.lock().pop();
        let connected = self.database.connect(idle).await;
        let failure = connected.as_ref().err().map(|fault| (Instant::now(), fault.clone()));
        *self.lane.failure.lock() = failure;
        Ok(Lease { connection: Some(connected?), turn: self })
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
        // PostgreSQL's driver only queues the rollback of an abandoned transaction, which would
        // keep the lock until the next use. Closing the connection ends it now.
        let settled = self.connection.take().filter(|connection| !connection.should_flush());
        let may_stay = matches!(self.turn.database.backend, Backend::Postgres(_));
        self.turn.lane.idle.lock().extend(settled.filter(|_| may_stay));
    }
}

impl Writer<'_> {
    /// A transaction that excludes every other, in any process. Dropping it rolls it back.
    pub(super) async fn begin(&mut self) -> Result<Transaction<'_>, Fault> {
        let begin = self.0.turn.database.begin();
        let mut transaction = self.0.begin_with(begin).await?;
        // A newer Trunkline may have migrated the store since it was opened.
        schema::version(&mut transaction).await?;
        Ok(transaction)
    }
}
