//! Doing something only once, which a seal alone can't promise.

use std::time::Duration;

use trunkline::Result;

use super::{Store, hex, schema};

/// A nonce outlives the state that carries it, even if instances' clocks are this far apart.
const CLOCK_SLACK: Duration = Duration::from_secs(60);

impl Store {
    /// Whether this is the first use of `nonce`, by any process. It is remembered for `lifetime`
    /// at least, so whatever carries it must expire by then.
    #[doc(hidden)]
    pub async fn consume(&self, nonce: &[u8; 16], lifetime: Duration) -> Result<bool> {
        self.run(async {
            let mut writer = self.database().writer().await?;
            let mut transaction = writer.begin().await?;
            let (nonce, expires) =
                (hex(nonce), self.database().after(lifetime.saturating_add(CLOCK_SLACK)));
            if self.denylist().contains(&nonce) {
                return Ok(false);
            }
            let inserted = sqlx::query(
                "INSERT INTO nonces (nonce, expires) VALUES ($1, $2) ON CONFLICT DO NOTHING",
            )
            .bind(&nonce)
            .bind(expires)
            .execute(&mut *transaction)
            .await?;
            schema::sweep(&mut transaction, self.database().now()).await?;
            transaction.commit().await?;
            self.denylist().set(&nonce, expires);
            Ok(inserted.rows_affected() == 1)
        })
        .await
    }

    /// Undoes [`Store::consume`], for something that certainly wasn't done.
    pub(crate) async fn restore_nonce(&self, nonce: &[u8; 16]) -> Result<()> {
        self.run(async {
            let mut writer = self.database().writer().await?;
            let mut transaction = writer.begin().await?;
            self.denylist().set(&hex(nonce), 0);
            let forget = sqlx::query("DELETE FROM nonces WHERE nonce = $1").bind(hex(nonce));
            forget.execute(&mut *transaction).await?;
            transaction.commit().await?;
            Ok(())
        })
        .await
    }
}
