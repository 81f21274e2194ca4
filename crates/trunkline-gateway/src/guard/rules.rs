//! What the guards of one gateway share.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::watch;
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
use crate::gateway::Servers;
use crate::policy::{Edit, LivePolicy, Policy};
use crate::telemetry::Telemetry;
use crate::upstream::Shared;

#[derive(Clone)]
pub(crate) struct Rules {
    pub(crate) state: State,
    pub(crate) audit: Audit,
    pub(crate) parked: Arc<Parked>,
    pub(crate) telemetry: Arc<Telemetry>,
    /// The address of the console, once one is known to be served.
    pub(crate) console: Arc<OnceLock<String>>,
    pub(super) rate: Arc<RateLimit>,
    pub(super) limits: Limits,
    pub(super) approval_lifetime: Duration,
    policy: Option<(LivePolicy, PolicyMode)>,
}

impl Rules {
    pub(crate) async fn open(config: &Config, state: &State) -> Result<Self> {
        Ok(Self {
            policy: start_policy(config)?,
            state: state.clone(),
            audit: Audit::open(state, &config.audit).await?,
            parked: Arc::new(Parked::new()?),
            telemetry: Telemetry::start(config)?,
            console: Arc::default(),
            rate: Arc::new(RateLimit::new(config.rate)),
            limits: config.limits,
            approval_lifetime: config.approval_lifetime,
        })
    }

    /// These rules, made for `old`, as they are under `new`.
    pub(crate) fn under(self: &Arc<Self>, old: &Config, new: &Config) -> Result<Arc<Self>> {
        let (is_same_rate, lifetime) = (old.rate == new.rate, new.approval_lifetime);
        if old.policy == new.policy && is_same_rate && old.approval_lifetime == lifetime {
            return Ok(self.clone());
        }
        let rate = if is_same_rate { self.rate.clone() } else { RateLimit::new(new.rate).into() };
        let policy = start_policy(new)?;
        Ok(Arc::new(Self { policy, rate, approval_lifetime: lifetime, ..Self::clone(self) }))
    }

    /// What the audit log says of the policy in force.
    pub(crate) fn policy_summary(&self) -> Option<Object> {
        let (live, mode) = self.policy.as_ref()?;
        Some(summary(live.current().digest(), *mode))
    }

    pub(crate) fn policy_faults(&self) -> Vec<String> {
        self.policy.as_ref().map(|(live, _)| live.faults()).unwrap_or_default()
    }

    /// One request is judged by one policy from its first step to its last.
    pub(crate) fn viewer(&self, principal: &Principal) -> Viewer {
        Viewer::new(principal.clone(), self.policy_in(PolicyMode::Enforce))
    }

    pub(super) fn policy_in(&self, mode: PolicyMode) -> Option<Arc<Policy>> {
        self.policy.as_ref().filter(|(_, own)| *own == mode).map(|(live, _)| live.current())
    }

    /// Audits each edit of the policy, tells clients to list again, and reports rules that don't
    /// fit the servers, until these rules are gone.
    pub(crate) fn follow_edits(&self, shared: Arc<Shared>, servers: watch::Receiver<Servers>) {
        let Some((policy, mode)) = &self.policy else { return };
        let (mode, checking) = (*mode, policy.monitor(shared.clone(), servers.clone()).run());
        let (mut edits, audit) = (policy.subscribe(), self.audit.clone());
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
                for change in [Change::Tools, Change::Prompts, Change::Resources] {
                    servers.borrow().iter().for_each(|server| server.announce(change.clone()));
                }
                audit.event("policy_loaded", details).await;
            }
        };
        tokio::spawn(async move {
            tokio::select! {
                () = following => {}
                () = checking => {}
                () = shared.stopped() => {}
            }
        });
    }
}

fn summary(digest: &str, mode: PolicyMode) -> Object {
    let mode = if mode == PolicyMode::Enforce { "enforce" } else { "log" };
    Object::new().with("digest", digest).with("mode", mode)
}

fn start_policy(config: &Config) -> Result<Option<(LivePolicy, PolicyMode)>> {
    config.policy.as_ref().map(|it| Ok((LivePolicy::start(it)?, it.mode))).transpose()
}
