//! This gateway as one of several instances behind a load balancer.
//!
//! Instances find each other in the store. A request that a legacy peer has tied to one of them is
//! forwarded there. When that one is gone, another takes over its sessions, and its parked calls
//! fail.

mod connections;
mod forward;
mod intercept;
mod membership;
mod peer;

use std::sync::Arc;

use parking_lot::Mutex;
use trunkline::Result;

use self::connections::Connections;
pub(crate) use self::connections::max_connections;
use self::forward::SuccessorCache;
use self::membership::KnownMembers;
use crate::audit;
use crate::config::{Config, TrustConfig, TrustMode};
use crate::state::State;
use crate::store::{Member, Store};

pub(crate) struct Fleet {
    /// This instance. No other has had its name, nor has this one before a restart.
    pub(crate) own: Member,
    store: Store,
    known: Mutex<KnownMembers>,
    successors: SuccessorCache,
    connections: Connections,
}

/// Registers the instance `name` in the store. Warns if instances could pin different tools.
pub(crate) async fn join(
    name: &str,
    own_url: String,
    descriptors: usize,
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
    let keys = state.secrets().iter().map(audit::key_id).collect();
    let (own, store) = (Member { name: name.into(), url, keys, beat: 0 }, state.store().clone());
    let (known, successors) = Default::default();
    let fleet = Fleet { own, store, known, successors, connections: Connections::new(descriptors) };
    fleet.heartbeat().await?;
    Ok(Arc::new(fleet))
}
