//! Fetches and caches a provider's signing keys (JWKS), and follows their rotation.
//!
//! Anyone can send a token that matches no key, so fetches are rate-limited and run one at a time.

use std::sync::Arc;
use std::time::Duration;

use antidote::Mutex;
use futures_util::FutureExt;
use futures_util::future::Shared;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;
use url::{Position, Url};

use super::token::{Key, Token};
use crate::endpoint::BoxFuture;
use crate::http::client::fetch::Fetcher;
use crate::time::timeout_at;
use crate::wire::excerpt;
use crate::{Error, Result};

/// How long a key that the provider has withdrawn may still be trusted.
const REFRESH_INTERVAL: Duration = Duration::from_secs(300);
/// The same, while the provider can't be reached.
const MAX_KEY_AGE: Duration = Duration::from_secs(24 * 3600);
/// How long a fetch may hold up a request that older keys could serve.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(2);
/// The sustained rate of fetches.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(5);
/// How many extra fetches may run ahead of that rate.
const FETCH_BURST: u32 = 2;

pub(super) struct KeyCache {
    issuer: String,
    state: Mutex<CacheState>,
}

/// The keys of one fetch.
pub(super) struct Keys {
    all: Vec<Key>,
    pub(super) fetched: Instant,
}

#[derive(Default)]
struct CacheState {
    keys: Option<Arc<Keys>>,
    /// Why the last fetch failed, if it did.
    failure: Option<Error>,
    running: Option<Fetch>,
    /// When the next fetch would be due at the sustained rate.
    next_fetch_at: Option<Instant>,
}

#[derive(Clone)]
struct Fetch {
    started: Instant,
    done: Shared<BoxFuture<'static, ()>>,
}

impl Keys {
    pub(super) fn verifies(&self, token: &Token<'_>) -> bool {
        self.all.iter().any(|key| key.verifies(token))
    }

    pub(super) fn has_key_for(&self, token: &Token<'_>) -> bool {
        self.all.iter().any(|key| key.is_named_by(token))
    }
}

impl KeyCache {
    pub(super) fn new(issuer: &str) -> Arc<Self> {
        Arc::new(Self { issuer: issuer.into(), state: Mutex::default() })
    }

    /// The current keys, refreshed first if they are old.
    pub(super) async fn current(self: &Arc<Self>) -> Result<Arc<Keys>> {
        if let Some(keys) = self.younger_than(REFRESH_INTERVAL) {
            return Ok(keys);
        }
        match self.fetch() {
            Some(fetch) if self.younger_than(MAX_KEY_AGE).is_some() => {
                let _late = timeout_at(fetch.started + REFRESH_TIMEOUT, fetch.done).await;
            }
            Some(fetch) => fetch.done.await,
            None => {}
        }
        self.younger_than(MAX_KEY_AGE).ok_or_else(|| self.unavailable())
    }

    /// Fetches the keys again, if the rate limit allows. It fails if the last fetch did.
    pub(super) async fn newest(self: &Arc<Self>) -> Result<Arc<Keys>> {
        if let Some(fetch) = self.fetch() {
            fetch.done.await;
        }
        let has_failed = self.state.lock().failure.is_some();
        self.younger_than(MAX_KEY_AGE).filter(|_| !has_failed).ok_or_else(|| self.unavailable())
    }

    fn younger_than(&self, age: Duration) -> Option<Arc<Keys>> {
        self.state.lock().keys.clone().filter(|keys| keys.fetched.elapsed() < age)
    }

    /// The fetch that is running, or a new one if the rate limit allows.
    fn fetch(self: &Arc<Self>) -> Option<Fetch> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        if let Some(running) = state.running.as_ref().filter(|it| it.done.peek().is_none()) {
            return Some(running.clone());
        }
        let next_fetch_at = state.next_fetch_at.map_or(now, |until| until.max(now));
        if next_fetch_at > now + MIN_FETCH_INTERVAL * FETCH_BURST {
            return None;
        }
        state.next_fetch_at = Some(next_fetch_at + MIN_FETCH_INTERVAL);
        // A task, so that it doesn't end with the request that started it.
        let task = tokio::spawn(self.clone().renew());
        state.running = Some(Fetch { started: now, done: task.map(drop).boxed().shared() });
        state.running.clone()
    }

    async fn renew(self: Arc<Self>) {
        let downloaded = self.download().await;
        let mut state = self.state.lock();
        state.running = None;
        let had_failed = state.failure.take().is_some();
        match downloaded {
            Ok(all) => state.keys = Some(Arc::new(Keys { all, fetched: Instant::now() })),
            Err(error) => {
                if !had_failed {
                    tracing::warn!("can't get the signing keys of {}: {error:#}", self.issuer);
                }
                state.failure = Some(error);
            }
        }
    }

    async fn download(&self) -> Result<Vec<Key>> {
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Value>,
        }
        let fetcher = Fetcher::default();
        let set: KeySet = fetcher.get(&self.discover(&fetcher).await?).await?.json()?;
        let keys: Vec<_> = set.keys.iter().filter_map(Key::from_jwk).collect();
        if keys.is_empty() {
            tracing::warn!("{} publishes no RSA, P-256, P-384 or Ed25519 signing key", self.issuer);
        }
        Ok(keys)
    }

    /// The URL of the keys, from OpenID Connect's document or else from OAuth's.
    async fn discover(&self, fetcher: &Fetcher) -> Result<String> {
        #[derive(Deserialize)]
        struct Metadata {
            issuer: String,
            jwks_uri: String,
        }
        let issuer: Url = fetcher.check_url(&self.issuer)?;
        let (origin, path) = (&issuer[..Position::BeforePath], issuer.path().trim_end_matches('/'));
        let open_id = format!("{origin}{path}/.well-known/openid-configuration");
        let oauth = format!("{origin}/.well-known/oauth-authorization-server{path}");
        let metadata: Metadata = match fetcher.get(&open_id).await?.json() {
            Ok(metadata) => metadata,
            Err(first) => fetcher.get(&oauth).await.and_then(|it| it.json()).map_err(|_| first)?,
        };
        if metadata.issuer != self.issuer {
            let message = format!("the provider calls itself {:?}", excerpt(&metadata.issuer));
            let help = "write the issuer exactly as the provider does, to the last slash";
            return Err(Error::transport(message).with_detail("help", help));
        }
        Ok(metadata.jwks_uri)
    }

    fn unavailable(&self) -> Error {
        let error = Error::transport("the token can't be checked without the provider's keys");
        match &self.state.lock().failure {
            Some(cause) => error.with_details_of(cause).with_detail("cause", cause.message()),
            None => error,
        }
    }
}
