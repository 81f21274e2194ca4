//! Supplies the token for each request, and renews or replaces it when the server refuses it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use antidote::Mutex;
use http::HeaderValue;
use tokio::time::Instant;

use super::account::Account;
use super::credential::Credential;
use super::{Challenge, OAuth};
use crate::http::Address;
use crate::wire::excerpt;
use crate::{Error, Result};

/// How long a token is used before the store is read again.
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
/// New authorizations that one request may cause.
const MAX_AUTHORIZATIONS: usize = 3;
/// How many tokens to remember for redaction, since a pending request may carry an older one.
const MAX_RECENT_TOKENS: usize = 4;

pub(crate) struct TokenSource {
    account: Arc<Account>,
    cached: Mutex<CachedToken>,
    /// Held across a renewal on purpose: the requests that queue here all use its result. It keeps
    /// the last failure for them too, so that twenty requests don't open twenty browsers.
    renewal_lock: tokio::sync::Mutex<Option<(Instant, Error)>>,
}

#[derive(Default)]
struct CachedToken {
    token: Option<HeaderValue>,
    since: Option<Instant>,
    /// A token that couldn't be renewed early, and is used until it is refused.
    overdue: Option<HeaderValue>,
    recent: VecDeque<String>,
}

/// What has been tried for one request.
#[derive(Default)]
pub(crate) struct Attempts {
    has_renewed: bool,
    authorizations: usize,
}

pub(crate) enum Recovery {
    Retry(HeaderValue),
    /// Give up, and report that the server needs this.
    Needs(String),
    /// Give up, perhaps with advice.
    GiveUp(Option<String>),
}

impl TokenSource {
    pub(crate) fn new(oauth: OAuth, server: &Address) -> Arc<Self> {
        let account = Arc::new(Account::new(oauth, server));
        Arc::new(Self { account, cached: Mutex::default(), renewal_lock: Default::default() })
    }

    /// The `Authorization` header to send, if there is a token.
    pub(crate) async fn token(&self, server: &Address) -> Result<Option<HeaderValue>> {
        match self.fresh() {
            Some(token) => Ok(token),
            None => Box::pin(self.reload(server)).await,
        }
    }

    /// The tokens that a server was sent, and so may quote.
    pub(crate) fn recent_tokens(&self) -> Vec<String> {
        self.cached.lock().recent.iter().cloned().collect()
    }

    pub(crate) fn has_token(&self) -> bool {
        self.cached.lock().token.is_some()
    }

    /// Decides what to do after the server has refused the token `sent`.
    pub(crate) async fn recover(
        &self,
        server: &Address,
        sent: Option<&HeaderValue>,
        challenge: &Challenge,
        attempts: &mut Attempts,
    ) -> Result<Recovery> {
        let arrived = Instant::now();
        let mut last_failure = self.renewal_lock.lock().await;
        let stored = self.account.read().await?;
        if let Some(newer) = self.cache(self.account.current(&stored)).filter(|it| Some(it) != sent)
        {
            return Ok(Recovery::Retry(newer));
        }
        if let Some((_, error)) = last_failure.as_ref().filter(|(time, _)| *time > arrived) {
            return Err(error.clone());
        }
        let recovery = self.get_new_token(server, &stored, challenge, attempts).await;
        *last_failure = recovery.as_ref().err().map(|error| (Instant::now(), error.clone()));
        recovery
    }

    fn fresh(&self) -> Option<Option<HeaderValue>> {
        let cached = self.cached.lock();
        cached.since.filter(|since| since.elapsed() < RELOAD_INTERVAL).map(|_| cached.token.clone())
    }

    async fn reload(&self, server: &Address) -> Result<Option<HeaderValue>> {
        let stored = self.account.read().await?;
        let current = self.account.current(&stored);
        // While another request renews the token or waits for a user, the old one may still work.
        let Ok(_guard) = self.renewal_lock.try_lock() else { return Ok(self.cache(current)) };
        let overdue = self.cached.lock().overdue.clone();
        if let Some(due) = current.filter(|it| it.needs_renewal() && it.header() != overdue) {
            if let Ok(Some(renewed)) = self.account.renew(server, due).await {
                return Ok(self.cache(Some(&renewed)));
            }
            self.cached.lock().overdue = due.header();
        }
        Ok(self.cache(current))
    }

    fn cache(&self, credential: Option<&Credential>) -> Option<HeaderValue> {
        let mut cached = self.cached.lock();
        if let Some(token) =
            credential.map(|it| &it.access_token).filter(|it| !cached.recent.contains(it))
        {
            cached.recent.push_front(token.clone());
            cached.recent.truncate(MAX_RECENT_TOKENS);
        }
        (cached.token, cached.since) =
            (credential.and_then(Credential::header), Some(Instant::now()));
        cached.token.clone()
    }

    async fn get_new_token(
        &self,
        server: &Address,
        stored: &[Credential],
        challenge: &Challenge,
        attempts: &mut Attempts,
    ) -> Result<Recovery> {
        let retry = |credential: &Credential| {
            self.cache(Some(credential)).map_or(Recovery::GiveUp(None), Recovery::Retry)
        };
        let (oauth, current) = (&self.account.oauth, self.account.current(stored));
        let may_authorize = oauth.is_machine || oauth.browser.is_some();
        let may_renew = !challenge.lacks_scope
            && !attempts.has_renewed
            && current.is_some_and(|it| oauth.is_machine || it.refresh_token.is_some());
        let is_exhausted = match attempts.authorizations {
            0 => oauth.is_machine && attempts.has_renewed && !challenge.lacks_scope,
            count => count >= MAX_AUTHORIZATIONS || !challenge.lacks_scope,
        };
        if is_exhausted {
            return Ok(Recovery::GiveUp(None));
        }
        if !may_authorize && !may_renew {
            return Ok(self.advise(challenge, current.is_some()));
        }
        // The server may have moved to another issuer, which must not get the old one's refresh
        // token.
        let provider = self.account.provider(server, stored, challenge).await?;
        let earlier = self.account.issued_by(&provider, stored);
        if let Some(stale) = earlier.filter(|_| may_renew) {
            attempts.has_renewed = true;
            if let Some(renewed) = self.account.renew(server, stale).await? {
                return Ok(retry(&renewed));
            }
        }
        if !may_authorize {
            return Ok(self.advise(challenge, true));
        }
        let scopes = self.account.scopes(&provider, earlier, challenge);
        let is_nothing_new =
            earlier.is_some_and(|it| scopes.iter().all(|scope| it.requested.contains(scope)));
        if challenge.lacks_scope && is_nothing_new {
            return Ok(Recovery::GiveUp(None));
        }
        attempts.authorizations += 1;
        Ok(retry(&self.account.authorize(&provider, earlier, scopes).await?))
    }

    fn advise(&self, challenge: &Challenge, had_login: bool) -> Recovery {
        let oauth = &self.account.oauth;
        let lacking = if challenge.lacks_scope { &challenge.scopes[..] } else { &[] };
        let advice = oauth.advice.as_ref().map(|advice| advice(lacking));
        let need = match (lacking, had_login) {
            ([_, ..], _) => format!("a login with the scope {:?}", excerpt(&lacking.join(" "))),
            ([], true) => "a new login".into(),
            ([], false) if challenge.metadata.is_some() || oauth.client.is_some() => {
                "a login".into()
            }
            ([], false) => {
                return Recovery::GiveUp(advice.map(|it| format!("if it uses OAuth, {it}")));
            }
        };
        Recovery::Needs(need + &advice.map(|it| format!(": {it}")).unwrap_or_default())
    }
}
