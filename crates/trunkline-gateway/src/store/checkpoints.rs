//! Checkpoints of the audit log: which chains exist, and the last known record of each. They are
//! kept outside the log, so that its removal or truncation is detected.

use std::path::Path;
use std::{env, fs};

use serde::Serialize;
use trunkline::Result;

use super::Store;

/// One process's audit chain.
#[derive(Debug, PartialEq)]
pub(crate) struct Chain {
    pub(crate) id: String,
    pub(crate) origin: Origin,
    /// The sequence number and MAC of a record that is known to be written.
    pub(crate) checkpoint: Option<(u64, String)>,
}

/// A state directory, among those of all machines that share a store.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Origin {
    /// The machine's host name.
    pub host: String,
    /// The directory's path there.
    pub directory: String,
}

impl Origin {
    /// A directory of this machine, however its path is spelt.
    pub(crate) fn local(directory: &Path) -> Self {
        let host = fs::read_to_string("/proc/sys/kernel/hostname").ok();
        let host = host.or_else(|| env::var("COMPUTERNAME").or(env::var("HOSTNAME")).ok());
        let directory = directory.canonicalize().unwrap_or_else(|_| directory.into());
        Self {
            host: host.as_deref().map_or("localhost", str::trim).into(),
            directory: directory.display().to_string(),
        }
    }
}

type Row = (String, String, String, Option<i64>, Option<String>);

impl Store {
    /// Records that a chain of this state directory has reached this record. It never moves back.
    pub(crate) async fn checkpoint(&self, id: &str, sequence: u64, mac: &str) -> Result<()> {
        self.run(async {
            let mut transaction = self.database.begin().await?;
            sqlx::query(
                "INSERT INTO chains (id, created, sequence, mac, host, directory)
                 VALUES ($1, $2, $3, $4, $5, $6)
                 ON CONFLICT (id) DO UPDATE SET sequence = $3, mac = $4
                 WHERE chains.sequence IS NULL OR chains.sequence < $3",
            )
            .bind(id)
            .bind(self.database.now())
            .bind(sequence.cast_signed())
            .bind(mac)
            .bind(&self.origin.host)
            .bind(&self.origin.directory)
            .execute(&mut *transaction)
            .await?;
            Ok(transaction.commit().await?)
        })
        .await
    }

    /// Every chain, the oldest first.
    pub(crate) async fn chains(&self) -> Result<Vec<Chain>> {
        self.run(async {
            let mut reader = self.database.reader().await?;
            let rows: Vec<Row> = sqlx::query_as(
                "SELECT id, host, directory, sequence, mac FROM chains ORDER BY created, id",
            )
            .fetch_all(&mut *reader)
            .await?;
            let chains = rows.into_iter().map(|(id, host, directory, sequence, mac)| Chain {
                id,
                origin: Origin { host, directory },
                checkpoint: sequence.map(i64::cast_unsigned).zip(mac),
            });
            Ok(chains.collect())
        })
        .await
    }
}
