//! This gateway as one of several instances behind a load balancer.
//!
//! Instances find each other in the store. What a legacy peer has tied to one of them is forwarded
//! there. When that one is gone, its sessions pass to an heir, and its parked calls fail.

mod forward;
mod parked;
mod roster;
mod way;

use std::sync::Arc;

use trunkline::Result;

pub(crate) use self::forward::Forwarder;
pub(crate) use self::parked::Parked;
pub(crate) use self::roster::Roster;
use crate::State;
use crate::config::{Config, TrustConfig, TrustMode};

pub(crate) fn is_expected(config: &Config) -> bool {
    config.fleet.is_some() || config.store.is_some()
}

/// Enters the instance `name` in the store, and reports what would keep the fleet from agreeing.
pub(crate) async fn join(
    name: &str,
    own_url: String,
    config: &Config,
    state: &State,
) -> Result<Arc<Forwarder>> {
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
    Ok(Arc::new(Forwarder::new(Roster::join(name, url, state).await?)))
}
