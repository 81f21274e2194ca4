//! What the guards of one gateway share.

use std::sync::Arc;
use std::time::Duration;

use trunkline::endpoint::Principal;
use trunkline::model::Change;
use trunkline::wire::Object;
use trunkline::{Limits, Result};

use super::rate::RateLimit;
use crate::State;
use crate::audit::Audit;
use crate::catalog::Viewer;
use crate::config::{Config, PolicyMode};
use crate::fleet::Parked;
use crate::policy::{Edit, LivePolicy, Policy};
use crate::telemetry::Telemetry;
use crate::upstream::{Shared, Upstream};

pub(crate) struct Rules {
    pub(crate) state: State,
    pub(crate) audit: Audit,
    pub(crate) parked: Parked,
    pub(crate) telemetry: Arc<Telemetry>,
    pub(super) rate: RateLimit,
    pub(super) limits: Limits,
    pub(super) approval_lifetime: Duration,
    policy: Option<(LivePolicy, PolicyMode)>,
}

impl Rules {
    pub(crate) async fn open(
        config: &Config,
        state: &State,
        telemetry: Arc<Telemetry>,
    ) -> Result<Self> {
        let policy =
            config.policy.as_ref().map(|it| LivePolicy::start(it).map(|live| (live, it.mode)));
        Ok(Self {
            policy: policy.transpose()?,
            state: state.clone(),
            audit: Audit::open(state, &config.audit).await?,
            parked: Parked::new()?,
            telemetry,
            rate: RateLimit::new(config.rate),
            limits: config.limits,
            approval_lifetime: config.approval_lifetime,
        })
    }

    /// One request is judged by one policy from its first step to its last.
    pub(crate) fn viewer(&self, principal: &Principal) -> Viewer {
        Viewer::new(principal.clone(), self.policy_in(PolicyMode::Enforce))
    }

    pub(super) fn policy_in(&self, mode: PolicyMode) -> Option<Arc<Policy>> {
        self.policy.as_ref().filter(|(_, own)| *own == mode).map(|(live, _)| live.current())
    }

    /// Audits each edit of the policy and tells clients to list again, until the gateway stops.
    pub(crate) fn follow_edits(&self, shared: Arc<Shared>, servers: Vec<Arc<Upstream>>) {
        let Some((policy, _)) = &self.policy else { return };
        let (mut edits, audit) = (policy.subscribe(), self.audit.clone());
        let following = async move {
            while edits.changed().await.is_ok() {
                let edit = edits.borrow_and_update().clone();
                let (kind, details) = match edit {
                    Edit::Loaded { digest } => {
                        ("policy_loaded", Object::new().with("digest", digest))
                    }
                    Edit::Broken { reason } => {
                        audit.event("policy_refused", Object::new().with("reason", reason)).await;
                        continue;
                    }
                };
                for change in [Change::Tools, Change::Prompts, Change::Resources] {
                    servers.iter().for_each(|server| server.announce(change.clone()));
                }
                audit.event(kind, details).await;
            }
        };
        tokio::spawn(async move {
            tokio::select! {
                () = following => {}
                () = shared.stopped() => {}
            }
        });
    }
}
