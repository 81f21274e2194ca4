//! Which of an account's tokens to send, and what to do when it is refused.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use antidote::Mutex;
use http::HeaderValue;
use tokio::time::Instant;

use super::account::Account;
use super::grant::Credential;
use super::{Challenge, OAuth};
use crate::http::Address;
use crate::wire::excerpt;
use crate::{Error, Result};

/// How long a token is used before the vault is read again.
const FRESH: Duration = Duration::from_secs(1);
/// New authorizations that one request may cause.
const MOST_AUTHORIZATIONS: usize = 3;
/// Tokens that a request under way may still carry, and its answer quote.
const RECENT_TOKENS: usize = 4;

pub(crate) struct Session {
    account: Arc<Account>,
    held: Mutex<Held>,
    /// Held across a renewal on purpose: the requests that queue here all use its result. It keeps
    /// the last failure for them too, so that twenty requests don't open twenty browsers.
    gate: tokio::sync::Mutex<Option<(Instant, Error)>>,
}

#[derive(Default)]
struct Held {
    token: Option<HeaderValue>,
    since: Option<Instant>,
    /// A token that couldn't be renewed early, and now serves until it is refused.
    overdue: Option<HeaderValue>,
    recent: VecDeque<String>,
}

/// What has been done for one request.
#[derive(Default)]
pub(crate) struct Tries {
    has_renewed: bool,
    authorizations: usize,
}

pub(crate) enum Recovery {
    Retry(HeaderValue),
    /// The refusal stands, and this is what the server needs.
    Needs(String),
    /// The refusal stands, and this may help.
    Stands(Option<String>),
}

impl Session {
    pub(crate) fn new(oauth: OAuth, server: &Address) -> Arc<Self> {
        let account = Arc::new(Account::new(oauth, server));
        Arc::new(Self { account, held: Mutex::default(), gate: tokio::sync::Mutex::default() })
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
        self.held.lock().recent.iter().cloned().collect()
    }

    pub(crate) fn has_token(&self) -> bool {
        self.held.lock().token.is_some()
    }

    /// Answers a refusal of the token `sent`.
    pub(crate) async fn recover(
        &self,
        server: &Address,
        sent: Option<&HeaderValue>,
        challenge: &Challenge,
        tries: &mut Tries,
    ) -> Result<Recovery> {
        let arrived = Instant::now();
        let mut last_failure = self.gate.lock().await;
        let kept = self.account.kept().await?;
        if let Some(newer) = self.hold(self.account.current(&kept)).filter(|it| Some(it) != sent) {
            return Ok(Recovery::Retry(newer));
        }
        if let Some((_, error)) = last_failure.as_ref().filter(|(time, _)| *time > arrived) {
            return Err(error.clone());
        }
        let recovery = self.replace(server, &kept, challenge, tries).await;
        *last_failure = recovery.as_ref().err().map(|error| (Instant::now(), error.clone()));
        recovery
    }

    fn fresh(&self) -> Option<Option<HeaderValue>> {
        let held = self.held.lock();
        held.since.filter(|since| since.elapsed() < FRESH).map(|_| held.token.clone())
    }

    async fn reload(&self, server: &Address) -> Result<Option<HeaderValue>> {
        let kept = self.account.kept().await?;
        let current = self.account.current(&kept);
        // While another request renews the token or waits for a person, the old one may still serve.
        let Ok(_gate) = self.gate.try_lock() else { return Ok(self.hold(current)) };
        let overdue = self.held.lock().overdue.clone();
        if let Some(due) = current.filter(|it| it.is_due() && it.header() != overdue) {
            if let Ok(Some(renewed)) = self.account.renew(server, due).await {
                return Ok(self.hold(Some(&renewed)));
            }
            self.held.lock().overdue = due.header();
        }
        Ok(self.hold(current))
    }

    fn hold(&self, credential: Option<&Credential>) -> Option<HeaderValue> {
        let mut held = self.held.lock();
        if let Some(token) =
            credential.map(|it| &it.access_token).filter(|it| !held.recent.contains(it))
        {
            held.recent.push_front(token.clone());
            held.recent.truncate(RECENT_TOKENS);
        }
        (held.token, held.since) = (credential.and_then(Credential::header), Some(Instant::now()));
        held.token.clone()
    }

    async fn replace(
        &self,
        server: &Address,
        kept: &[Credential],
        challenge: &Challenge,
        tries: &mut Tries,
    ) -> Result<Recovery> {
        let retry = |credential: &Credential| {
            self.hold(Some(credential)).map_or(Recovery::Stands(None), Recovery::Retry)
        };
        let (oauth, current) = (&self.account.oauth, self.account.current(kept));
        let may_authorize = oauth.is_machine || oauth.browser.is_some();
        let may_renew = !challenge.lacks_scope
            && !tries.has_renewed
            && current.is_some_and(|it| oauth.is_machine || it.refresh_token.is_some());
        let is_hopeless = match tries.authorizations {
            0 => oauth.is_machine && tries.has_renewed && !challenge.lacks_scope,
            count => count >= MOST_AUTHORIZATIONS || !challenge.lacks_scope,
        };
        if is_hopeless {
            return Ok(Recovery::Stands(None));
        }
        if !may_authorize && !may_renew {
            return Ok(self.advise(challenge, current.is_some()));
        }
        // The server may have moved to another issuer, to which nothing of the old one's is shown.
        let provider = self.account.provider(server, kept, challenge).await?;
        let earlier = self.account.issued_by(&provider, kept);
        if let Some(stale) = earlier.filter(|_| may_renew) {
            tries.has_renewed = true;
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
            return Ok(Recovery::Stands(None));
        }
        tries.authorizations += 1;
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
                return Recovery::Stands(advice.map(|it| format!("if it uses OAuth, {it}")));
            }
        };
        Recovery::Needs(need + &advice.map(|it| format!(": {it}")).unwrap_or_default())
    }
}
