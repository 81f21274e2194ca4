//! The `extensions` of Goose's `config.yaml`, or of a recipe.

use std::collections::BTreeMap;

use super::{json, unsupported};
use crate::variables::scope::unset_variable;
use crate::variables::split_name;
use crate::{Document, Fault, Node, Scope, ServerConfig, Value};

pub(crate) fn is_built_in(entry: &Node) -> bool {
    matches!(entry.text_of("type"), Some("builtin" | "platform" | "frontend" | "inline_python"))
}

pub(super) fn reshape(entry: &mut Node) {
    for (from, to) in [("cmd", "command"), ("uri", "url"), ("envs", "env")] {
        entry.rename(from, to);
    }
    entry.take("bundled");
    entry.take("display_name");
    // An empty list means all.
    entry.drop_empty("available_tools");
    entry.rename("available_tools", "includeTools");
    entry.convert_seconds("timeout");
    entry.extend_startup("timeout");
    let env = entry.members_of("env").unwrap_or_default().to_vec();
    fill_in(entry, &env);
}

/// The secrets that Goose keeps in a file when it has no keyring.
pub(super) fn secrets(document: &Document) -> BTreeMap<String, String> {
    let file = Document::read(&document.path.with_file_name("secrets.yaml")).ok();
    let members = file.iter().flat_map(|it| it.root.members());
    members.filter_map(|it| Some((it.key.to_string(), it.scalar().ok()?.into()))).collect()
}

/// Adds the variables of `env_keys`, which Goose takes from its environment or from its secrets.
pub(super) fn server(scope: &Scope<'_>, node: &Node) -> Result<Option<ServerConfig>, Fault> {
    if json::is_off(node)? {
        return Ok(None);
    } else if let Some(socket) = node.get("socket") {
        return Err(unsupported(socket, "HTTP over a Unix socket", "give the server a port"));
    }
    let mut env = node.members_of("env")?.to_vec();
    let given = env.len();
    for item in node.items_of("env_keys")? {
        let name = item.text()?;
        if env.iter().all(|it| *it.key != *name) {
            let value = scope.environment.var(&name.to_uppercase());
            let value = value.or(scope.secrets.get(name).map(String::as_str));
            let value = value.ok_or_else(|| Fault {
                help: "set it in the gateway's environment, since Goose's keyring isn't read"
                    .into(),
                ..unset_variable(item, &trunkline_redact::escape::line(name))
            })?;
            env.push(Node { key: name.into(), ..item.with_value(Value::Text(value.into())) });
        }
    }
    let mut entry = node.clone();
    fill_in(&mut entry, &env[given..]);
    entry.set("env", node.with_value(Value::Table(env)));
    json::server(scope, &entry)
}

/// Expands the entry's own `env` in its URL and headers, the only places where Goose does.
fn fill_in(entry: &mut Node, env: &[Node]) {
    let filled = |node: &Node| match node.text() {
        Ok(text) => node.with_value(Value::Text(substitute(text, env))),
        Err(_) => node.clone(),
    };
    if let Some(url) = entry.get("url") {
        entry.set("url", filled(url));
    }
    if let Some(headers) = entry.get("headers")
        && let Ok(members) = headers.table()
    {
        let members = members.iter().map(filled).collect();
        entry.set("headers", headers.with_value(Value::Table(members)));
    }
}

/// Replaces `${NAME}` and `$NAME`.
fn substitute(text: &str, env: &[Node]) -> String {
    let mut pieces = text.split('$');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece
            .strip_prefix('{')
            .and_then(|it| it.split_once('}'))
            .unwrap_or_else(|| split_name(piece));
        match env.iter().find(|it| *it.key == *name.trim()).and_then(|it| it.scalar().ok()) {
            Some(value) => filled.extend([value, rest]),
            None => filled.extend(["$", piece]),
        }
    }
    filled
}
