//! The tools that a client runs without asking. It knows them by their server's name, and that changes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::GATEWAY;
use super::survey::Survey;
use crate::ServerConfig;
use crate::clients::{Client, defaults};
use crate::node::Node;

const CODEX_MODE: &str = "default_tools_approval_mode";

/// Whether this member of an entry only approves tools, which is the client's affair.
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

/// Puts the approvals in the entries that have `moved` into the gateway's `entry`, as far as they
/// approve nothing more there. Returns what the user should know of those, and of the rules in the
/// client's other settings. `served` has all the gateway's servers, each with whether it is new.
pub(super) fn carry_over(
    survey: &Survey,
    moved: &[String],
    served: &BTreeMap<String, bool>,
    entry: &mut Value,
) -> Vec<String> {
    let client = survey.client.name();
    let entries: Vec<_> = moved.iter().filter_map(|name| survey.file.entry(name)).collect();
    let mut notes = Vec::new();

    let mut carried = Vec::new();
    for (node, key, tool) in entries.iter().flat_map(|node| single_tools(survey.client, node)) {
        let name = prefix(&node.key) + &tool;
        if tool == "*" {
            notes.push(format!(
                "{client} will ask before the tools of {}, which `{key}` allowed with \"*\". \
                 List each there as {}TOOL, in the entry {GATEWAY:?}.",
                node.key,
                prefix(&node.key),
            ));
        } else if approve(entry, key, &name) {
            carried.push(format!("`{key}` {tool} as {name}"));
        }
    }
    if !carried.is_empty() {
        notes.push(format!(
            "{client} keeps its approvals, in the entry {GATEWAY:?}: {}.",
            carried.join(", ")
        ));
    }
    notes.extend(whole_servers(survey.client, &entries, served, entry));

    let rules = &survey.restrictions.allowed_tools;
    let mut by_source: Vec<(&str, Vec<String>)> = Vec::new();
    for (rule, server) in rules.iter().flat_map(|rule| moved.iter().map(move |it| (rule, it))) {
        let Some(new) = rule.replacement(server, &prefix(server)) else { continue };
        let change = format!("{new} for {}", rule.written);
        match by_source.iter_mut().find(|(source, _)| *source == rule.source) {
            Some((_, changes)) if changes.contains(&change) => {}
            Some((_, changes)) => changes.push(change),
            None => by_source.push((&rule.source, vec![change])),
        }
    }
    notes.extend(by_source.iter().map(|(source, changes)| {
        format!("{client}: rules of {source} will stop matching. Write {}.", changes.join("; "))
    }));
    notes
}

pub(super) fn prefix(server: &str) -> String {
    ServerConfig::new(server, defaults().transport).prefix
}

/// Each tool that the entry approves by name, with the key that does.
fn single_tools(client: Client, entry: &Node) -> Vec<(&Node, &str, String)> {
    let mut found = Vec::new();
    for member in entry.table().unwrap_or_default().iter().filter(|it| is_approval(client, it)) {
        let is_approved = |tool: &&Node| tool.plain()["approval_mode"] == "approve";
        let in_codex = member.table().unwrap_or_default().iter().filter(is_approved);
        let tools = in_codex.map(|it| it.key.to_string()).chain(member.texts().unwrap_or_default());
        found.extend(tools.map(|tool| (entry, &*member.key, tool)));
    }
    found
}

/// Whether it could, since the user may have written anything under `key`.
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
    // In Codex a tool's own mode goes before its server's.
    let has_exception = |node: &Node| {
        node.members_of("tools")
            .unwrap_or_default()
            .iter()
            .any(|it| it.plain()["approval_mode"] == "auto")
    };
    let approved: Vec<_> = moved.iter().filter(|node| node.plain()[key] == value).collect();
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
