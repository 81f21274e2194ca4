//! Checking the policy in force: at the start, after each edit, and when a server's lists change.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};
use trunkline::endpoint::Principal;
use trunkline::model::List;
use trunkline_policy::Policy;
use trunkline_redact::escape;

use super::ServerLists;
use crate::trust::Pins;
use crate::upstream::{Events, Servers, Settings, Upstream};

/// How long a check waits for servers that are starting. A later one is checked when it arrives.
const START_TIMEOUT: Duration = Duration::from_secs(5);
/// A hundred servers that start make hundreds of changes.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
const MAX_REST: Duration = Duration::from_secs(30);
const MAX_REPORTED: usize = 20;

/// Logs what `trunkline policy check` would find, and keeps it in `faults`.
pub(super) struct FaultMonitor {
    pub(super) file: PathBuf,
    pub(super) policy: watch::Receiver<Arc<Policy>>,
    pub(super) servers: watch::Receiver<Servers>,
    pub(super) events: Arc<Events>,
    pub(super) pins: Option<Arc<Pins>>,
    pub(super) settings: Arc<Settings>,
    pub(super) faults: watch::Sender<Vec<String>>,
}

impl FaultMonitor {
    /// Ends when the policy is gone.
    pub(super) async fn run(mut self) {
        let (mut status, mut checked) = (self.events.status.subscribe(), None);
        loop {
            let is_edited = self.policy.has_changed().unwrap_or_default();
            let (policy, servers) =
                (self.policy.borrow_and_update().clone(), self.servers.borrow().clone());
            let settled = join_all(servers.iter().map(|it| it.instances.settled()));
            let _late = timeout(START_TIMEOUT, settled).await;
            status.mark_unchanged();
            let versions = Some(Vec::from_iter(servers.iter().map(|it| version(it))));
            let start = Instant::now();
            if is_edited || checked != versions {
                checked = versions;
                self.report(self.check(policy, &servers).await, is_edited);
            }
            // A server that keeps changing a long list mustn't keep a core busy. An edit ends the rest.
            let rest = (start.elapsed() * 4).min(MAX_REST);
            sleep(CHECK_INTERVAL).await;
            if let Ok(Ok(())) = timeout(rest, self.policy.changed()).await {
                self.policy.mark_changed();
            }
            tokio::select! {
                _ = status.changed() => {}
                edited = self.policy.changed() => match edited {
                    Ok(()) => self.policy.mark_changed(),
                    Err(_) => return,
                },
            }
        }
    }

    async fn check(&self, policy: Arc<Policy>, servers: &Servers) -> Vec<String> {
        let lists: &[_] =
            if policy.names_resources() { &List::ALL } else { &[List::Tools, List::Prompts] };
        let mut all_listed =
            join_all(servers.iter().map(|server| ServerLists::of(server, lists))).await;
        let is_elsewhere = |name: &&String| servers.iter().all(|server| server.name() != *name);
        let elsewhere = self.settings.entry_names.iter().filter(is_elsewhere);
        all_listed.extend(elsewhere.map(|name| ServerLists::failed(name, "it doesn't run here")));
        let (pins, servers) = (self.pins.clone(), servers.clone());
        let check = move || {
            for (listed, server) in all_listed.iter_mut().zip(servers.iter()) {
                if let Some(pins) = pins.as_ref().filter(|_| !server.instances.is_starting()) {
                    listed.fall_back_on(pins, Some(&server.config));
                }
            }
            policy.check(all_listed.iter().map(ServerLists::description))
        };
        let findings = spawn_blocking(check).await.unwrap_or_default();
        let shown = findings.iter().take(MAX_REPORTED);
        let shown =
            shown.map(|it| escape::line(&format!("{}; {}", it.located(&self.file), it.help)));
        let more = findings.len().checked_sub(MAX_REPORTED).filter(|more| *more > 0);
        let more = more.map(|more| format!("`trunkline policy check` shows {more} more faults"));
        shown.chain(more).collect()
    }

    fn report(&self, faults: Vec<String>, is_edited: bool) {
        let earlier = self.faults.send_replace(faults.clone());
        for fault in faults.iter().filter(|fault| is_edited || !earlier.contains(fault)) {
            tracing::warn!("{fault}");
        }
    }
}

/// Differs when a check of this server might.
fn version(server: &Upstream) -> impl PartialEq + use<> {
    let inventory =
        |list| server.lists.cached(list, &Principal::local()).map(|it| Arc::as_ptr(&it).addr());
    let inventories = [List::Tools, List::Prompts].map(inventory);
    (server.name().to_owned(), server.instances.is_starting(), inventories)
}
