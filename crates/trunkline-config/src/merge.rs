//! What a file says about each server, and what to do when two files name the same one.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::path::PathBuf;

use trunkline_redact::escape;

use crate::document::Document;
use crate::environment::Environment;
use crate::node::Node;
use crate::server::{ServerConfig, Transport};
use crate::variables;

pub(crate) struct Entry {
    pub(crate) name: String,
    /// `FILE:LINE`.
    place: String,
    pub(crate) state: State,
    /// The variables that it names.
    pub(crate) variables: Vec<String>,
}

pub(crate) enum State {
    Server(Box<ServerConfig>),
    /// The user turned it off. No other import turns it on again.
    Disabled(String),
    /// It isn't meant for this gateway, and leaves its name free.
    Elsewhere(String),
    /// It starts a gateway for this other file, and leaves its name free too.
    Gateway(PathBuf),
}

impl Entry {
    pub(crate) fn server(document: &Document, node: &Node, mut server: ServerConfig) -> Self {
        server.source.clone_from(&document.path);
        server.name = printable(&server.name);
        let args = node.items_of("args").unwrap_or_default().iter();
        server.written_args.0 = args.filter_map(|arg| Some(arg.scalar().ok()?.into())).collect();
        Self::new(document, node, State::Server(Box::new(server)))
    }

    pub(crate) fn disabled(document: &Document, node: &Node, reason: &str) -> Self {
        let reason = format!("{reason} ({})", document.place(&node.key_span));
        Self::new(document, node, State::Disabled(reason))
    }

    /// Notes the variables that its `node` names.
    pub(crate) fn naming(self, node: &Node, environment: &Environment) -> Self {
        Self { variables: variables::named_in(node, environment), ..self }
    }

    pub(crate) fn new(document: &Document, node: &Node, state: State) -> Self {
        Self {
            name: printable(&node.key),
            place: document.place(&node.key_span),
            state,
            variables: Vec::new(),
        }
    }
}

/// A server with such a name is unusable, but its name is still shown.
fn printable(name: &str) -> String {
    if name.contains(char::is_control) { escape::line(name) } else { name.into() }
}

/// Lays a file's `own` entries over those that it imports. Names are unique in the result.
pub(crate) fn merge(
    own: Vec<Entry>,
    imported: Vec<Entry>,
    warnings: &mut Vec<String>,
) -> Vec<Entry> {
    let own_count = own.len();
    let mut merged: Vec<(bool, Entry)> = Vec::new();
    let mut places = HashMap::new();
    for (index, entry) in own.into_iter().chain(imported).enumerate() {
        match places.entry(entry.name.clone()) {
            Vacant(place) => {
                place.insert(merged.len());
                merged.push((index < own_count, entry));
            }
            Occupied(place) => {
                let (is_own, first) = &mut merged[*place.get()];
                if matches!(first.state, State::Elsewhere(_) | State::Gateway(_)) {
                    (*is_own, *first) = (index < own_count, entry);
                } else if !*is_own {
                    warnings.extend(reconcile(first, entry));
                }
            }
        }
    }
    merged.into_iter().map(|(_, entry)| entry).collect()
}

/// Settles a clash between two imports, so that nothing is on that either of them turned off.
fn reconcile(first: &mut Entry, second: Entry) -> Option<String> {
    let outcome = match (&mut first.state, second.state) {
        (State::Server(kept), State::Server(mut other)) => {
            other.source.clone_from(&kept.source);
            // That two clients pass on other variables doesn't make their entries differ.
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
        (state @ State::Server(_), disabled @ State::Disabled(_)) => {
            *state = disabled;
            "the second disables it, so it stays off"
        }
        (State::Disabled(_), State::Server(_)) => "the first disables it, so it stays off",
        _ => return None,
    };
    Some(format!(
        "server {:?} differs between {} and {}: {outcome}; define it in trunkline.toml to decide",
        first.name, first.place, second.place,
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
