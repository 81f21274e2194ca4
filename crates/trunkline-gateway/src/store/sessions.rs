//! The console's login sessions, which every instance can read and end.
//!
//! The store holds only a hash of each session's key, and content encrypted with that key.

use std::time::Duration;

use sha2::{Digest, Sha256};
use trunkline::endpoint::Principal;
use trunkline::{Result, Sealer};

use super::{Store, hex, random_hex, schema};

const BINDING: &[u8] = b"trunkline session";
/// What a session counts for beside its content: its row, its audit record and its line in the denylist.
const OVERHEAD_BYTES: usize = 2048;

impl Store {
    /// Stores `content` for `lifetime`. Returns the session's key, of which only a hash is kept.
    ///
    /// It counts against the share of `user` for all that time, even if it is closed.
    pub async fn open_session(
        &self,
        user: &Principal,
        content: &[u8],
        lifetime: Duration,
    ) -> Result<String> {
        let key = random_hex::<32>()?;
        let sealed = Sealer::new([&key])?.seal(BINDING, content)?;
        self.run_for(user, async {
            self.quotas.session_bytes.take(user, sealed.len() + OVERHEAD_BYTES, lifetime)?;
            let mut transaction = self.database.begin().await?;
            schema::delete_expired(&mut transaction, self.database.now()).await?;
            sqlx::query("INSERT INTO sessions (hash, content, expires) VALUES ($1, $2, $3)")
                .bind(hash(&key))
                .bind(&sealed)
                .bind(self.database.after(lifetime))
                .execute(&mut *transaction)
                .await?;
            Ok(transaction.commit().await?)
        })
        .await?;
        Ok(key)
    }

    /// The content of a session that has neither expired nor been closed.
    pub async fn session(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let Ok(sealer) = Sealer::new([key]) else { return Ok(None) };
        self.run(async {
            let mut reader = self.database.reader().await?;
            let sealed: Option<String> =
                sqlx::query_scalar("SELECT content FROM sessions WHERE hash = $1 AND expires > $2")
                    .bind(hash(key))
                    .bind(self.database.now())
                    .fetch_optional(&mut *reader)
                    .await?;
            let sealed = sealed.filter(|_| !self.denylist.contains(&hash(key)));
            Ok(sealed.and_then(|sealed| sealer.open(BINDING, &sealed)))
        })
        .await
    }

    /// Ends a session, for every process at once.
    pub async fn close_session(&self, key: &str) -> Result<()> {
        self.run(async {
            let mut transaction = self.database.begin().await?;
            let expires =
                sqlx::query_scalar("DELETE FROM sessions WHERE hash = $1 RETURNING expires")
                    .bind(hash(key))
                    .fetch_all(&mut *transaction)
                    .await?;
            transaction.commit().await?;
            expires.into_iter().for_each(|expires| self.denylist.set(&hash(key), expires));
            Ok(())
        })
        .await
    }
}

fn hash(key: &str) -> String {
    hex(&Sha256::digest(key))
}
