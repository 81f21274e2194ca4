//! `[console]`: who may see what in the web console, and how they sign in to it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::keys::Section;
use crate::{Fault, Node, Scope};

/// The `[console]` section.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConsoleConfig {
    /// The group whose members see everything.
    pub operators: Option<String>,
    /// The console's OAuth client id at the provider of `[auth.oidc]`.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// How long a sign-in lasts.
    pub session_lifetime: Duration,
    /// The audit logs of other instances, to show with this one's.
    pub logs: Vec<PathBuf>,
}

impl Default for ConsoleConfig {
    fn default() -> Self {
        Self {
            operators: None,
            client_id: None,
            client_secret: None,
            session_lifetime: Duration::from_secs(8 * 3600),
            logs: Vec::new(),
        }
    }
}

impl fmt::Debug for ConsoleConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("ConsoleConfig");
        shown.field("operators", &self.operators).finish_non_exhaustive()
    }
}

pub(super) const CONSOLE: Section = Section {
    place: "under [console]",
    known: &["operators", "client_id", "client_secret", "session_lifetime", "logs"],
};

pub(super) fn read(scope: &Scope<'_>, table: &Node, root: &Node) -> Result<ConsoleConfig, Fault> {
    CONSOLE.check(table)?;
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
    let text = |node: &Node| super::non_blank(scope, node);
    let lifetime = table.read("session_lifetime", Node::duration)?;
    Ok(ConsoleConfig {
        operators: table.read("operators", text)?,
        client_id: table.read("client_id", text)?,
        client_secret: table.read("client_secret", text)?,
        session_lifetime: lifetime.unwrap_or(ConsoleConfig::default().session_lifetime),
        logs: table.items_of("logs")?.iter().map(|it| scope.path(it)).collect::<Result<_, _>>()?,
    })
}
