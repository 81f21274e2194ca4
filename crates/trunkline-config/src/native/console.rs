//! `[console]`.

use super::keys;
use crate::ConsoleConfig;
use crate::error::Fault;
use crate::node::Node;
use crate::scope::Scope;

pub(super) fn read(scope: &Scope<'_>, table: &Node, root: &Node) -> Result<ConsoleConfig, Fault> {
    keys::CONSOLE.check(table)?;
    let has_provider = root.get("auth").is_some_and(|auth| auth.get("oidc").is_some());
    match (table.get("client_id"), table.get("client_secret")) {
        (None, Some(secret)) => {
            return Err(secret.key_fault("this secret belongs to no client", "add `client_id`"));
        }
        (Some(id), _) if !has_provider => {
            let help = "add [auth.oidc] with its `issuer`, or remove this";
            return Err(id.key_fault("there is no provider to sign in at", help));
        }
        _ => {}
    }
    let text = |node: &Node| super::filled(scope, node);
    let lifetime = table.read("session_lifetime", Node::duration)?;
    Ok(ConsoleConfig {
        operators: table.read("operators", text)?,
        client_id: table.read("client_id", text)?,
        client_secret: table.read("client_secret", text)?,
        session_lifetime: lifetime.unwrap_or(ConsoleConfig::default().session_lifetime),
        logs: table.items_of("logs")?.iter().map(|it| scope.path(it)).collect::<Result<_, _>>()?,
    })
}
