//! Which file holds an account's credentials.
//!
//! It is the account's own, with one exception. A login that the first release stored under the
//! default account doesn't say whose it is, and one named account may go on using it. The two share
//! that file, since copies would spend one refresh token twice, until either logs in again.

use super::OAuth;
use super::grant::Credential;
use super::vault::{Drawer, Sharing, Stored, Turn};
use crate::Result;

pub(super) const DEFAULT_ACCOUNT: &str = "default";

pub(super) struct Storage {
    oauth: OAuth,
    account: String,
    server: String,
    own: Drawer,
    /// The default account's, if this one may inherit from it.
    default: Option<Drawer>,
}

/// Credentials that nobody else can change until this is saved or dropped.
pub(super) struct Locked<'a> {
    drawer: &'a Drawer,
    turn: Turn,
    pub(super) stored: Stored,
}

impl Storage {
    pub(super) fn new(oauth: OAuth, server: String) -> Self {
        let user = |account: &str| format!("user {account}");
        let drawer = |account: &str| oauth.vault.drawer(account, &server);
        let account = match &oauth.client {
            Some(client) if oauth.is_machine => {
                format!("client {:?} {:?}", client.id, oauth.scopes)
            }
            _ => user(&oauth.account),
        };
        let may_inherit =
            oauth.is_sole_heir.is_some() && !oauth.is_machine && oauth.account != DEFAULT_ACCOUNT;
        let (own, default) =
            (drawer(&account), may_inherit.then(|| drawer(&user(DEFAULT_ACCOUNT))));
        Self { oauth, account, server, own, default }
    }

    /// A credential for each issuer, the newest first.
    pub(super) async fn read(&self) -> Result<Vec<Credential>> {
        Ok(self.find().await?.1.credentials)
    }

    /// For renewing or forgetting the credentials that are in use.
    pub(super) async fn lock(&self) -> Result<Locked<'_>> {
        let locked = Locked::new(self.find().await?.0).await?;
        if std::ptr::eq(locked.drawer, &self.own) || self.has_inherited(&locked.stored) {
            return Ok(locked);
        }
        // Someone else has logged in there meanwhile.
        drop(locked);
        Locked::new(&self.own).await
    }

    /// For storing a new login, which may be another person's, and so is shared with nobody.
    pub(super) async fn lock_for_login(&self) -> Result<Locked<'_>> {
        if let Some(default) = &self.default
            && self.has_inherited(&self.find().await?.1)
        {
            let mut left = Locked::new(default).await?;
            left.stored.sharing = Sharing::Off;
            left.save().await?;
        }
        let mut locked = Locked::new(&self.own).await?;
        if let Sharing::With(heir) = std::mem::replace(&mut locked.stored.sharing, Sharing::Off) {
            let drawer = self.oauth.vault.drawer(&heir, &self.server);
            let mut heirs = Locked::new(&drawer).await?;
            heirs.stored.credentials.append(&mut locked.stored.credentials);
            heirs.save().await?;
        }
        Ok(locked)
    }

    async fn find(&self) -> Result<(&Drawer, Stored)> {
        let own = self.own.read().await?;
        let Some(default) = self.default.as_ref().filter(|_| own.credentials.is_empty()) else {
            return Ok((&self.own, own));
        };
        let mut stored = default.read().await?;
        if self.may_decide(&stored) {
            let mut locked = Locked::new(default).await?;
            if self.may_decide(&locked.stored) {
                // A doubt is recorded too, or it would end when the other account is removed.
                locked.stored.sharing = match self.oauth.is_sole_heir {
                    Some(true) => Sharing::With(self.account.clone()),
                    _ => Sharing::Off,
                };
            }
            locked.save().await?;
            stored = default.read().await?;
        }
        Ok(if self.has_inherited(&stored) { (default, stored) } else { (&self.own, own) })
    }

    fn may_decide(&self, stored: &Stored) -> bool {
        stored.sharing == Sharing::Undecided
            && stored.credentials.iter().any(|it| self.oauth.may_use(it))
    }

    fn has_inherited(&self, stored: &Stored) -> bool {
        matches!(&stored.sharing, Sharing::With(heir) if *heir == self.account)
    }
}

impl<'a> Locked<'a> {
    async fn new(drawer: &'a Drawer) -> Result<Self> {
        let turn = drawer.turn().await?;
        Ok(Self { drawer, turn, stored: drawer.read().await? })
    }

    pub(super) async fn save(self) -> Result<()> {
        self.drawer.write(self.turn, self.stored).await
    }
}
