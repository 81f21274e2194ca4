//! Who is calling.

use std::sync::Arc;

use super::ClientSession;

/// The identity behind a request. It comes from a credential, never from what a client calls itself.
///
/// Two principals with one name are the same person. That of a legacy client also stands for its
/// session, so a proxy that passes it on keeps one person's clients apart.
#[derive(Debug, Clone, Default)]
pub struct Principal {
    identity: Option<Arc<Identity>>,
    session: Option<ClientSession>,
}

#[derive(Debug)]
struct Identity {
    name: String,
    groups: Option<Vec<String>>,
}

impl Principal {
    /// The caller where nobody signs in, such as on stdio. Its name is `local`.
    pub const fn local() -> Self {
        Self { identity: None, session: None }
    }

    /// A named caller who is in these groups.
    pub fn new(name: impl Into<String>, groups: impl IntoIterator<Item = String>) -> Self {
        let groups = Some(groups.into_iter().collect());
        Self::of(Identity { name: name.into(), groups })
    }

    /// A named caller whose credential doesn't say which groups they are in.
    pub fn with_unknown_groups(name: impl Into<String>) -> Self {
        Self::of(Identity { name: name.into(), groups: None })
    }

    /// The name.
    pub fn name(&self) -> &str {
        self.identity.as_ref().map_or("local", |identity| &identity.name)
    }

    fn of(identity: Identity) -> Self {
        Self { identity: Some(Arc::new(identity)), session: None }
    }

    pub(crate) fn session(&self) -> Option<&ClientSession> {
        self.session.as_ref()
    }

    pub(crate) fn in_session(&self, session: Option<&ClientSession>) -> Self {
        Self { identity: self.identity.clone(), session: session.cloned() }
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
