//! The authenticated identity of a caller.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::ClientSession;

/// The identity behind a request. It comes from a credential, never from what a client calls itself.
///
/// Two principals with one name are the same person. A legacy client's principal also carries its
/// session, so a proxy that passes it on keeps one person's clients apart.
#[derive(Debug, Clone, Default)]
pub struct Principal {
    identity: Option<Arc<Identity>>,
    session: Option<ClientSession>,
    /// Set on stdio, where every request is from one client, whatever its era.
    connection: Option<ClientId>,
}

/// Identifies a client within this process.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct ClientId(NonZeroU64);

impl ClientId {
    pub(super) fn new() -> Self {
        static ISSUED: AtomicU64 = AtomicU64::new(0);
        Self(NonZeroU64::MIN.saturating_add(ISSUED.fetch_add(1, Ordering::Relaxed)))
    }
}

#[derive(Debug)]
struct Identity {
    name: Arc<str>,
    groups: Option<Vec<String>>,
}

impl Principal {
    /// The caller where nobody signs in, such as on stdio. Its name is `local`.
    pub const fn local() -> Self {
        Self { identity: None, session: None, connection: None }
    }

    /// A named caller who is in these groups.
    pub fn new(name: impl Into<String>, groups: impl IntoIterator<Item = String>) -> Self {
        let groups = Some(groups.into_iter().collect());
        Self::of(Identity { name: name.into().into(), groups })
    }

    /// A named caller whose credential doesn't say which groups they are in.
    pub fn with_unknown_groups(name: impl Into<String>) -> Self {
        Self::of(Identity { name: name.into().into(), groups: None })
    }

    /// The name.
    pub fn name(&self) -> &str {
        self.identity.as_ref().map_or("local", |identity| &identity.name)
    }

    /// `None` for the local principal.
    pub(crate) fn shared_name(&self) -> Option<&Arc<str>> {
        self.identity.as_ref().map(|identity| &identity.name)
    }

    fn of(identity: Identity) -> Self {
        Self { identity: Some(Arc::new(identity)), ..Self::local() }
    }

    pub(crate) fn session(&self) -> Option<&ClientSession> {
        self.session.as_ref()
    }

    pub(crate) fn in_session(&self, session: Option<&ClientSession>) -> Self {
        Self { identity: self.identity.clone(), session: session.cloned(), ..*self }
    }

    pub(crate) fn on_new_connection(self) -> Self {
        Self { connection: Some(ClientId::new()), ..self }
    }

    /// `None` on HTTP without a session, where one user's clients can't be told apart.
    pub(crate) fn client(&self) -> Option<ClientId> {
        self.connection.or_else(|| self.session().map(ClientSession::id))
    }

    pub(crate) fn is_local(&self) -> bool {
        self.identity.is_none()
    }

    /// The groups that they are known to be in. Grant by these, and restrict by
    /// [`Principal::all_groups`].
    pub fn groups(&self) -> &[String] {
        self.all_groups().unwrap_or_default()
    }

    /// Every group that they are in, or `None` if their credential doesn't say.
    pub fn all_groups(&self) -> Option<&[String]> {
        self.identity.as_ref().map_or(Some(&[]), |identity| identity.groups.as_deref())
    }
}
