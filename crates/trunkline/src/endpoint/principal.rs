//! Who is calling.

use std::sync::Arc;

/// The identity behind a request. It comes from a credential, never from what a client calls itself.
///
/// Two principals with one name are the same person.
#[derive(Debug, Clone, Default)]
pub struct Principal(Option<Arc<Identity>>);

#[derive(Debug)]
struct Identity {
    name: String,
    groups: Vec<String>,
}

impl Principal {
    /// The caller where nobody signs in, such as on stdio. Its name is `local`.
    pub const fn local() -> Self {
        Self(None)
    }

    /// A named caller who is in these groups.
    pub fn new(name: impl Into<String>, groups: impl IntoIterator<Item = String>) -> Self {
        Self(Some(Arc::new(Identity { name: name.into(), groups: groups.into_iter().collect() })))
    }

    /// The name.
    pub fn name(&self) -> &str {
        self.0.as_ref().map_or("local", |identity| &identity.name)
    }

    pub(crate) fn is_local(&self) -> bool {
        self.0.is_none()
    }

    /// The groups.
    pub fn groups(&self) -> &[String] {
        self.0.as_ref().map_or(&[], |identity| &identity.groups)
    }
}
