//! `opencode.json`, which Kilo has too. Version 1 has its servers under `mcp`, and version 2 under
//! `mcp.servers`. One file may have both.

use super::normalize::{MILLISECOND, STARTUP_KEY};
use crate::{Document, Node, Value};

/// Whether it is opencode's file, by its name or by entries that no other client has.
pub(super) fn is_config(document: &Document) -> bool {
    let root = &document.root;
    let schema = root.text_of("$schema").unwrap_or_default();
    let is_own = |entry: &&Node| {
        entry.get("command").is_some_and(|it| it.list().is_ok())
            || entry.text_of("type") == Some("remote")
    };
    let has_name = document.path.file_stem().is_some_and(|stem| stem == "opencode");
    root.get("mcpServers").is_none()
        && (has_name || schema.contains("//opencode.ai/") || entries(root).iter().any(is_own))
}

/// `mcp.servers`, unless that is a server of this name.
pub(super) fn grouped(root: &Node) -> Option<&Node> {
    root.get("mcp")?.get("servers").filter(|servers| !is_entry(servers))
}

fn is_entry(node: &Node) -> bool {
    node.first_of(&["type", "enabled"]).is_some_and(|it| it.table().is_err())
}

pub(super) fn entries(root: &Node) -> Vec<&Node> {
    let is_setting = |it: &&Node| matches!(&*it.key, "servers" | "timeout") && !is_entry(it);
    let direct = root.members_of("mcp").unwrap_or_default().iter().filter(|it| !is_setting(it));
    direct.chain(grouped(root).into_iter().flat_map(Node::members)).collect()
}

pub(super) fn reshape(entry: &mut Node, root: &Node) {
    entry.rename("environment", "env");
    if let Some(command) = entry.get("command").cloned()
        && let Ok([program, args @ ..]) = command.list()
    {
        entry.set("command", program.clone());
        entry.set("args", command.with_value(Value::List(args.to_vec())));
    }
    if entry.has_flag("oauth", false) {
        entry.take("oauth");
    }
    entry.drop_empty("oauth");

    entry.default_to("timeout", root.get_nested("experimental.mcp_timeout"));
    let shared = root.get_nested("mcp.timeout").filter(|it| !is_entry(it));
    entry.default_to("timeout", shared);
    match entry.get("timeout").filter(|it| it.table().is_ok()).cloned() {
        None => entry.rename_to_startup("timeout"),
        Some(own) => {
            let time = |key| own.get(key).or_else(|| shared?.get(key));
            let starting = [time("startup"), time("catalog")].into_iter().flatten();
            entry.take("timeout");
            entry.default_to("timeout", time("execution"));
            let longest = starting.max_by_key(|it| it.duration_in(MILLISECOND).ok());
            entry.default_to(STARTUP_KEY, longest);
        }
    }
}
