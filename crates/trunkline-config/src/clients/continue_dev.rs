//! Continue's `config.yaml`, the files in its folder `mcpServers`, and its older `config.json`.

use std::collections::BTreeMap;

use super::paths::{continue_home, under};
use super::{env_file, json};
use crate::document::read_text;
use crate::{Document, Node, Scope, Value};

/// The entries outside `mcpServers`, named after their file if they have no name.
pub(super) fn other_entries(document: &Document) -> Vec<Node> {
    let root = &document.root;
    let stem = document.path.file_stem().unwrap_or_default().to_string_lossy();
    if json::looks_like_entry(root) {
        return vec![Node { key: stem.as_ref().into(), ..root.clone() }];
    }
    let older = root.get_nested("experimental.modelContextProtocolServers");
    older.and_then(|list| list.named_items().ok()).unwrap_or_default()
}

pub(super) fn reshape(entry: &mut Node) {
    entry.hoist("transport");
    entry.hoist("requestOptions");
    entry.take("faviconUrl");
    entry.rename_to_startup("connectionTimeout");
    if let Some(key) = entry.get("apiKey").cloned()
        && let Ok(text) = key.scalar()
    {
        let given = entry.get("headers").map_or(&[][..], Node::members);
        let mut headers = key.with_value(Value::Table(given.to_vec()));
        headers.set("Authorization", key.with_value(Value::Text(format!("Bearer {text}"))));
        entry.take("apiKey");
        entry.set("headers", headers);
    }
}

/// The variables of the `.env` files. The user's override the project's.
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
