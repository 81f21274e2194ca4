//! Continue's `config.yaml`, the files in its folder `mcpServers`, and its older `config.json`.

use std::collections::BTreeMap;

use super::places::{continue_home, under};
use super::shape::Draft;
use super::{env_file, json};
use crate::document::{Document, read_text};
use crate::node::{Node, Value};
use crate::scope::Scope;

/// The entries that don't stand under `mcpServers`, named after their file if they have no name.
pub(super) fn other_entries(document: &Document) -> Vec<Node> {
    let root = &document.root;
    let stem = document.path.file_stem().unwrap_or_default().to_string_lossy();
    if json::looks_like_entry(root) {
        return vec![Node { key: stem.as_ref().into(), ..root.clone() }];
    }
    let older = root.get("experimental").and_then(|it| it.get("modelContextProtocolServers"));
    older.and_then(|list| list.named_items().ok()).unwrap_or_default()
}

pub(super) fn reshape(entry: &mut Draft) {
    entry.hoist("transport");
    entry.hoist("requestOptions");
    entry.take("faviconUrl");
    entry.rename_to_startup("connectionTimeout");
    if let Some(key) = entry.get("apiKey").cloned()
        && let Ok(text) = key.scalar()
    {
        let mut headers = Draft::of(entry.get("headers").unwrap_or(&key));
        headers.set("Authorization", key.holding(Value::Text(format!("Bearer {text}"))));
        entry.take("apiKey");
        entry.set("headers", key.holding(headers.into_value()));
    }
}

/// Those of the user's `.env`, which go before those of the project's.
pub(super) fn secrets(scope: &Scope<'_>) -> BTreeMap<String, String> {
    let project = Some(scope.base.clone());
    let files = [
        under(project.clone(), ".env"),
        under(project, ".continue/.env"),
        under(continue_home(scope.environment), ".env"),
    ];
    let texts = files.iter().flatten().filter_map(|path| read_text(path).ok());
    texts.flat_map(|text| env_file::parse(&text)).collect()
}
