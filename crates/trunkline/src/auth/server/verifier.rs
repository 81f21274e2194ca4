//! Verifies a provider's token, and caches the result.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use antidote::Mutex;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::claims::{ClaimRules, Validity};
use super::invalid_token;
use super::key_cache::{KeyCache, Keys};
use super::token::Token;
use crate::endpoint::Principal;
use crate::http::client::fetch::Fetcher;
use crate::{Error, Outcome, Result};

/// Of the verified tokens, counted by their length: about 10,000 ordinary ones.
const MAX_CACHED_BYTES: usize = 16 << 20;
const CACHE_ENTRY_BYTES: usize = 256;

/// Checks the JWT access tokens of one OpenID Connect or OAuth provider.
///
/// A token must be signed by one of the provider's published keys, with an asymmetric algorithm
/// that fits that key, and have the right issuer, the right audience and an expiry that is still to
/// come. Issuer and audience are compared exactly as written.
///
/// The keys are fetched when first needed, again after five minutes, and when a token fits none
/// of them. While the provider is down, the last ones serve for a day.
pub struct Verifier {
    rules: ClaimRules,
    key_cache: Arc<KeyCache>,
    /// Holds only verified tokens, so that an unauthenticated caller can't evict others.
    verified: Mutex<TokenCache>,
}

#[derive(Default)]
struct TokenCache {
    tokens: HashMap<[u8; 32], Verified>,
    bytes: usize,
}

struct Verified {
    principal: Principal,
    validity: Validity,
    /// When the keys that verified it were fetched. Newer keys must verify it again.
    keys_fetched: Instant,
    bytes: usize,
}

impl Verifier {
    /// For the provider with this issuer, an https URL or one on loopback. Nothing is fetched yet.
    pub fn new(issuer: &str) -> Result<Self> {
        let url = Fetcher::default().check_url(issuer)?;
        if url.query().or(url.fragment()).is_some() || issuer.contains(char::is_whitespace) {
            return Err(Error::new(Outcome::Auth, "an issuer has no query, fragment or space"));
        }
        let rules = ClaimRules {
            issuer: issuer.into(),
            user_claim: "sub".into(),
            groups_claim: "groups".into(),
        };
        Ok(Self { rules, key_cache: KeyCache::new(issuer), verified: Mutex::default() })
    }

    /// The claim that names the principal. The default is `sub`.
    #[must_use]
    pub fn user_claim(mut self, claim: &str) -> Self {
        self.rules.user_claim = claim.into();
        self.verified = Mutex::default();
        self
    }

    /// The claim that lists its groups, or a path such as `realm_access.roles`. The default is
    /// `groups`.
    #[must_use]
    pub fn groups_claim(mut self, claim: &str) -> Self {
        self.rules.groups_claim = claim.into();
        self.verified = Mutex::default();
        self
    }

    /// The issuer, as it was written.
    pub(crate) fn issuer(&self) -> &str {
        &self.rules.issuer
    }

    /// Fetches the keys ahead of the first token, which shows a wrong issuer early.
    pub async fn prepare(&self) -> Result<()> {
        self.key_cache.current().await.map(drop)
    }

    /// Whose token this is, if it is good for one of `audiences`. It is never [`Principal::local`].
    ///
    /// The outcome is `auth` for a bad token, and `transport` if the keys can't be had. No error
    /// quotes the token.
    pub async fn verify(&self, token: &str, audiences: &[&str]) -> Result<Principal> {
        let digest = Sha256::digest(token).into();
        if self.verified.lock().tokens.contains_key(&digest) {
            let keys = self.key_cache.current().await?;
            if let Some(known) = self.verified.lock().tokens.get(&digest)
                && known.keys_fetched == keys.fetched
            {
                return known.validity.check(audiences).map(|()| known.principal.clone());
            }
        }
        // The claims come first, so that a token for someone else costs no fetch.
        let (bytes, token) = (CACHE_ENTRY_BYTES + token.len(), Token::parse(token)?);
        let validity = self.rules.validity(&token.claims)?;
        let principal = self.rules.principal(&token.claims)?;
        validity.check(audiences)?;
        let keys_fetched = self.keys_that_signed(&token).await?.fetched;
        let checked = validity.check(audiences).map(|()| principal.clone());
        self.cache(digest, Verified { principal, validity, keys_fetched, bytes });
        checked
    }

    /// Checks an ID token, and says whose it is if it names the user and lists the groups. Groups
    /// that are left out are not taken for none, since the user can edit the scopes asked for.
    pub(crate) async fn verify_identity(
        &self,
        token: &str,
        client_id: &str,
        nonce: &str,
    ) -> Result<Option<Principal>> {
        let token = Token::parse(token)?;
        let principal = self.rules.read_identity(&token.claims, client_id, nonce)?;
        self.keys_that_signed(&token).await?;
        Ok(principal)
    }

    async fn keys_that_signed(&self, token: &Token<'_>) -> Result<Arc<Keys>> {
        let asked = Instant::now();
        let keys = self.key_cache.current().await?;
        if keys.verifies(token) {
            return Ok(keys);
        }
        if keys.fetched <= asked {
            match self.key_cache.newest().await {
                Ok(newer) if !Arc::ptr_eq(&newer, &keys) && newer.verifies(token) => {
                    return Ok(newer);
                }
                Err(unavailable) if !keys.has_key_for(token) => return Err(unavailable),
                _ => {}
            }
        }
        Err(invalid_token("isn't signed by any of the provider's keys"))
    }

    fn cache(&self, digest: [u8; 32], token: Verified) {
        let TokenCache { tokens, bytes } = &mut *self.verified.lock();
        if *bytes >= MAX_CACHED_BYTES {
            *bytes = 0;
            tokens.retain(|_, it| {
                // Leaves enough room that the next sweep is far off.
                let stays = it.keys_fetched == token.keys_fetched
                    && !it.validity.has_expired()
                    && *bytes < MAX_CACHED_BYTES / 4 * 3;
                *bytes += if stays { it.bytes } else { 0 };
                stays
            });
        }
        *bytes += token.bytes;
        *bytes -= tokens.insert(digest, token).map_or(0, |old| old.bytes);
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").field("rules", &self.rules).finish_non_exhaustive()
    }
}
