//! Checks the token of a request, with a short cache that spares the database.
//!
//! Anyone can send tokens that aren't in the cache. So one query checks all that are waiting, and a
//! good token waits for a query or two however many bad ones came before it.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use sqlx::AssertSqlSafe;
use tokio::sync::oneshot;
use tokio::time::Instant;
use trunkline::Result;
use trunkline::endpoint::Principal;

use super::columns::decode_names;
use super::database::Permit;
use super::error::StoreError;
use super::tokens::{Hash, hash};
use super::{Store, hex, in_task, is_token};

/// How late a running gateway may notice that another process revoked a token.
const CACHE_LIFETIME: Duration = Duration::from_secs(1);
const MAX_TOKENS_PER_QUERY: usize = 512;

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
            None => Box::pin(self.look_up_in_task(hash)).await,
        }
    }

    /// Fails if no token could be checked.
    pub(crate) async fn check_tokens_readable(&self) -> Result<()> {
        self.look_up_in_task(Hash::default()).await.map(drop)
    }

    async fn look_up_in_task(&self, hash: Hash) -> Result<Option<Principal>> {
        let store = self.clone();
        in_task(async move { store.query(Box::pin(store.look_up(hash))).await }).await
    }

    pub(super) async fn look_up(&self, hash: Hash) -> Result<Option<Principal>, StoreError> {
        let (answer, answered) = oneshot::channel();
        self.token_checks.enqueue(hash, answer);
        tokio::select! {
            biased;
            Ok(principal) = answered => Ok(principal),
            permit = self.database.token_check() => self.look_up_with_others(hash, permit?).await,
        }
    }

    /// If this fails or is cancelled, each of the others goes on to query for itself.
    async fn look_up_with_others(
        &self,
        own: Hash,
        permit: Permit<'_>,
    ) -> Result<Option<Principal>, StoreError> {
        let mut reader = permit.connect().await?;
        let (others, checked_at) = (self.token_checks.dequeue(), Instant::now());
        let hashes = others.iter().map(|(hash, _)| hash).chain([&own]);
        let hashes: HashMap<_, _> = hashes.map(|hash| (hex(hash), *hash)).collect();
        let query = format!(
            "SELECT hash, id, principal, group_names, expires FROM tokens
             WHERE hash IN ('{}') AND revoked IS NULL AND (expires IS NULL OR expires > $1)",
            Vec::from_iter(hashes.keys().map(String::as_str)).join("', '")
        );
        let query = sqlx::query_as(AssertSqlSafe(query)).persistent(false);
        let rows: Vec<(String, String, String, String, Option<i64>)> =
            query.bind(self.database.now()).fetch_all(&mut *reader).await?;

        let mut found = HashMap::default();
        for (text, id, user, groups, expires) in rows {
            let Some(&hash) = hashes.get(&text).filter(|_| !self.is_denied(&id, &text)) else {
                continue;
            };
            // A damaged row fails only the requests that bring its token.
            let principal = decode_names(&groups).map(|groups| Principal::new(user, groups));
            if let Ok(principal) = principal.clone() {
                self.token_checks.remember(hash, CachedToken { principal, expires, checked_at });
            }
            found.insert(hash, principal);
        }
        for (hash, answer) in others {
            if let Ok(principal) = found.get(&hash).cloned().transpose() {
                let _it_may_have_left = answer.send(principal);
            }
        }
        found.remove(&own).transpose()
    }

    fn cached_principal(&self, hash: &Hash) -> Option<Principal> {
        let (now, cache) = (self.database.now(), self.token_checks.cache.lock());
        let cached = cache.get(hash).filter(|it| it.checked_at.elapsed() < CACHE_LIFETIME)?;
        cached.expires.is_none_or(|expires| now < expires).then(|| cached.principal.clone())
    }
}

#[derive(Default)]
pub(super) struct TokenChecks {
    /// Tokens that were found active. A bad one is never kept, so guessing can't make this grow.
    pub(super) cache: Mutex<HashMap<Hash, CachedToken>>,
    waiting: Mutex<VecDeque<(Hash, Answer)>>,
}

type Answer = oneshot::Sender<Option<Principal>>;

pub(super) struct CachedToken {
    principal: Principal,
    expires: Option<i64>,
    checked_at: Instant,
}

impl TokenChecks {
    fn enqueue(&self, hash: Hash, answer: Answer) {
        let mut waiting = self.waiting.lock();
        if waiting.len() == waiting.capacity() {
            waiting.retain(|(_, answer)| !answer.is_closed());
        }
        waiting.push_back((hash, answer));
    }

    fn dequeue(&self) -> Vec<(Hash, Answer)> {
        let mut waiting = self.waiting.lock();
        let all = std::iter::from_fn(|| waiting.pop_front());
        all.filter(|(_, answer)| !answer.is_closed()).take(MAX_TOKENS_PER_QUERY).collect()
    }

    fn remember(&self, hash: Hash, token: CachedToken) {
        let mut cache = self.cache.lock();
        if cache.len() == cache.capacity() {
            cache.retain(|_, cached| cached.checked_at.elapsed() < CACHE_LIFETIME);
        }
        cache.insert(hash, token);
    }
}
