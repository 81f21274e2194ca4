//! Carries over the tools that a client runs without asking, since the gateway renames them.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::GATEWAY;
use super::installed_client::InstalledClient;
use crate::Node;
use crate::clients::Client;
use crate::server::default_prefix;

const CODEX_MODE: &str = "default_tools_approval_mode";

/// Whether this member of an entry only approves tools, and so doesn't keep the server from moving.
pub(super) fn is_approval(client: Client, member: &Node) -> bool {
    let is_lenient = |mode: &Node| mode.text().is_ok_and(|it| matches!(it, "approve" | "auto"));
    let only_approves = |tool: &Node| {
        tool.table()
            .is_ok_and(|it| it.iter().all(|it| &*it.key == "approval_mode" && is_lenient(it)))
    };
    match (client, &*member.key) {
        (Client::Cline | Client::Roo | Client::KiloCode, "autoApprove" | "alwaysAllow") => {
            member.texts().is_ok()
        }
        (Client::Gemini, "trust") => true,
        (Client::Codex, CODEX_MODE) => is_lenient(member),
        (Client::Codex, "tools") => member.table().is_ok_and(|it| it.iter().all(only_approves)),
        _ => false,
    }
}

/// Copies the approvals of the `moved` entries into the gateway's `entry`, where that approves
/// nothing more. Returns notes on those, and on the rules in the client's other settings. `served`
/// has all the gateway's servers, each with whether it is new.
pub(super) fn carry_over(
    installed: &InstalledClient,
    moved: &[String],
    served: &BTreeMap<String, bool>,
    entry: &mut Value,
) -> Vec<String> {
    let client = installed.client.name();
    let entries: Vec<_> = moved.iter().filter_map(|name| installed.file.entry(name)).collect();
    let mut notes = Vec::new();

    let mut carried = Vec::new();
    for (node, key, tool) in entries.iter().flat_map(|node| single_tools(installed.client, node)) {
        let (server, prefix) = (&node.key, default_prefix(&node.key));
        let name = format!("{prefix}{tool}");
        if tool == "*" {
            notes.push(format!(
                "{client} will ask before the tools of {server}, which `{key}` allowed with \"*\". \
                 List each there as {prefix}TOOL, in the entry {GATEWAY:?}."
            ));
        } else if approve(entry, key, &name) {
            carried.push(format!("`{key}` {tool} as {name}"));
        }
    }
    if !carried.is_empty() {
        let carried = carried.join(", ");
        notes.push(format!("{client} keeps its approvals, in the entry {GATEWAY:?}: {carried}."));
    }
    notes.extend(whole_servers(installed.client, &entries, served, entry));

    let rules = &installed.restrictions.allowed_tools;
    let mut by_source = IndexMap::<_, IndexSet<_>>::new();
    for (rule, server) in rules.iter().flat_map(|rule| moved.iter().map(move |it| (rule, it))) {
        let Some(new) = rule.replacement(server, &default_prefix(server)) else { continue };
        by_source.entry(&rule.source).or_default().insert(format!("{new} for {}", rule.written));
    }
    for (source, changes) in by_source {
        let changes = Vec::from_iter(changes).join("; ");
        notes.push(format!("{client}: rules of {source} will stop matching. Write {changes}."));
    }
    notes
}

/// Each tool that the entry approves by name, with the key that does.
fn single_tools(client: Client, entry: &Node) -> Vec<(&Node, &str, String)> {
    let mut found = Vec::new();
    for member in entry.members().iter().filter(|it| is_approval(client, it)) {
        let is_approved = |tool: &&Node| tool.to_json()["approval_mode"] == "approve";
        let in_codex = member.members().iter().filter(is_approved);
        let tools = in_codex.map(|it| it.key.to_string()).chain(member.texts().unwrap_or_default());
        found.extend(tools.map(|tool| (entry, &*member.key, tool)));
    }
    found
}

/// Adds `tool` under `key`. Returns false if the user wrote something unexpected there.
fn approve(entry: &mut Value, key: &str, tool: &str) -> bool {
    if entry[key].is_null() {
        entry[key] = if key == "tools" { json!({}) } else { json!([]) };
    }
    match &mut entry[key] {
        Value::Array(tools) if tools.contains(&json!(tool)) => {}
        Value::Array(tools) => tools.push(tool.into()),
        Value::Object(tools) => {
            _ = tools.entry(tool).or_insert(json!({ "approval_mode": "approve" }))
        }
        _ => return false,
    }
    true
}

/// An approval of a whole server holds for the gateway only if each of its servers had one.
fn whole_servers(
    client: Client,
    moved: &[&Node],
    served: &BTreeMap<String, bool>,
    entry: &mut Value,
) -> Option<String> {
    let (key, value, instead) = match client {
        Client::Codex => (
            CODEX_MODE,
            json!("approve"),
            "tools.SERVER__TOOL.approval_mode = \"approve\" in [mcp_servers.trunkline]",
        ),
        Client::Gemini => ("trust", json!(true), "mcp_trunkline_SERVER__TOOL in `tools.allowed`"),
        _ => return None,
    };
    // In Codex a tool's own mode overrides its server's.
    let is_auto = |tool: &Node| tool.text_of("approval_mode") == Some("auto");
    let has_exception =
        |node: &Node| node.members_of("tools").is_ok_and(|it| it.iter().any(is_auto));
    let approved: Vec<_> = moved.iter().filter(|node| node.to_json()[key] == value).collect();
    let is_whole = |name: &str| approved.iter().any(|it| *it.key == *name && !has_exception(it));
    let is_set = entry[key] == value;
    let others = served.iter().filter(|(name, is_new)| !is_whole(name) && (**is_new || !is_set));
    let others: Vec<_> = others.map(|(name, _)| name.as_str()).collect();
    let approved = approved.iter().map(|it| &*it.key).collect::<Vec<_>>().join(", ");

    let (client, others) = (client.name(), others.join(", "));
    let covers_all = format!(
        "{client}'s entry {GATEWAY:?} has `{key}` set to {value}, which approves every tool of"
    );
    match (is_set, approved.is_empty(), others.is_empty()) {
        (true, _, false) => Some(format!("{covers_all} {others} too. Remove it to be asked.")),
        (true, ..) | (false, true, _) => None,
        (false, false, true) if entry[key].is_null() => {
            entry[key] = value;
            Some(format!("{covers_all} {approved} as before, and of any server that you add."))
        }
        (false, false, _) => Some(format!(
            "{client} will ask before the tools of {approved}: their `{key}` would approve all that the \
             gateway has. Write {instead} for each tool."
        )),
    }
}
