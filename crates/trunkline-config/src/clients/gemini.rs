//! How to recognise Gemini CLI's `settings.json`.

use crate::document::Document;
use crate::node::Node;

/// By its place, or by keys that no other client has.
pub(super) fn is_settings(document: &Document) -> bool {
    let root = &document.root;
    let servers = root.members_of("mcpServers").unwrap_or_default();
    let own_keys = ["httpUrl", "includeTools", "excludeTools", "trust"];
    document.directory().ends_with(".gemini")
        || (document.is_named("settings.json") && !servers.is_empty())
        || allowed(root).or(excluded(root)).is_some()
        || servers.iter().any(|server| server.first_of(&own_keys).is_some())
}

fn allowed(root: &Node) -> Option<&Node> {
    root.get("mcp").and_then(|mcp| mcp.get("allowed")).or(root.get("allowMCPServers"))
}

fn excluded(root: &Node) -> Option<&Node> {
    root.get("mcp").and_then(|mcp| mcp.get("excluded")).or(root.get("excludeMCPServers"))
}
