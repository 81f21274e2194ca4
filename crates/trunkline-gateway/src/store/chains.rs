//! Which audit chains exist and how far each has come, kept apart from the log so that a log
//! that was removed or cut short is noticed.

use trunkline::Result;

use super::Store;

/// One process's audit chain.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chain {
    /// Its name in the log.
    pub id: String,
    /// The sequence number and MAC of a record that is known to be written.
    pub checkpoint: Option<(u64, String)>,
}

impl Store {
    /// Notes that a chain has reached this record. A checkpoint never moves back.
    pub async fn checkpoint(&self, id: &str, sequence: u64, mac: &str) -> Result<()> {
        self.run(async {
            let mut writer = self.database().writer().await?;
            let mut transaction = writer.begin().await?;
            sqlx::query(
                "INSERT INTO chains (id, created, sequence, mac) VALUES ($1, $2, $3, $4)
                 ON CONFLICT (id) DO UPDATE SET sequence = $3, mac = $4
                 WHERE chains.sequence IS NULL OR chains.sequence < $3",
            )
            .bind(id)
            .bind(self.database().now())
            .bind(sequence.cast_signed())
            .bind(mac)
            .execute(&mut *transaction)
            .await?;
            Ok(transaction.commit().await?)
        })
        .await
    }

    /// Every chain, the oldest first.
    pub async fn chains(&self) -> Result<Vec<Chain>> {
        self.run(async {
            let mut reader = self.database().reader().await?;
            let rows: Vec<(String, Option<i64>, Option<String>)> =
                sqlx::query_as("SELECT id, sequence, mac FROM chains ORDER BY created, id")
                    .fetch_all(&mut *reader)
                    .await?;
            let chains = rows.into_iter().map(|(id, sequence, mac)| Chain {
                id,
                checkpoint: sequence.map(i64::cast_unsigned).zip(mac),
            });
            Ok(chains.collect())
        })
        .await
    }
}
