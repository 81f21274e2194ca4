//! One account's credentials for one server: getting, renewing, keeping and forgetting them.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use url::{Origin, Position};

use super::discovery::{Provider, discover};
use super::grant::{Credential, Denial};
use super::registration::Identity;
use super::storage::{Locked, Storage};
use super::{Challenge, OAuth, consent, failure};
use crate::http::Address;
use crate::http::client::fetch::Fetcher;
use crate::wire::excerpt;
use crate::{Error, Outcome, Result};

const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
const MOST_ISSUERS: usize = 4;

pub(super) struct Account {
    pub(super) oauth: OAuth,
    /// The server's.
    origin: Origin,
    pub(super) storage: Storage,
}

impl Account {
    pub(super) fn new(oauth: OAuth, server: &Address) -> Self {
        let storage = Storage::new(oauth.clone(), server.url[..Position::AfterQuery].to_owned());
        Self { oauth, origin: server.url.origin(), storage }
    }

    /// A credential for each issuer, the newest first.
    pub(super) async fn kept(&self) -> Result<Vec<Credential>> {
        self.storage.read().await
    }

    pub(super) async fn login(
        &self,
        server: &Address,
        challenge: &Challenge,
    ) -> Result<Credential> {
        let kept = self.kept().await?;
        let provider = self.provider(server, &kept, challenge).await?;
        let scopes = self.scopes(&provider, self.issued_by(&provider, &kept), challenge);
        // An earlier registration isn't used: if the provider has dropped it, only the browser is told.
        self.authorize(&provider, None, scopes).await
    }

    pub(super) async fn logout(&self, server: &Address) -> Result<bool> {
        if self.kept().await?.is_empty() {
            return Ok(false);
        }
        let mut locked = self.storage.lock().await?;
        let kept = std::mem::take(&mut locked.stored.credentials);
        locked.save().await?;
        for credential in kept {
            let credential = self.with_secret(&credential).unwrap_or(credential);
            if let Err(error) = credential.revoke(&Fetcher::like(server)).await {
                tracing::warn!("{:?} didn't revoke the token: {error}", credential.issuer);
            }
        }
        Ok(true)
    }

    pub(super) async fn next_login(&self) {
        let token = async || self.current(&self.kept().await.ok()?)?.header();
        let before = token().await;
        while token().await.is_none_or(|now| Some(now) == before) {
            sleep(BETWEEN_LOOKS).await;
        }
    }

    /// A client that was registered by hand stays with the issuer that it was first used with.
    pub(super) async fn provider(
        &self,
        server: &Address,
        kept: &[Credential],
        challenge: &Challenge,
    ) -> Result<Provider> {
        let provider = discover(&self.oauth, server, challenge).await?;
        match self.current(kept).filter(|_| self.oauth.client.is_some()) {
            Some(first) if first.issuer != provider.metadata.issuer => Err(failure(
                format!(
                    "the server now names the issuer {:?}, and the client is registered with {:?}",
                    excerpt(&provider.metadata.issuer),
                    first.issuer
                ),
                "if the client belongs to the new issuer, log out or set the issuer",
            )),
            _ => Ok(provider),
        }
    }

    /// What is demanded now, and all that was asked for before, so that nothing is lost.
    pub(super) fn scopes(
        &self,
        provider: &Provider,
        earlier: Option<&Credential>,
        challenge: &Challenge,
    ) -> Vec<String> {
        let is_unguided = self.oauth.scopes.is_empty() && challenge.scopes.is_empty();
        let listed = provider.scopes.iter().filter(|_| is_unguided);
        let before = earlier.into_iter().flat_map(|it| &it.requested);
        let mut scopes = Vec::new();
        for scope in before.chain(&self.oauth.scopes).chain(&challenge.scopes).chain(listed) {
            if !scopes.contains(scope) {
                scopes.push(scope.clone());
            }
        }
        scopes
    }

    pub(super) async fn authorize(
        &self,
        provider: &Provider,
        earlier: Option<&Credential>,
        scopes: Vec<String>,
    ) -> Result<Credential> {
        let blank = |client: &Identity| {
            let client = Identity { secret: None, ..client.towards(&provider.metadata) };
            self.with_secret(&Credential::new(provider, client, scopes.clone()))
        };
        // For a person too, before they are sent to sign in for nothing.
        let blank = self.oauth.client.as_ref().map(blank).transpose()?;
        let credential = match blank.filter(|_| self.oauth.is_machine) {
            Some(blank) => blank.as_machine(&provider.fetcher).await?,
            None => {
                consent::ask(&self.oauth, provider, earlier.map(|it| &it.client), scopes).await?
            }
        };
        self.keep(self.storage.lock_for_login().await?, credential.clone()).await?;
        Ok(credential)
    }

