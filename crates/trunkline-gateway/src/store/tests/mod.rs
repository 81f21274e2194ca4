//! The store's tests run on SQLite, or each in a new database at `TRUNKLINE_TEST_POSTGRES`.

mod approvals;
mod limits;
mod outage;
mod released;
mod sessions;
mod sqlite;
mod tokens;
mod transactions;

use std::time::Duration;

use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};
use tempfile::TempDir;
use trunkline_config::{Config, StoreConfig};
use url::Url;

use crate::store::Store;

pub(crate) const HOUR: Duration = Duration::from_secs(3600);

pub(crate) struct TestDatabase {
    pub(crate) dir: TempDir,
    pub(crate) postgres: Option<Url>,
}

fn server() -> Option<String> {
    std::env::var("TRUNKLINE_TEST_POSTGRES").ok()
}

impl TestDatabase {
    pub(crate) async fn new() -> Self {
        sqlx::any::install_default_drivers();
        let dir = TempDir::new().unwrap();
        let Some(server) = server() else {
            return Self { dir, postgres: None };
        };
        let name = format!("trunkline_test_{:016x}", getrandom::u64().unwrap());
        let mut connection = AnyConnection::connect(&server).await.unwrap();
        connection.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await.unwrap();
        let mut url = Url::parse(&server).unwrap();
        url.set_path(&name);
        // Every test shares its database with another program's table.
        let mut connection = AnyConnection::connect(url.as_str()).await.unwrap();
        connection.execute("CREATE TABLE tokens (theirs INTEGER)").await.unwrap();
        Self { dir, postgres: Some(url) }
    }

    /// A new database, and a store in it.
    async fn with_store() -> (Self, Store) {
        let database = Self::new().await;
        let store = database.open().await;
        (database, store)
    }

    pub(crate) fn config(&self) -> Config {
        let mut config = Config::default();
        config.store = self.postgres.as_ref().map(|url| StoreConfig::new(url.as_str()));
        config
    }

    /// A store with connections of its own, as another process has.
    pub(crate) async fn open(&self) -> Store {
        Store::open(self.dir.path(), self.config().store.as_ref()).await.unwrap()
    }

    /// Takes the store out of service, or puts it back.
    pub(crate) async fn set_working(&self, works: bool) {
        let Some(url) = &self.postgres else {
            let (from, to) = if works { ("_away", "") } else { ("", "_away") };
            let change = format!(
                "ALTER TABLE trunkline_schema RENAME COLUMN version{from} TO version{to};
                 ALTER TABLE tokens{from} RENAME TO tokens{to}"
            );
            self.connect().await.execute(AssertSqlSafe(change)).await.unwrap();
            return;
        };
        let name = url.path().trim_start_matches('/');
        let mut server = AnyConnection::connect(&server().unwrap()).await.unwrap();
        let allow = format!("ALTER DATABASE {name} ALLOW_CONNECTIONS {works}");
        server.execute(AssertSqlSafe(allow)).await.unwrap();
        let end =
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname = $1";
        if !works {
            sqlx::query(end).bind(name).execute(&mut server).await.unwrap();
        }
    }

    /// A direct connection to the store's tables.
    pub(crate) async fn connect(&self) -> AnyConnection {
        let Some(url) = &self.postgres else {
            let url = format!("sqlite:{}", self.dir.path().join("store.sqlite").display());
            return AnyConnection::connect(&url).await.unwrap();
        };
        let mut connection = AnyConnection::connect(url.as_str()).await.unwrap();
        connection.execute("SET search_path = trunkline").await.unwrap();
        connection
    }

    pub(crate) async fn count(&self, query: &'static str) -> i64 {
        sqlx::query_scalar(query).fetch_one(&mut self.connect().await).await.unwrap()
    }

    /// Begins a transaction that the store's writes wait for.
    pub(crate) fn lock(&self) -> &'static str {
        match self.postgres {
            Some(_) => "BEGIN; LOCK TABLE nonces",
            None => "BEGIN IMMEDIATE",
        }
    }
}
