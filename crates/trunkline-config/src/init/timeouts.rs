//! A client's timeouts for the gateway's entry, which must cover all the servers behind it.

use std::time::Duration;

use serde_json::{Value, json};

use super::installed_client::InstalledClient;
use crate::clients::Client;
use crate::clients::normalize::{MILLISECOND, SECOND};
use crate::node::Node;

/// The path of a key in an entry, its unit, and the seconds that the client waits without it.
type TimeoutKey = (&'static str, Duration, u64);

/// Makes each timeout of `entry` as long as the longest among the entries that have `moved`.
pub(super) fn extend(installed: &InstalledClient, moved: &[&Node], entry: &mut Value) {
    let root = &installed.file.document.root;
    for &(path, unit, usual) in timeout_keys(installed) {
        let time_at = |node: &Node, path: &str| {
            path.split('/').try_fold(node, Node::get)?.duration_in(unit).ok()
        };
        let in_older_key = |node: &Node| {
            let time = node.get("startup_timeout_ms").filter(|_| path == "startup_timeout_sec")?;
            time.duration_in(MILLISECOND).ok()
        };
        let own =
            moved.iter().filter_map(|node| time_at(node, path).or_else(|| in_older_key(node)));
        let Some(longest) = own.max() else { continue };
        // The defaults that Zed and opencode take from the top of the file.
        let shared = ["context_server_timeout", "experimental/mcp_timeout", &format!("mcp/{path}")];
        let shared = shared.into_iter().filter_map(|path| time_at(root, path));
        let longest = shared.chain([Duration::from_secs(usual)]).fold(longest, Duration::max);
        let longest = longest.as_millis().div_ceil(unit.as_millis());

        let place = path.split('/').try_fold(&mut *entry, |table, key| {
            (table.is_object() || table.is_null()).then(|| &mut table[key])
        });
        let is_shorter =
            |it: &&mut Value| it.is_null() || it.as_f64().is_some_and(|it| it < longest as f64);
        if let Some(time) = place.filter(is_shorter) {
            *time = json!(longest);
        }
    }
}

fn timeout_keys(installed: &InstalledClient) -> &'static [TimeoutKey] {
    use Client::*;
    match installed.client {
        Codex => &[("startup_timeout_sec", SECOND, 30), ("tool_timeout_sec", SECOND, 120)],
        Gemini => &[("timeout", MILLISECOND, 600)],
        Cline | Roo | KiloCode | Zed => &[("timeout", SECOND, 60)],
        Goose => &[("timeout", SECOND, 300)],
        Opencode | Kilo if installed.file.section.len() > 1 => &[
            ("timeout/startup", MILLISECOND, 30),
            ("timeout/catalog", MILLISECOND, 30),
            ("timeout/execution", MILLISECOND, 12 * 3600),
        ],
        Opencode | Kilo | Copilot => &[("timeout", MILLISECOND, 60)],
        Continue => &[("connectionTimeout", MILLISECOND, 60)],
        ClaudeDesktop | ClaudeCode | Cursor | VsCode | Windsurf => &[],
    }
}
