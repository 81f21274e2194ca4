//! `SERVER` or `SERVER/NAME`, as an operator names a server's items.

use std::fmt;

use trunkline_config::Config;
use trunkline_policy::id_prefix;

/// One server, or one item under the server's own name for it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Selector {
    /// The server's name.
    pub server: String,
    /// The item's name, or `None` for all of them.
    pub name: Option<String>,
    /// Whether the configuration has the server. It may have pins even so, since a client's file has
    /// other servers in each project.
    pub is_configured: bool,
}

impl Selector {
    /// Reads `SERVER` or `SERVER/NAME`.
    pub fn parse(config: &Config, text: &str) -> Self {
        let whole = config.servers.iter().any(|it| it.name == text).then_some((text, None));
        let known = whole.or_else(|| split_item(config, text).map(|(a, b)| (a, Some(b))));
        let split = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
        let (server, name) = known.unwrap_or(split);
        Self { server: server.into(), name: name.map(Into::into), is_configured: known.is_some() }
    }

    /// Whether it selects this item.
    pub fn matches(&self, server: &str, name: &str) -> bool {
        self.server == server && self.name.as_ref().is_none_or(|it| it == name)
    }

    /// Changes `config` so that a gateway starts no server, and reads the pins in this server's mode.
    pub fn keep_only_pins(&self, config: &mut Config) {
        let mode = config.servers.iter().find(|it| it.name == self.server).and_then(|it| it.trust);
        if let Some((trust, mode)) = config.trust.as_mut().zip(mode) {
            trust.mode = mode;
        }
        config.servers.clear();
        config.skipped.clear();
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{}{name}", id_prefix(&self.server)),
            None => f.write_str(&self.server),
        }
    }
}

/// Splits `SERVER/NAME` for a configured server. As in a policy, a `/` in its name is written `%2F`.
pub fn split_item<'a>(config: &'a Config, text: &'a str) -> Option<(&'a str, &'a str)> {
    config.servers.iter().find_map(|it| Some((&*it.name, text.strip_prefix(&id_prefix(&it.name))?)))
}
