//! What a gateway tells its operator about its servers and its calls.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use trunkline::Error;
use trunkline::endpoint::Principal;
use trunkline::model::List;
use trunkline::wire::{Raw, Request, method};

use super::warnings;
use crate::gateway::Gateway;
use crate::store::Approval;
use crate::upstream::{ServerState, Upstream};

/// One server, as the operator sees it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ServerStatus {
    /// Its name in the configuration.
    pub name: String,
    /// Whether it can be called.
    pub state: ServerState,
    /// How many of its tools, prompts and the like its pins keep from clients.
    pub withheld: usize,
    /// How many have changed, and are served as they were pinned.
    pub kept: usize,
    /// When it last failed, and how, even if it has come back since. See [`ServerState::Down`].
    pub last_failure: Option<(SystemTime, Error)>,
}

impl Gateway {
    /// Every server's state, in the order of the configuration.
    pub fn servers(&self) -> Vec<ServerStatus> {
        let status = |server: &Arc<Upstream>| {
            let definitions = server.pins.all_definitions();
            let verdicts = definitions.iter().filter_map(|it| server.pins.verdict(it));
            ServerStatus {
                name: server.name().into(),
                state: server.state(),
                withheld: verdicts.clone().filter(|verdict| verdict.is_withheld).count(),
                kept: verdicts.filter(|verdict| verdict.is_kept).count(),
                last_failure: server.instances.last_failure(),
            }
        };
        self.upstreams().iter().map(status).collect()
    }

    /// What the operator should know about the tools as they are listed now, one line each: names
    /// and counts past what clients take, filters that match nothing, and what was left out.
    pub fn warnings(&self) -> Vec<String> {
        self.view(None).map(|all| warnings::of_catalog(&all.catalog)).unwrap_or_default()
    }

    /// The rules of the policy that don't fit what the servers list, one line each. They are also
    /// logged, at the start and after each edit.
    pub fn policy_faults(&self) -> Vec<String> {
        self.guard().policy.faults()
    }

    /// The name of the server that the catalog of all servers would route `request` to. Nothing
    /// is sent, but it may wait for that server's list.
    pub async fn server_for(&self, request: Request, principal: &Principal) -> Option<String> {
        let all = self.view(None)?;
        let route = all.catalog.resolve(request, &all.guard.policy.viewer(principal)).await.ok()?;
        Some(route.server().name().to_owned())
    }

    /// The arguments of a request for approval without their secrets, as the audit log has them.
    /// `None` if the log keeps only a digest, or the tool's schema, which may name secrets, isn't known.
    pub fn redacted_arguments(&self, request: &Approval) -> Option<Raw> {
        let mut entry = None;
        if request.method == method::CALL_TOOL {
            let servers = self.upstreams();
            let server = servers.iter().find(|it| it.name() == request.server)?;
            let tools = server.lists.listed(List::Tools, &Principal::local())?;
            let listed = tools.entries.iter().find(|it| it.name == request.name)?;
            // Its pinned form may name secrets that the listed one doesn't.
            entry = server.pins.served_entry(List::Tools, listed).or_else(|| Some(listed.clone()));
        }
        self.audit().redacted(request.arguments.as_ref()?, entry.as_ref().map(|it| &it.secrets))
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").field("servers", &self.servers()).finish_non_exhaustive()
    }
}
