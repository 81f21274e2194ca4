//! Normalizes any client's entry to the keys and units that [`super::json`] reads.
//!
//! Each value keeps its position in the file, and a key that has no counterpart keeps its name.

use std::time::Duration;

use super::{Client, continue_dev, goose, opencode};
use crate::{Document, Node, Value};

/// How long the server may take to start, in milliseconds.
pub(super) const STARTUP_KEY: &str = "startup_timeout_ms";
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const MILLISECOND: Duration = Duration::from_millis(1);

/// Keys that only Cline and its forks have.
const CLINE_KEYS: [&str; 4] = ["autoApprove", "alwaysAllow", "transportType", "watchPaths"];
const CLINE_MAX_TIMEOUT: Duration = Duration::from_secs(3600);

pub(crate) fn entry(client: Option<Client>, document: &Document, node: &Node) -> Node {
    let mut entry = node.clone();
    match client {
        Some(Client::Codex) => {}
        _ if node.table().is_err() => {}
        Some(Client::Cline | Client::Roo | Client::KiloCode) => cline(&mut entry),
        Some(Client::Opencode | Client::Kilo) => opencode::reshape(&mut entry, &document.root),
        Some(Client::Zed) => zed(&mut entry, &document.root),
        Some(Client::Goose) => goose::reshape(&mut entry),
        Some(Client::Continue) => continue_dev::reshape(&mut entry),
        Some(Client::Copilot) => {
            copilot_tools(&mut entry);
            entry.extend_startup("timeout");
        }
        _ => {
            if is_from_cline(client, document, node) {
                cline(&mut entry);
            }
            // Copilot CLI reads these files too.
            let lists_tools =
                node.get("tools").is_some_and(|it| it.texts().is_ok_and(|it| !it.is_empty()));
            if lists_tools && (client.is_none() || document.is_named(".mcp.json")) {
                copilot_tools(&mut entry);
            }
        }
    }
    entry
}

/// Why the gateway can't start this entry, if its definition is somewhere else.
pub(crate) fn why_inapplicable(client: Option<Client>, entry: &Node) -> Option<&'static str> {
    let has_target = entry.table().is_err() || entry.first_of(&["command", "url"]).is_some();
    match client.filter(|_| !has_target)? {
        Client::Zed => Some("an extension of Zed's starts it"),
        Client::Goose if goose::is_built_in(entry) => Some("it is a part of Goose"),
        Client::Continue if entry.get("uses").is_some() => Some("Continue fetches its definition"),
        Client::Opencode | Client::Kilo if entry.get("type").is_none() => {
            Some("another file defines it")
        }
        _ => None,
    }
}

/// People copy entries between clients, and Cline's 1800 seconds mustn't become 1.8.
fn is_from_cline(client: Option<Client>, document: &Document, entry: &Node) -> bool {
    // Another client ignores a smaller number, and waits longer.
    let least = if client.is_some() { SECOND * 1000 } else { Duration::ZERO };
    let timeout = entry.get("timeout").and_then(|it| it.duration_in(SECOND).ok());
    (entry.first_of(&CLINE_KEYS).is_some() || document.is_named("mcp_settings.json"))
        && timeout.is_none_or(|timeout| (least..=CLINE_MAX_TIMEOUT).contains(&timeout))
}

fn cline(entry: &mut Node) {
    entry.hoist("transport");
    entry.rename("transportType", "type");
    entry.convert_seconds("timeout");
    entry.extend_startup("timeout");
}

fn zed(entry: &mut Node, root: &Node) {
    // Older versions had `"command": {"path", "args", "env"}`.
    entry.hoist("command");
    entry.rename("path", "command");
    entry.take("source");
    entry.drop_empty("settings");
    entry.default_to("timeout", root.get("context_server_timeout"));
    entry.convert_seconds("timeout");
}

fn copilot_tools(entry: &mut Node) {
    let Some(mut tools) = entry.take("tools") else { return };
    if let Ok(text) = tools.text() {
        let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
        tools.value =
            Value::List(names.map(|it| tools.with_value(Value::Text(it.into()))).collect());
    }
    if !tools.texts().is_ok_and(|names| names.iter().any(|name| name == "*")) {
        entry.set("includeTools", tools);
    }
}

/// The edits that normalizing needs. They leave anything but a table as it is.
impl Node {
    pub(super) fn take(&mut self, key: &str) -> Option<Node> {
        let Value::Table(members) = &mut self.value else { return None };
        members.extract_if(.., |member| *member.key == *key).last().filter(|it| !it.is_null())
    }

    pub(super) fn set(&mut self, key: &str, node: Node) {
        self.replace(key, vec![Node { key: key.into(), ..node }]);
    }

    fn replace(&mut self, key: &str, new: Vec<Node>) {
        self.take(key);
        if let Value::Table(members) = &mut self.value {
            members.extend(new);
        }
    }

    pub(super) fn default_to(&mut self, key: &str, node: Option<&Node>) {
        if let Some(node) = node.filter(|_| self.get(key).is_none()) {
            self.set(key, node.clone());
        }
    }

    pub(super) fn rename(&mut self, from: &str, to: &str) {
        let node = self.take(from);
        self.default_to(to, node.as_ref());
    }

    /// Puts the members of the table under `key` in its place.
    pub(super) fn hoist(&mut self, key: &str) {
        if let Some(members) = self.get(key).and_then(|it| it.table().ok()).map(<[_]>::to_vec) {
            self.replace(key, members);
        }
    }

    pub(super) fn drop_empty(&mut self, key: &str) {
        let is_empty = |it: &Node| it.table().or_else(|_| it.list()).is_ok_and(<[_]>::is_empty);
        if self.get(key).is_some_and(is_empty) {
            self.take(key);
        }
    }

    pub(super) fn convert_seconds(&mut self, key: &str) {
        if let Some(node) = self.get(key)
            && let Ok(time) = node.duration_in(SECOND)
        {
            self.set(key, node.with_value(Value::Number(time.as_millis().to_string())));
        }
    }

    /// Uses the milliseconds under `key` as the startup timeout too, as the client does.
    pub(super) fn extend_startup(&mut self, key: &str) {
        let time = self.get(key).cloned();
        self.default_to(STARTUP_KEY, time.as_ref());
    }

    /// For a startup timeout that the client also applies to calls. It never shortens a call's
    /// timeout.
    pub(super) fn rename_to_startup(&mut self, key: &str) {
        self.extend_startup(key);
        let is_long = |time: &Node| {
            time.duration_in(MILLISECOND).is_ok_and(|time| time > super::defaults().timeout)
        };
        let long = self.take(key).filter(is_long);
        self.default_to("timeout", long.as_ref());
    }
}
