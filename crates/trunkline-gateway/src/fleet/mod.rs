//! This gateway as one of several instances behind a load balancer.
//!
//! Instances find each other in the store. A request that a legacy peer has tied to one of them is
//! forwarded there. When that one is gone, another takes over its sessions, and its parked calls
//! fail.

mod forward;
mod intercept;
mod membership;
mod peer;

use std::sync::Arc;

use trunkline::Result;

use self::forward::SuccessorCache;
use self::membership::Membership;
use crate::config::{Config, TrustConfig, TrustMode};
use crate::state::State;

pub(crate) struct Fleet {
    pub(crate) membership: Membership,
    successors: SuccessorCache,
}

impl Fleet {
    /// This instance's name, which no other has had, nor this one before a restart.
    pub(crate) fn name(&self) -> &str {
        self.membership.name()
    }
}

pub(crate) fn is_configured(config: &Config) -> bool {
    config.fleet.is_some() || config.store.is_some()
}

/// Registers the instance `name` in the store. Warns if instances could pin different tools.
pub(crate) async fn join(
    name: &str,
    own_url: String,
    config: &Config,
    state: &State,
) -> Result<Arc<Fleet>> {
    let is_locked = |trust: &TrustConfig| {
        config.servers.iter().all(|server| server.trust.unwrap_or(trust.mode) == TrustMode::Locked)
    };
    if !config.trust.as_ref().is_none_or(is_locked) {
        tracing::warn!(
            "each instance of this fleet pins what it sees by itself, so they may offer different \
             tools (\"first-use\", \"keep\" or \"follow\"): run `trunkline trust approve`, give every instance \
             that lock file, and set mode = \"locked\" under [trust]"
        );
    }
    let url = config.fleet.as_ref().and_then(|it| it.advertise.clone()).unwrap_or(own_url);
    let membership = Membership::join(name, url, state).await?;
    Ok(Arc::new(Fleet { membership, successors: SuccessorCache::default() }))
}
