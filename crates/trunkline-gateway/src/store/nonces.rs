//! Single-use nonces. A seal proves who made a value, but doesn't stop its replay.

use std::time::Duration;

use trunkline::Result;
use trunkline::endpoint::Principal;

use super::error::StoreError;
use super::{Store, hex, schema};

/// A nonce outlives the state that carries it, even if instances' clocks are this far apart.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(60);

impl Store {
    /// Whether this is the first use of `nonce`, by any process. It is remembered for `lifetime`
    /// at least, so whatever carries it must expire by then.
    pub async fn consume_nonce(&self, nonce: &[u8; 16], lifetime: Duration) -> Result<bool> {
        self.run(self.insert_nonce(nonce, lifetime)).await
    }

    /// [`Store::consume_nonce`] for a caller, who has a share of the nonces and of the writes.
    pub async fn consume_nonce_of(
        &self,
        caller: &Principal,
        nonce: &[u8; 16],
        lifetime: Duration,
    ) -> Result<bool> {
        self.run_for(caller, async {
            self.quotas.nonces.take(caller, 1, lifetime)?;
            self.insert_nonce(nonce, lifetime).await
        })
        .await
    }

    async fn insert_nonce(&self, nonce: &[u8; 16], lifetime: Duration) -> Result<bool, StoreError> {
        let mut transaction = self.database.begin().await?;
        let (nonce, expires) =
            (hex(nonce), self.database.after(lifetime.saturating_add(MAX_CLOCK_SKEW)));
        if self.denylist.contains(&nonce) {
            return Ok(false);
        }
        let inserted = sqlx::query(
            "INSERT INTO nonces (nonce, expires) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        )
        .bind(&nonce)
        .bind(expires)
        .execute(&mut *transaction)
        .await?;
        schema::delete_expired(&mut transaction, self.database.now()).await?;
        transaction.commit().await?;
        self.denylist.set(&nonce, expires);
        Ok(inserted.rows_affected() == 1)
    }

    /// Undoes [`Store::consume_nonce`], when the action certainly didn't happen.
    pub(crate) async fn restore_nonce(&self, nonce: &[u8; 16]) -> Result<()> {
        self.run(async {
            let mut transaction = self.database.begin().await?;
            self.denylist.set(&hex(nonce), 0);
            let forget = sqlx::query("DELETE FROM nonces WHERE nonce = $1").bind(hex(nonce));
            forget.execute(&mut *transaction).await?;
            Ok(transaction.commit().await?)
        })
        .await
    }
}
