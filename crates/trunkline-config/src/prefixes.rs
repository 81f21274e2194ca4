//! Which server a prefixed name belongs to, before any server has been listed.

use crate::{Config, ServerConfig};

impl Config {
    /// The server with the longest prefix of `name`, and its own name for the item. If there is only
    /// one server, it also takes a name without its prefix.
    pub fn owner_of<'a>(&self, name: &'a str) -> Option<(&ServerConfig, &'a str)> {
        let prefixed = self.servers.iter().filter(|server| !server.prefix.is_empty());
        let owners = prefixed.filter_map(|it| Some((it, name.strip_prefix(&it.prefix)?)));
        owners.min_by_key(|(_, own_name)| own_name.len()).or(match &self.servers[..] {
            [only] => Some((only, name)),
            _ => None,
        })
    }

    /// Removes the servers whose prefix rules out that they have `name`, unless that is all of them.
    pub fn retain_possible_owners(&mut self, name: &str) {
        let may_own = |server: &ServerConfig| name.starts_with(&server.prefix);
        if self.servers.iter().any(may_own) {
            self.servers.retain(may_own);
        }
    }
}
