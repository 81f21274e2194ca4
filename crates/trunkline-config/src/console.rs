//! Who may see what in the web console, and how they sign in to it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

/// The `[console]` section.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConsoleConfig {
    /// The group whose members see everything.
    pub operators: Option<String>,
    /// What the console is registered as with the provider of `[auth.oidc]`.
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
