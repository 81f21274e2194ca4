//! Checks the token of a request, with a short cache that spares the database.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use trunkline::Result;
use trunkline::endpoint::Principal;

use super::columns::decode_names;
use super::error::StoreError;
use super::tokens::{Hash, hash};
use super::{Store, hex, is_token};

/// How late a running gateway may notice that another process revoked a token.
const CACHE_LIFETIME: Duration = Duration::from_secs(1);
/// How long after it last worked a token is checked ahead of unknown ones.
const KNOWN_LIFETIME: Duration = Duration::from_secs(3600);
/// More than the database's connections for tokens, so that waiting checks share a failure.
const MAX_UNKNOWN_CHECKS: usize = 8;

impl Store {
    /// Whose token this is, if it is an active one. A revocation by another process counts within
    /// a second; a new token and an expiry count at once.
    pub(crate) async fn principal_of(&self, token: &str) -> Result<Option<Principal>> {
        if !is_token(token) {
            return Ok(None);
        }
        let hash = hash(token);
        match self.cached_principal(&hash) {
            Some(principal) => Ok(Some(principal)),
            None => self.run(self.look_up(hash)).await,
        }
    }

    async fn look_up(&self, hash: Hash) -> Result<Option<Principal>, StoreError> {
        // Anyone can make tokens up, so those that never worked wait in a queue of their own.
        let is_known = self.token_cache.tokens.lock().contains_key(&hash);
        let _turn = if is_known { None } else { self.token_cache.unknown.acquire().await.ok() };
        let permit = self.database.token_check().await?;
        // Of many requests with one token, only the first in the queue queries the database.
        if let Some(principal) = self.cached_principal(&hash) {
            return Ok(Some(principal));
        }
        let mut reader = permit.connect().await?;
        let checked_at = Instant::now();
        let row: Option<(String, String, String, Option<i64>)> = sqlx::query_as(
            "SELECT id, principal, group_names, expires FROM tokens
             WHERE hash = $1 AND revoked IS NULL AND (expires IS NULL OR expires > $2)",
        )
        .bind(hex(&hash))
        .bind(self.database.now())
        .fetch_optional(&mut *reader)
        .await?;
        let row = row.filter(|(id, ..)| !self.is_denied(id, &hex(&hash)));
        let Some((_, user, groups, expires)) = row else {
            self.token_cache.tokens.lock().remove(&hash);
            return Ok(None);
        };
        let principal = Principal::new(user, decode_names(&groups)?);
        let mut cache = self.token_cache.tokens.lock();
        if cache.len() == cache.capacity() {
            cache.retain(|_, cached| cached.checked_at.elapsed() < KNOWN_LIFETIME);
        }
        cache.insert(hash, CachedToken { principal: principal.clone(), expires, checked_at });
        Ok(Some(principal))
    }

    fn cached_principal(&self, hash: &Hash) -> Option<Principal> {
        let (now, cache) = (self.database.now(), self.token_cache.tokens.lock());
        let cached = cache.get(hash).filter(|it| it.checked_at.elapsed() < CACHE_LIFETIME)?;
        cached.expires.is_none_or(|expires| now < expires).then(|| cached.principal.clone())
    }
}

pub(super) struct TokenCache {
    /// Those that were found active. A bad one is never kept, so guessing can't make this grow.
    pub(super) tokens: Mutex<HashMap<Hash, CachedToken>>,
    unknown: Semaphore,
}

impl Default for TokenCache {
    fn default() -> Self {
        Self { tokens: Mutex::default(), unknown: Semaphore::new(MAX_UNKNOWN_CHECKS) }
    }
}

pub(super) struct CachedToken {
    principal: Principal,
    expires: Option<i64>,
    checked_at: Instant,
}
