//! Logs an account in and out, and renews its token.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::account::Account;
use super::credential::{Credential, TokenError};
use super::credential_store::{CredentialStore, Locked};
use super::discovery::{Provider, discover};
use super::registration::OAuthClient;
use super::{Challenge, OAuth, auth_error, authorization_code};
use crate::http::Address;
use crate::http::client::fetch::Fetcher;
use crate::wire::excerpt;
use crate::{Error, Outcome, Result};

const LOGIN_POLL_INTERVAL: Duration = Duration::from_millis(500);
const MAX_ISSUERS: usize = 4;

/// What a login obtained.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Login {
    /// The authorization server.
    pub issuer: String,
    /// The scopes that it granted.
    pub scopes: Vec<String>,
    /// Whether the token can be renewed without another login.
    pub is_renewable: bool,
}

impl OAuth {
    /// Gets a new credential for the server now, whether or not one is kept.
    pub async fn login(&self, server: &Address) -> Result<Login> {
        let Credential { issuer, granted, refresh_token, .. } =
            Account::new(self.clone(), server).login(server).await?;
        let is_renewable = self.is_machine || refresh_token.is_some();
        Ok(Login { issuer, scopes: granted, is_renewable })
    }

    /// Signs in for one access token, to hand to another program. Nothing is kept, and what was
    /// kept stays as it is.
    pub async fn token(&self, server: &Address) -> Result<String> {
        let in_memory = Self { store: CredentialStore::default(), ..self.clone() };
        Ok(Account::new(in_memory, server).login(server).await?.access_token)
    }

    /// Forgets the server's credentials, and asks their issuer to revoke them. Returns whether
    /// there were any.
    pub async fn logout(&self, server: &Address) -> Result<bool> {
        let account = Account::new(self.clone(), server);
        if account.read().await?.is_empty() {
            return Ok(false);
        }
        let mut locked = account.lock().await?;
        let stored = std::mem::take(&mut locked.stored.credentials);
        locked.save().await?;
        for credential in stored {
            let credential = account.with_secret(&credential).unwrap_or(credential);
            if let Err(error) = credential.revoke(&Fetcher::for_address(server)).await {
                tracing::warn!("{:?} didn't revoke the token: {error}", credential.issuer);
            }
        }
        Ok(true)
    }

    /// Completes when a new token is stored for the server, as after a login in another process.
    /// Use it to reconnect to a server that refused access.
    pub async fn next_login(&self, server: &Address) {
        let account = Account::new(self.clone(), server);
        let token = async || account.current(&account.read().await.ok()?)?.header();
        let before = token().await;
        while token().await.is_none_or(|now| Some(now) == before) {
            sleep(LOGIN_POLL_INTERVAL).await;
        }
    }
}

impl Account {
    async fn login(&self, server: &Address) -> Result<Credential> {
        let challenge = &server.challenge().await?;
        let stored = self.read().await?;
        let provider = self.provider(server, &stored, challenge).await?;
        let scopes = self.scopes(&provider, self.issued_by(&provider, &stored), challenge);
        // An earlier registration isn't reused: if the provider has dropped it, only the browser
        // would see the error.
        self.authorize(&provider, None, scopes).await
    }

