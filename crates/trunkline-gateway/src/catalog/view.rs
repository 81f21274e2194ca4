//! A view: which servers an endpoint offers, and what it calls their items.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use crate::upstream::Upstream;

pub(crate) struct View {
    /// In the order of the configuration.
    pub(crate) servers: Vec<Arc<Upstream>>,
    pub(super) naming: Naming,
    by_name: HashMap<String, usize>,
    by_prefix: HashMap<String, Vec<usize>>,
    prefix_lengths: BTreeSet<usize>,
}

/// What a view calls its servers' items.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Naming {
    /// Names have their server's prefix, and URIs their server's name.
    Prefixed,
    /// There is one server, and nothing is renamed.
    Original,
}

impl View {
    /// Every view of these servers, by name: all of them with no name, and each under its own.
    pub(crate) fn all(servers: &[Arc<Upstream>]) -> impl Iterator<Item = (Option<String>, Self)> {
        let single = |server: &Arc<Upstream>| {
            (Some(server.name().to_owned()), Self::new(vec![server.clone()], Naming::Original))
        };
        servers.iter().map(single).chain([(None, Self::new(servers.to_vec(), Naming::Prefixed))])
    }

    fn new(servers: Vec<Arc<Upstream>>, naming: Naming) -> Self {
        let (mut by_name, mut by_prefix) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
        for (index, server) in servers.iter().enumerate() {
            by_name.entry(server.name().to_owned()).or_insert(index);
            let prefix = if naming == Naming::Prefixed { &*server.config.prefix } else { "" };
            by_prefix.entry(prefix.to_owned()).or_default().push(index);
        }
        let prefix_lengths = by_prefix.keys().map(String::len).collect();
        Self { servers, naming, by_name, by_prefix, prefix_lengths }
    }

    pub(super) fn server(&self, name: &str) -> Option<&Arc<Upstream>> {
        self.servers.get(*self.by_name.get(name)?)
    }

    /// The server, if this view is one under its original names.
    pub(super) fn only_server(&self) -> Option<&Arc<Upstream>> {
        self.servers.first().filter(|_| self.naming == Naming::Original)
    }

    /// The servers whose prefix starts a tool's or a prompt's name, each with its index. No other
    /// server can have that name, or take it from one of these.
    pub(super) fn candidates(&self, name: &str) -> impl Iterator<Item = (usize, &Arc<Upstream>)> {
        let prefixes = self.prefix_lengths.iter().filter_map(|length| name.get(..*length));
        let indexes = prefixes.filter_map(|prefix| self.by_prefix.get(prefix)).flatten();
        indexes.filter_map(|index| Some((*index, self.servers.get(*index)?)))
    }
}

/// Equal views have the very same running servers.
impl PartialEq for View {
    fn eq(&self, other: &Self) -> bool {
        self.naming == other.naming
            && self.servers.iter().map(Arc::as_ptr).eq(other.servers.iter().map(Arc::as_ptr))
    }
}
