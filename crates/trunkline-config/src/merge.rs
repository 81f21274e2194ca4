//! The entries that files have for servers, and how two of the same name are merged.

use std::path::PathBuf;

use indexmap::IndexMap;
use trunkline_redact::escape;

use crate::variables::inheritance;
use crate::{Document, Environment, Node, ServerConfig, Transport};

pub(crate) struct ServerEntry {
    pub(crate) name: String,
    /// `FILE:LINE`.
    location: String,
    pub(crate) state: EntryState,
    /// The variables that it refers to.
    pub(crate) variables: Vec<String>,
}

pub(crate) enum EntryState {
    Server(Box<ServerConfig>),
    /// The user turned it off. No other import turns it on again.
    Disabled(String),
    /// It doesn't apply to this gateway, so another file may use its name.
    Inapplicable(String),
    /// It starts a gateway for this other file. Another file may use its name too.
    Gateway(PathBuf),
}

impl ServerEntry {
    pub(crate) fn server(document: &Document, node: &Node, mut server: ServerConfig) -> Self {
        server.source.clone_from(&document.path);
        server.name = printable(&server.name);
        let args = node.items_of("args").unwrap_or_default().iter();
        server.written_args.0 = args.filter_map(|arg| Some(arg.scalar().ok()?.into())).collect();
        Self::new(document, node, EntryState::Server(Box::new(server)))
    }

    pub(crate) fn disabled(document: &Document, node: &Node, reason: &str) -> Self {
        let reason = format!("{reason} ({})", document.location(&node.key_span));
        Self::new(document, node, EntryState::Disabled(reason))
    }

    /// Records the variables that `node` refers to.
    pub(crate) fn naming(self, node: &Node, environment: &Environment) -> Self {
        Self { variables: inheritance::named_in(node, environment), ..self }
    }

    pub(crate) fn new(document: &Document, node: &Node, state: EntryState) -> Self {
        let (name, location) = (printable(&node.key), document.location(&node.key_span));
        Self { name, location, state, variables: Vec::new() }
    }
}

/// Escapes control characters. Such a server is unusable, but its name is still shown.
fn printable(name: &str) -> String {
    if name.contains(char::is_control) { escape::line(name) } else { name.into() }
}

/// Merges a file's `own` entries with those that it imports, which they override.
pub(crate) fn merge(
    own: Vec<ServerEntry>,
    imported: Vec<ServerEntry>,
    warnings: &mut Vec<String>,
) -> Vec<ServerEntry> {
    let claims_name =
        |it: &ServerEntry| matches!(it.state, EntryState::Server(_) | EntryState::Disabled(_));
    let own = own.into_iter().map(|entry| (true, entry));
    let mut merged = IndexMap::<_, (bool, ServerEntry)>::new();
    for (is_own, entry) in own.chain(imported.into_iter().map(|entry| (false, entry))) {
        match merged.get_mut(&entry.name).filter(|(_, first)| claims_name(first)) {
            None => _ = merged.insert(entry.name.clone(), (is_own, entry)),
            Some((false, first)) => warnings.extend(reconcile(first, entry)),
            Some((true, _)) => {}
        }
    }
    merged.into_values().map(|(_, entry)| entry).collect()
}

/// Merges two imports of one name, so that whatever either turned off stays off. Returns a warning.
fn reconcile(first: &mut ServerEntry, second: ServerEntry) -> Option<String> {
    let outcome = match (&mut first.state, second.state) {
        (EntryState::Server(kept), EntryState::Server(mut other)) => {
            other.source.clone_from(&kept.source);
            // Entries that differ only in the variables that their clients pass on are the same
            // server.
            other.withheld_env.clone_from(&kept.withheld_env);
            if let (
                Transport::Stdio { inherit_env: theirs, .. },
                Transport::Stdio { inherit_env, .. },
            ) = (&mut other.transport, &kept.transport)
            {
                *theirs = *inherit_env;
            }
            if *kept == other {
                return None;
            }
            narrow_tools(kept, *other);
            "the first is used, without the tools that either leaves out"
        }
        (state @ EntryState::Server(_), disabled @ EntryState::Disabled(_)) => {
            *state = disabled;
            "the second disables it, so it stays off"
        }
        (EntryState::Disabled(_), EntryState::Server(_)) => {
            "the first disables it, so it stays off"
        }
        _ => return None,
    };
    Some(format!(
        "server {:?} differs between {} and {}: {outcome}; define it in trunkline.toml to decide",
        first.name, first.location, second.location,
    ))
}

fn narrow_tools(kept: &mut ServerConfig, other: ServerConfig) {
    match &mut kept.enabled_tools {
        Some(tools) => tools.retain(|tool| other.offers_tool(tool)),
        None => kept.enabled_tools = other.enabled_tools,
    }
    kept.client_rules.extend(other.client_rules);
    kept.disabled_tools.extend(other.disabled_tools);
    kept.disabled_tools.sort();
    kept.disabled_tools.dedup();
}
