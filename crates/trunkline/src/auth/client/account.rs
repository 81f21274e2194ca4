//! An account at one server, and the file that holds its credentials.
//!
//! It is the account's own, with one exception: one named account may use the default account's
//! login, which it was given, or inherited from the first release. The two share that file, since
//! copies would spend one refresh token twice, until either logs in again.

use std::sync::Arc;
use std::time::SystemTime;

use url::{Origin, Position};

use super::OAuth;
use super::credential::Credential;
use super::credential_store::{CredentialFile, Locked, Sharing, Stored};
use crate::Result;
use crate::http::Address;

pub(super) const DEFAULT_ACCOUNT: &str = "default";
/// Distinguishes a user's account from that of a client with its own credentials.
const USER_PREFIX: &str = "user ";

/// The arguments of [`OAuth::inherit_login`].
#[derive(Clone)]
pub(super) struct Inheritance {
    pub(super) since: SystemTime,
    pub(super) is_sole: Arc<dyn Fn() -> bool + Send + Sync>,
}

pub(super) struct Account {
    pub(super) oauth: OAuth,
    account: String,
    server: String,
    /// The MCP server's origin.
    pub(super) origin: Origin,
    own: CredentialFile,
    /// The default account's, if this one may share it.
    default: Option<CredentialFile>,
}

impl OAuth {
    /// The [`account`](Self::account)s that have a login to the server in the
    /// [`directory`](Self::directory).
    pub async fn accounts(&self, server: &Address) -> Result<Vec<String>> {
        let accounts = self.store.accounts(&Account::new(self.clone(), server).server).await?;
        Ok(accounts.iter().filter_map(|it| Some(it.strip_prefix(USER_PREFIX)?.into())).collect())
    }

    /// Lets this [`account`](Self::account) use the login that was made with none, until either logs
    /// in again. False if it has its own, or that login is another client's or shared already.
    pub async fn adopt_login(&self, server: &Address) -> Result<bool> {
        let ours = Account::new(self.clone(), server);
        let Some(default) = &ours.default else { return Ok(false) };
        let mut locked = default.lock().await?;
        let is_free = locked.stored.sharing.other_account().is_none_or(|it| it == ours.account);
        if !is_free
            || !ours.may_use(&locked.stored)
            || !ours.own.read().await?.credentials.is_empty()
        {
            return Ok(false);
        }
        locked.stored.sharing = Sharing::With(ours.account.clone());
        locked.save().await.map(|()| true)
    }
}

impl Account {
    pub(super) fn new(oauth: OAuth, server: &Address) -> Self {
        let url = &server.url;
        let server = url[..Position::AfterQuery].to_owned();
        let user = |account: &str| format!("{USER_PREFIX}{account}");
        let file = |account: &str| oauth.store.file(account, &server);
        let account = match &oauth.client {
            Some(client) if oauth.is_machine => {
                format!("client {:?} {:?}", client.id, oauth.scopes)
            }
            _ => user(&oauth.account),
        };
        let may_share = !oauth.is_machine && oauth.account != DEFAULT_ACCOUNT;
        let (own, default) = (file(&account), may_share.then(|| file(&user(DEFAULT_ACCOUNT))));
        Self { oauth, account, server, origin: url.origin(), own, default }
    }

    /// A credential for each issuer, the newest first.
    pub(super) async fn read(&self) -> Result<Vec<Credential>> {
        Ok(self.find().await?.1.credentials)
    }

    /// For renewing or forgetting the credentials that are in use.
    pub(super) async fn lock(&self) -> Result<Locked<'_>> {
        let locked = self.find().await?.0.lock().await?;
        if std::ptr::eq(locked.file, &self.own) || self.is_shared_with_us(&locked.stored) {
            return Ok(locked);
        }
        // Someone else has logged in there meanwhile.
        drop(locked);
        self.own.lock().await
    }

    /// For storing a new login, which may be another person's, and so is shared with nobody.
    pub(super) async fn lock_for_login(&self) -> Result<Locked<'_>> {
        if let Some(default) = &self.default
            && self.is_shared_with_us(&self.find().await?.1)
        {
            let mut shared = default.lock().await?;
            shared.stored.sharing = Sharing::Off;
            shared.save().await?;
        }
        let mut locked = self.own.lock().await?;
        let sharing = std::mem::replace(&mut locked.stored.sharing, Sharing::Off);
        if let Some(account) = sharing.other_account() {
            let file = self.oauth.store.file(account, &self.server);
            let mut other = file.lock().await?;
            other.stored.credentials.append(&mut locked.stored.credentials);
            other.save().await?;
        }
        Ok(locked)
    }

    async fn find(&self) -> Result<(&CredentialFile, Stored)> {
        let own = self.own.read().await?;
        let Some(default) = self.default.as_ref().filter(|_| own.credentials.is_empty()) else {
            return Ok((&self.own, own));
        };
        let mut stored = default.read().await?;
        if let Some(inheritance) =
            self.oauth.inheritance.as_ref().filter(|it| self.may_claim(it, &stored))
        {
            let mut locked = default.lock().await?;
            if self.may_claim(inheritance, &locked.stored) {
                locked.stored.sharing = self.claim(inheritance, &locked.stored);
            }
            locked.save().await?;
            stored = default.read().await?;
        }
        Ok(if self.is_shared_with_us(&stored) { (default, stored) } else { (&self.own, own) })
    }

    /// Whether this may be a login of ours that the first release stored.
    fn may_claim(&self, inheritance: &Inheritance, stored: &Stored) -> bool {
        self.may_use(stored)
            && match &stored.sharing {
                Sharing::Undecided => true,
                Sharing::Inherited(other, at) => *other != self.account && inheritance.since < *at,
                Sharing::With(_) | Sharing::Off => false,
            }
    }

    fn claim(&self, inheritance: &Inheritance, stored: &Stored) -> Sharing {
        let login =
            format!("an earlier release stored a login to {}", self.origin.ascii_serialization());
        let advice = self.oauth.advice.as_ref().map_or("log in again".into(), |advice| advice(&[]));
        if stored.sharing == Sharing::Undecided && (inheritance.is_sole)() {
            tracing::warn!(
                "{login} without saying whose it is, and it stays in use; if anyone else has logged \
                 in there from this state directory, {advice}"
            );
            return Sharing::Inherited(self.account.clone(), SystemTime::now());
        }
        tracing::warn!("{login}, and it may be either of two entries', so each needs a new login");
        // The ambiguity is stored too, or it would vanish when the other account is removed.
        Sharing::Off
    }

    fn may_use(&self, stored: &Stored) -> bool {
        stored.credentials.iter().any(|it| self.oauth.may_use(it))
    }

    fn is_shared_with_us(&self, stored: &Stored) -> bool {
        stored.sharing.other_account() == Some(&self.account)
    }
}