    /// `None` if it takes a new login. It runs to its end even if the request that it is for is
    /// cancelled, since a refresh token that was spent and not replaced loses the login.
    pub(super) async fn renew(
        self: &Arc<Self>,
        server: &Address,
        stale: &Credential,
    ) -> Result<Option<Credential>> {
        let (account, fetcher, stale) = (self.clone(), Fetcher::like(server), stale.clone());
        let renewal = tokio::spawn(async move { account.renew_in_turn(&fetcher, &stale).await });
        renewal
            .await
            .map_err(|_| Error::new(Outcome::Auth, "renewing the token was interrupted"))?
    }

    async fn renew_in_turn(
        &self,
        fetcher: &Fetcher,
        stale: &Credential,
    ) -> Result<Option<Credential>> {
        let locked = self.storage.lock().await?;
        let mut kept = locked.stored.credentials.iter();
        let kept = kept.find(|it| it.issuer == stale.issuer && self.oauth.may_use(it));
        let Some(kept) = kept else { return Ok(None) };
        if kept.access_token != stale.access_token {
            return Ok(Some(kept.clone()));
        }
        let kept = self.with_secret(kept)?;
        let renewed = match &kept.refresh_token {
            _ if self.oauth.is_machine => kept.as_machine(fetcher).await,
            Some(token) => {
                kept.redeem(fetcher, &[("grant_type", "refresh_token"), ("refresh_token", token)])
                    .await
            }
            None => return Ok(None),
        };
        match renewed {
            Ok(renewed) => self.keep(locked, renewed.clone()).await.map(|()| Some(renewed)),
            Err(Denial::Final(error)) if !self.oauth.is_machine => {
                tracing::info!("the login has ended: {error}");
                let mut ended = kept;
                // Its registration may have ended with it.
                (ended.refresh_token, ended.client.redirect_uri) = (None, None);
                self.keep(locked, ended).await.map(|()| None)
            }
            // The token endpoint may have moved, which a fresh start finds out.
            Err(Denial::Final(_)) => Ok(None),
            Err(Denial::Other(error)) => Err(error),
        }
    }

    async fn keep(&self, mut locked: Locked<'_>, mut credential: Credential) -> Result<()> {
        if self.oauth.is_machine {
            credential.client.secret = None;
        }
        let kept = &mut locked.stored.credentials;
        kept.retain(|other| other.issuer != credential.issuer);
        kept.insert(0, credential);
        kept.truncate(MOST_ISSUERS);
        locked.save().await
    }

    /// With the secret that was given, which is newer than one that was kept. A server can name any
    /// provider, so a secret goes beyond its origin only to an issuer that was given too.
    fn with_secret(&self, credential: &Credential) -> Result<Credential> {
        let client = self.oauth.client.as_ref().filter(|_| self.oauth.may_use(credential));
        let given = client.and_then(|it| it.secret.clone());
        let mut credential = credential.clone();
        // One that is kept with a login is one that its provider has had.
        if given.is_none() || given == credential.client.secret {
            return Ok(credential);
        }
        if self.oauth.issuer.is_none() && !credential.stays_within(&self.origin) {
            let issuer = excerpt(&credential.issuer);
            return Err(failure(
                format!(
                    "the client's secret wasn't sent to the provider {issuer:?}, which only the server named"
                ),
                format!(
                    "if the client is registered there, add issuer = {issuer:?} to the server's `oauth`; \
                     a login to a URL takes --issuer"
                ),
            ));
        }
        credential.client.secret = given;
        Ok(credential)
    }

    pub(super) fn current<'a>(&self, kept: &'a [Credential]) -> Option<&'a Credential> {
        kept.iter().find(|it| self.oauth.may_use(it))
    }

    pub(super) fn issued_by<'a>(
        &self,
        provider: &Provider,
        kept: &'a [Credential],
    ) -> Option<&'a Credential> {
        kept.iter().find(|it| it.issuer == provider.metadata.issuer && self.oauth.may_use(it))
    }
}
