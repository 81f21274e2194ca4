//! The `${…}` references in `trunkline.toml`. One that nothing fills in is an error, since it would
//! otherwise reach a server as text.

use crate::variables::{is_name_character, is_variable_name};
use crate::{Fault, Node, Value};

/// The names that are not variables of the environment.
const BUILT_IN: [&str; 7] = [
    "workspaceFolder",
    "workspaceRoot",
    "workspaceFolderBasename",
    "userHome",
    "cwd",
    "pathSeparator",
    "/",
];

/// `${NAME}` or `${NAME:-default}`.
pub(crate) struct Reference<'a> {
    /// `None` if it is never closed.
    name: Option<&'a str>,
    pub(crate) has_default: bool,
}

impl<'a> Reference<'a> {
    /// Parses a reference from the text after its `${`.
    pub(crate) fn at(rest: &'a str) -> Self {
        let body = rest.split_once('}').map(|(body, _)| body);
        let before_default = body.and_then(|body| body.split_once(":-")).map(|(name, _)| name);
        Self { name: before_default.or(body), has_default: before_default.is_some() }
    }

    /// The variable of the environment that it reads.
    pub(crate) fn variable(&self) -> Option<&'a str> {
        let name = self.name?;
        match name.strip_prefix("env:") {
            Some(name) => (!name.is_empty() && !name.contains('$')).then_some(name),
            None => (is_variable_name(name) && !BUILT_IN.contains(&name)).then_some(name),
        }
    }

    pub(crate) fn is_known(&self) -> bool {
        self.variable().is_some()
            || self.name.is_some_and(|name| BUILT_IN.contains(&name) || name.starts_with("input:"))
    }
}

/// Every reference in `text`, those in defaults included.
pub(crate) fn in_text(text: &str) -> impl Iterator<Item = Reference<'_>> {
    let unescaped = text.match_indices("${").filter(|(at, _)| !text[..*at].ends_with('$'));
    unescaped.map(|(at, _)| Reference::at(&text[at + 2..]))
}

/// Fails at the first reference under `node` that nothing fills in.
pub(crate) fn check(node: &Node) -> Result<(), Fault> {
    if node.key.contains("${") {
        let help = "variables are filled in only in values; write the name itself";
        return Err(node.key_fault("a name can't hold a `${…}`", help));
    }
    match &node.value {
        Value::List(nodes) | Value::Table(nodes) => nodes.iter().try_for_each(check),
        Value::Text(text) => match in_text(text).find(|reference| !reference.is_known()) {
            Some(reference) => Err(unknown(node, reference.name)),
            None => Ok(()),
        },
        _ => Ok(()),
    }
}

/// The fault for an unknown reference. It is quoted only if it looks like a name, not a password.
pub(crate) fn unknown(node: &Node, name: Option<&str>) -> Fault {
    let is_plain = |name: &str| name.chars().all(|c| is_name_character(c) || ".:-".contains(c));
    let message = match name {
        None => format!("a `${{` in {} is never closed", node.label()),
        Some(name) if is_plain(name) => format!("nothing fills in ${{{name}}} in {}", node.label()),
        Some(_) => format!("nothing fills in a ${{…}} in {}", node.label()),
    };
    node.fault(message, "write ${NAME} for a variable of the environment, or $${ for a literal ${")
}