    /// Discovers the provider. A pre-registered client stays with the issuer that it first used.
    pub(super) async fn provider(
        &self,
        server: &Address,
        stored: &[Credential],
        challenge: &Challenge,
    ) -> Result<Provider> {
        let provider = discover(&self.oauth, server, challenge).await?;
        match self.current(stored).filter(|_| self.oauth.client.is_some()) {
            Some(first) if first.issuer != provider.metadata.issuer => Err(auth_error(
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

    /// The scopes that are required now, and all that were requested before, so that none is lost.
    pub(super) fn scopes(
        &self,
        provider: &Provider,
        earlier: Option<&Credential>,
        challenge: &Challenge,
    ) -> Vec<String> {
        let none_specified = self.oauth.scopes.is_empty() && challenge.scopes.is_empty();
        let listed = provider.scopes.iter().filter(|_| none_specified);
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
        let tokenless = |client: &OAuthClient| {
            let client = OAuthClient { secret: None, ..client.for_provider(&provider.metadata) };
            self.with_secret(&Credential::new(provider, client, scopes.clone()))
        };
        // Checked for an interactive login too, so that nobody signs in only to fail.
        let tokenless = self.oauth.client.as_ref().map(tokenless).transpose()?;
        let credential = match tokenless.filter(|_| self.oauth.is_machine) {
            Some(tokenless) => tokenless.redeem_secret(&provider.fetcher).await?,
            None => {
                let known = earlier.map(|it| &it.client);
                authorization_code::authorize(&self.oauth, provider, known, scopes).await?
            }
        };
        self.save(self.lock_for_login().await?, credential.clone()).await?;
        Ok(credential)
    }

    /// `None` if a new login is needed. It finishes even if its request is cancelled, since a
    /// refresh token that is used and not replaced loses the login.
    pub(super) async fn renew(
        self: &Arc<Self>,
        server: &Address,
        stale: &Credential,
    ) -> Result<Option<Credential>> {
        let (account, fetcher, stale) = (self.clone(), Fetcher::for_address(server), stale.clone());
        let renewal = tokio::spawn(async move { account.renew_locked(&fetcher, &stale).await });
        renewal
            .await
            .map_err(|_| Error::new(Outcome::Auth, "renewing the token was interrupted"))?
    }

    async fn renew_locked(
        &self,
        fetcher: &Fetcher,
        stale: &Credential,
    ) -> Result<Option<Credential>> {
        let locked = self.lock().await?;
        let mut stored = locked.stored.credentials.iter();
        let stored = stored.find(|it| it.issuer == stale.issuer && self.oauth.may_use(it));
        let Some(stored) = stored else { return Ok(None) };
        if stored.access_token != stale.access_token {
            return Ok(Some(stored.clone()));
        }
        let stored = self.with_secret(stored)?;
        let renewed = match &stored.refresh_token {
            _ if self.oauth.is_machine => stored.redeem_secret(fetcher).await,
            Some(token) => {
                let grant = [("grant_type", "refresh_token"), ("refresh_token", token)];
                stored.redeem(fetcher, &grant).await
            }
            None => return Ok(None),
        };
        match renewed {
            Ok(renewed) => self.save(locked, renewed.clone()).await.map(|()| Some(renewed)),
            Err(TokenError::Permanent(error)) if !self.oauth.is_machine => {
                tracing::info!("the login has ended: {error}");
                let mut ended = stored;
                // Its registration may have ended with it.
                (ended.refresh_token, ended.client.redirect_uri) = (None, None);
                self.save(locked, ended).await.map(|()| None)
            }
            // The token endpoint may have moved, which a new discovery will find.
            Err(TokenError::Permanent(_)) => Ok(None),
            Err(TokenError::Other(error)) => Err(error),
        }
    }

    async fn save(&self, mut locked: Locked<'_>, mut credential: Credential) -> Result<()> {
        if self.oauth.is_machine {
            credential.client.secret = None;
        }
        let stored = &mut locked.stored.credentials;
        stored.retain(|other| other.issuer != credential.issuer);
        stored.insert(0, credential);
        stored.truncate(MAX_ISSUERS);
        locked.save().await
    }

    /// Adds the configured secret, which is newer than a stored one. A server can name any
    /// provider, so the secret leaves its origin only for a configured issuer.
    fn with_secret(&self, credential: &Credential) -> Result<Credential> {
        let client = self.oauth.client.as_ref().filter(|_| self.oauth.may_use(credential));
        let given = client.and_then(|it| it.secret.clone());
        let mut credential = credential.clone();
        // A secret that is stored with a login has been sent to its provider already.
        if given.is_none() || given == credential.client.secret {
            return Ok(credential);
        }
        if self.oauth.issuer.is_none() && !credential.stays_within(&self.origin) {
            let issuer = excerpt(&credential.issuer);
            return Err(auth_error(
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

    pub(super) fn current<'a>(&self, stored: &'a [Credential]) -> Option<&'a Credential> {
        stored.iter().find(|it| self.oauth.may_use(it))
    }

    pub(super) fn issued_by<'a>(
        &self,
        provider: &Provider,
        stored: &'a [Credential],
    ) -> Option<&'a Credential> {
        stored.iter().find(|it| it.issuer == provider.metadata.issuer && self.oauth.may_use(it))
    }
}
