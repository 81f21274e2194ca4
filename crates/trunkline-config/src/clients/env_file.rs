//! The `envFile` of VS Code and Cursor, and Continue's `.env`.
//!
//! The dotenv crates expand `$NAME` in a value and refuse an unquoted space. VS Code does neither,
//! and a password must reach the server as it does from the editor.

use std::collections::BTreeMap;

use crate::document::read_text;
use crate::{Fault, Node, Scope};

pub(super) fn read(scope: &Scope<'_>, node: &Node) -> Result<BTreeMap<String, String>, Fault> {
    let text = read_text(&scope.path(node)?).map_err(|unreadable| {
        node.fault(format!("the envFile {}", unreadable.message), &unreadable.help)
    })?;
    Ok(parse(&text))
}

pub(super) fn parse(text: &str) -> BTreeMap<String, String> {
    text.lines().filter_map(assignment).collect()
}

fn assignment(line: &str) -> Option<(String, String)> {
    let line = line.trim();
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once(['=', ':'])?;
    let name = name.trim();
    (!name.is_empty() && !name.starts_with('#')).then(|| (name.into(), unquote(value.trim())))
}

fn unquote(value: &str) -> String {
    let quoted = ['"', '\'', '`'].into_iter().find_map(|quote| {
        let rest = value.strip_prefix(quote)?;
        let mut ends = rest.match_indices(quote).map(|(end, _)| (&rest[..end], &rest[end + 1..]));
        let closes = |after: &str| after.is_empty() || after.trim_start().starts_with('#');
        Some((quote, ends.find(|(_, after)| closes(after))?.0))
    });
    match quoted {
        Some(('"', inner)) => inner.replace("\\n", "\n").replace("\\r", "\r"),
        Some((_, inner)) => inner.into(),
        None => value.split('#').next().unwrap_or(value).trim_end().into(),
    }
}
