//! The policy that a gateway enforces or logs, and what happens when its file is edited.

mod live;
mod monitor;
mod server_lists;

use std::sync::Arc;

use tokio::sync::watch;
use trunkline::Result;
use trunkline::endpoint::Principal;
use trunkline::wire::Object;
use trunkline_policy::Policy;

use self::live::{Edit, LivePolicy};
use self::monitor::FaultMonitor;
pub use self::server_lists::ServerLists;
use crate::audit::Audit;
use crate::catalog::Viewer;
use crate::config::{Config, PolicyConfig, PolicyMode};
use crate::upstream::{Launcher, Servers};

/// Empty for a configuration without a policy.
#[derive(Clone)]
pub(crate) struct ActivePolicy(Option<(Arc<LivePolicy>, PolicyMode)>);

impl ActivePolicy {
    pub(super) fn load(config: &Config) -> Result<Self> {
        let start = |it: &PolicyConfig| LivePolicy::start(&it.file).map(|live| (live, it.mode));
        config.policy.as_ref().map(start).transpose().map(Self)
    }

    /// What the audit log says of it.
    pub(crate) fn summary(&self) -> Option<Object> {
        self.0.as_ref().map(|(live, mode)| summary(live.current().digest(), *mode))
    }

    pub(crate) fn faults(&self) -> Vec<String> {
        self.0.as_ref().map(|(live, _)| live.faults.borrow().clone()).unwrap_or_default()
    }

    pub(crate) fn viewer(&self, principal: &Principal) -> Viewer {
        Viewer::new(principal.clone(), self.in_mode(PolicyMode::Enforce))
    }

    /// Gives the viewer the policy that is enforced, and says whether that is another than they had.
    pub(super) fn update(&self, viewer: &mut Viewer) -> bool {
        let is_outdated = (self.0.as_ref().zip(viewer.policy()))
            .is_some_and(|((live, _), theirs)| !live.is_current(theirs));
        if is_outdated {
            *viewer = self.viewer(&viewer.principal);
        }
        is_outdated
    }

    pub(crate) fn in_mode(&self, mode: PolicyMode) -> Option<Arc<Policy>> {
        self.0.as_ref().filter(|(_, own)| *own == mode).map(|(live, _)| live.current())
    }

    /// Audits each edit, tells clients to list again, and reports rules that don't fit the servers,
    /// until this policy is dropped.
    pub(crate) fn follow_edits(
        &self,
        launcher: &Launcher,
        servers: watch::Receiver<Servers>,
        audit: Audit,
    ) {
        let Some((policy, mode)) = &self.0 else { return };
        let monitor = FaultMonitor {
            file: policy.file.clone(),
            policy: policy.versions.subscribe(),
            faults: policy.faults.clone(),
            servers: servers.clone(),
            events: launcher.events.clone(),
            pins: launcher.pins().cloned(),
            settings: launcher.settings.clone(),
        };
        let (mode, mut edits) = (*mode, policy.edits.subscribe());
        let following = async move {
            while edits.changed().await.is_ok() {
                let edit = edits.borrow_and_update().clone();
                let details = match edit {
                    Edit::Loaded { digest } => summary(&digest, mode),
                    Edit::Broken { reason } => {
                        audit.event("policy_refused", Object::new().with("reason", reason)).await;
                        continue;
                    }
                };
                servers.borrow().iter().for_each(|server| server.lists.announce_all());
                audit.event("policy_loaded", details).await;
            }
        };
        let shutdown = launcher.events.shutdown.clone();
        tokio::spawn(async move {
            tokio::select! {
                () = following => {}
                () = monitor.run() => {}
                () = shutdown.cancelled() => {}
            }
        });
    }
}

fn summary(digest: &str, mode: PolicyMode) -> Object {
    let mode = if mode == PolicyMode::Enforce { "enforce" } else { "log" };
    Object::new().with("digest", digest).with("mode", mode)
}
