//! Finds entity types and ids in a rule that match nothing.

use std::collections::BTreeSet;

use cedar_policy::pst::{Expr, PrincipalConstraint as P, ResourceConstraint as R};

use super::ServerDescription;
use crate::glob::Glob;
use crate::parse::did_you_mean;
use crate::rule::{Fault, Rule};
use crate::scope::{TYPE_NAMES, id_prefix};
use crate::syntax::{clauses, descendants};
use crate::{Action, uri};

pub(super) fn faults(rule: &Rule, servers: &[ServerDescription<'_>]) -> BTreeSet<Fault> {
    let mut types: Vec<_> = (clauses(&rule.syntax).flat_map(descendants))
        .filter_map(|expr| match expr {
            Expr::Is { entity_type, .. } => Some(entity_type),
            _ => None,
        })
        .collect();
    if let P::Is(kind) | P::IsIn(kind, _) = &rule.syntax.principal {
        types.push(kind);
    }
    if let R::Is(kind) | R::IsIn(kind, _) = &rule.syntax.resource {
        types.push(kind);
    }
    let entities = rule.cedar.entity_literals();
    let of_entities = (entities.iter())
        .filter_map(|it| entity_fault(&it.type_name().to_string(), it.id().unescaped(), servers));
    types.iter().filter_map(|kind| type_fault(&kind.to_string())).chain(of_entities).collect()
}

fn type_fault(kind: &str) -> Option<Fault> {
    let help = did_you_mean(kind, TYPE_NAMES, |it| it.into());
    let help = help.unwrap_or_else(|| format!("the types are {}", TYPE_NAMES.join(", ")));
    (!TYPE_NAMES.contains(&kind)).then(|| (format!("there is no entity type {kind}"), help))
}

fn entity_fault(kind: &str, id: &str, servers: &[ServerDescription<'_>]) -> Option<Fault> {
    let action = Action::ALL.into_iter().find(|action| action.resource_type() == kind);
    let (known, otherwise): (Vec<String>, _) = match (kind, action) {
        ("Action", _) => {
            (Action::ALL.map(|it| it.as_str().into()).into(), "the actions are call, read and get")
        }
        ("Server", _) => (
            servers.iter().map(|server| server.name.to_owned()).collect(),
            "write a server's name as the configuration has it",
        ),
        (_, Some(action)) if servers.iter().any(|server| may_have(server, action, id)) => {
            return None;
        }
        (_, Some(action)) => (
            servers.iter().flat_map(|server| ids(server, action)).collect(),
            "write the server's name, a slash, and the server's own name for it",
        ),
        _ => return type_fault(kind),
    };
    if known.iter().any(|known| known == id) {
        return None;
    }
    let help = did_you_mean(id, known, |it| format!("{kind}::{it:?}"));
    Some((format!("{kind}::{id:?} matches nothing"), help.unwrap_or_else(|| otherwise.into())))
}

/// Whether the server lists such a tool or prompt, or could have it without listing it.
fn may_have(server: &ServerDescription<'_>, action: Action, id: &str) -> bool {
    let Some(name) = id.strip_prefix(&id_prefix(server.name)) else { return false };
    let Some(lists) = server.lists else { return true };
    let fits = |template: &String| uri::expansions(template).covers(&Glob::exactly(name));
    match lists.schemas(action) {
        Some(named) => named.contains_key(name),
        None => lists.resources.is_none() || lists.templates.iter().any(fits),
    }
}

fn ids(server: &ServerDescription<'_>, action: Action) -> Vec<String> {
    let Some(lists) = server.lists else { return Vec::new() };
    let prefix = id_prefix(server.name);
    match lists.schemas(action) {
        Some(named) => named.keys().map(|name| format!("{prefix}{name}")).collect(),
        None => (lists.resources.iter().flatten().filter_map(|it| uri::read(it).ok()))
            .map(|readings| format!("{prefix}{}", readings.normal))
            .collect(),
    }
}
