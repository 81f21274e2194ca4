//! Finds the entries in a client's file.

use indexmap::IndexMap;

use super::{Client, EntryReader, continue_dev, is_comment, json, opencode};
use crate::{ConfigError, Fault, Format, Node};

impl EntryReader<'_> {
    /// The file's entries, one for each name.
    pub(super) fn servers(&mut self) -> Result<Vec<Node>, ConfigError> {
        let (document, root) = (self.document, &self.document.root);
        let tables: Vec<_> = match self.client {
            Some(Client::Opencode | Client::Kilo) => {
                document.locate(root.members_of("mcp"))?;
                return Ok(self.last_of_each_name(opencode::entries(root).into_iter().cloned()));
            }
            Some(client @ (Client::Codex | Client::Zed | Client::Goose | Client::Continue)) => {
                client.section(root).iter().map(|key| (root, *key)).collect()
            }
            _ => {
                let nested = root.get("mcp").map(|mcp| (mcp, "servers"));
                let usual = [(root, "mcpServers"), (root, "servers")].into_iter();
                usual.chain(nested).chain([(root, "mcp.servers")]).collect()
            }
        };
        if tables.iter().any(|(table, key)| table.get(key).is_some()) {
            return self.sections(&tables);
        }

        let entries = match self.client {
            Some(Client::Continue) => continue_dev::other_entries(document),
            // A plugin's file, or Copilot CLI's in a project, may be the table of servers itself.
            None | Some(Client::ClaudeCode | Client::Copilot) => {
                let members = root.members();
                let is_bare = members.iter().any(json::looks_like_entry);
                members.iter().filter(|it| is_bare && it.table().is_ok()).cloned().collect()
            }
            _ => Vec::new(),
        };
        Ok(self.last_of_each_name(entries))
    }

    /// The entries in `tables`, each given as a parent and a key. The last of each name wins.
    pub(super) fn sections(&mut self, tables: &[(&Node, &str)]) -> Result<Vec<Node>, ConfigError> {
        let document = self.document;
        let mut entries = Vec::new();
        for &(table, key) in tables {
            let same_key = table.members().iter().filter(|node| *node.key == *key);
            for pair in same_key.collect::<Vec<_>>().windows(2) {
                self.warn_of_repeat(pair[0], pair[1]);
            }
            let section = table.read(key, |section| entries_of(section, document.format));
            entries.extend(document.locate(section)?.unwrap_or_default());
        }
        Ok(self.last_of_each_name(entries))
    }

    fn last_of_each_name(&mut self, entries: impl IntoIterator<Item = Node>) -> Vec<Node> {
        let mut servers = IndexMap::new();
        for server in entries.into_iter().filter(|it| !is_comment(it)) {
            let name = server.key.clone();
            if let Some(earlier) = servers.insert(name.clone(), server) {
                self.warn_of_repeat(&earlier, &servers[&name]);
            }
        }
        servers.into_values().collect()
    }

    fn warn_of_repeat(&mut self, ignored: &Node, used: &Node) {
        self.warnings.push(format!(
            "{:?} is defined twice: {} is used, and line {} is ignored; rename or remove one",
            used.key,
            self.document.location(&used.key_span),
            self.document.line(ignored.key_span.start),
        ));
    }
}

/// The members of a table of servers. In YAML it may be a list instead.
pub(crate) fn entries_of(section: &Node, format: Format) -> Result<Vec<Node>, Fault> {
    match format == Format::Yaml && section.list().is_ok() {
        true => section.named_items(),
        false => section.table().map(<[_]>::to_vec),
    }
}
