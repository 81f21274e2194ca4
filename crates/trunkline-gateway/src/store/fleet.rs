//! The instances of a fleet, and who took over the sessions of those that are gone.

use std::time::Duration;

use trunkline::Result;

use super::Store;
use super::columns::{decode_names, encode_names, encode_text, millis, now};
use super::connection::Connection;
use super::error::StoreError;

/// How long a successor stays listed, once it has left the fleet itself.
const SUCCESSOR_RETENTION: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Clone)]
pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) url: String,
    /// The key ids of its secrets, the current one first.
    pub(crate) keys: Vec<String>,
    /// Counts its heartbeats, so that no two machines' clocks are compared.
    pub(crate) beat: i64,
}

impl Store {
    pub(crate) async fn members(&self) -> Result<Vec<Member>> {
        self.run(async {
            let mut reader = self.database.reader().await?;
            let rows: Vec<(String, String, String, i64)> =
                sqlx::query_as("SELECT name, url, key_names, beat FROM members")
                    .fetch_all(&mut *reader)
                    .await?;
            let member = |(name, url, keys, beat): (_, _, String, _)| {
                Ok(Member { name, url, keys: decode_names(&keys)?, beat })
            };
            rows.into_iter().map(member).collect()
        })
        .await
    }

    /// Records a heartbeat of `member`, and removes each of `silent` whose count hasn't changed.
    pub(crate) async fn heartbeat(&self, member: &Member, silent: &[Member]) -> Result<()> {
        self.run(async {
            let mut transaction = self.database.begin().await?;
            sqlx::query(
                "INSERT INTO members (name, url, key_names, beat) VALUES ($1, $2, $3, $4)
                 ON CONFLICT (name) DO UPDATE SET beat = $4",
            )
            .bind(&member.name)
            .bind(&member.url)
            .bind(encode_names(&member.keys))
            .bind(member.beat)
            .execute(&mut *transaction)
            .await?;
            for Member { name, beat, .. } in silent {
                let delete = sqlx::query("DELETE FROM members WHERE name = $1 AND beat = $2");
                delete.bind(name).bind(beat).execute(&mut *transaction).await?;
            }
            Ok(transaction.commit().await?)
        })
        .await
    }

    pub(crate) async fn remove_member(&self, name: &str) -> Result<()> {
        self.run(async {
            let mut transaction = self.database.begin().await?;
            let delete = sqlx::query("DELETE FROM members WHERE name = $1").bind(name);
            delete.execute(&mut *transaction).await?;
            Ok(transaction.commit().await?)
        })
        .await
    }

    /// Who has taken over one share of `origin`'s sessions, the earliest first.
    pub(crate) async fn successors(&self, origin: &str, share: u8) -> Result<Vec<String>> {
        self.run(async { successors(&mut *self.database.reader().await?, origin, share).await })
            .await
    }

    /// [`Store::successors`], after adding `claimant` if all of them are `unreachable`.
    pub(crate) async fn take_over(
        &self,
        origin: &str,
        share: u8,
        claimant: &str,
        unreachable: &[String],
    ) -> Result<Vec<String>> {
        self.run(async {
            let mut transaction = self.database.begin().await?;
            sqlx::query(
                "DELETE FROM heirs WHERE created < $1 AND heir NOT IN (SELECT name FROM members)",
            )
            .bind(now() - millis(SUCCESSOR_RETENTION))
            .execute(&mut *transaction)
            .await?;
            let mut names = successors(&mut transaction, origin, share).await?;
            if names.iter().all(|name| unreachable.contains(name)) {
                sqlx::query(
                    "INSERT INTO heirs (origin, share, generation, heir, created)
                     SELECT $1, $2, COALESCE(MAX(generation), 0) + 1, $3, $4
                     FROM heirs WHERE origin = $1 AND share = $2",
                )
                .bind(encode_text(origin))
                .bind(i64::from(share))
                .bind(claimant)
                .bind(now())
                .execute(&mut *transaction)
                .await?;
                names.push(claimant.into());
            }
            transaction.commit().await?;
            Ok(names)
        })
        .await
    }
}

async fn successors(
    connection: &mut Connection,
    origin: &str,
    share: u8,
) -> Result<Vec<String>, StoreError> {
    let query = "SELECT heir FROM heirs WHERE origin = $1 AND share = $2 ORDER BY generation";
    Ok(sqlx::query_scalar(query)
        .bind(encode_text(origin))
        .bind(i64::from(share))
        .fetch_all(connection)
        .await?)
}
