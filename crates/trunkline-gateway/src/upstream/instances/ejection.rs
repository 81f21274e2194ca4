//! Ejecting an unhealthy HTTP instance from the rotation, and probing it until it may return.
//!
//! An ejected instance keeps its connection, since sessions and parked calls live there.
//! Only a probe that fails outright gives the connection up.

use std::future::pending;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use trunkline::client::{Connection, Connector};
use trunkline::{Error, Outcome};
use trunkline_redact::escape::quoted;

use super::failover::{is_unavailable, partial_limit};
use super::{InstanceState, Instances};

/// How many calls in a row must fail at an instance before it is ejected.
const MAX_CONSECUTIVE_FAILURES: u32 = 3;
/// How long it then stays ejected at least, since its probes may pass while its calls fail.
const EJECTION_TIME: Duration = Duration::from_secs(10);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

impl Instances {
    pub(in crate::upstream) fn request_probe(&self, instance: usize) {
        self.probe_requests.get(instance).into_iter().for_each(Notify::notify_one);
    }

    /// Ejects the instance if too many calls in a row have failed. `None` counts neither way.
    pub(super) fn record_call_end(&self, instance: usize, has_failed: Option<bool>) {
        let mut balancer = self.balancer.lock();
        let Some(load) = balancer.loads.get_mut(instance) else { return };
        load.calls -= 1;
        let Some(has_failed) = has_failed else { return };
        let failures = if has_failed { load.failures.saturating_add(1) } else { 0 };
        load.failures = failures;
        drop(balancer);
        if failures >= MAX_CONSECUTIVE_FAILURES {
            let name = self.name();
            let reason = format!("server {name:?} left {failures} calls in a row unanswered");
            self.eject(instance, EJECTION_TIME, &Error::new(Outcome::OutcomeUnknown, reason));
        }
    }

    /// Keeps calls from an instance until a probe passes, and for at least `min_time`. The last
    /// healthy one is never ejected for a time: the fault may be one slow tool.
    pub(super) fn eject(&self, index: usize, min_time: Duration, reason: &Error) {
        if !self.config.is_http() {
            return;
        }
        let mut was_healthy = false;
        self.health.send_if_modified(|health| {
            let Some(instance) = health.instances.get(index) else { return false };
            let Some(connection) = instance.connection().cloned() else { return false };
            if !min_time.is_zero() && (!instance.is_healthy() || health.healthy() == 1) {
                return false;
            }
            was_healthy = instance.is_healthy();
            health.set(index, InstanceState::Ejected(connection, Instant::now() + min_time));
            was_healthy
        });
        if was_healthy {
            let (name, label, reason) = (self.name(), self.label(index), self.redact(reason));
            tracing::warn!("server {name:?}{label} is ejected: {}", quoted(reason.message()));
            self.request_probe(index);
        }
    }

    /// A process is known to be gone when it exits, but an address only when it is tried. One
    /// failed request proves little, so a new connection decides. Returns why the instance is down.
    pub(in crate::upstream) async fn probe(
        &self,
        index: usize,
        connector: &Connector,
        connection: &Connection,
    ) -> Error {
        let requests = self.probe_requests.get(index).filter(|_| self.config.is_http());
        let Some(requests) = requests else { return pending().await };
        let is_ejected = |it: &InstanceState| matches!(it, InstanceState::Ejected(..));
        loop {
            if !self.health.borrow().instances.get(index).is_some_and(is_ejected) {
                requests.notified().await;
            }
            let began = Instant::now();
            match connector.clone().find_undeclared_lists(false).connect().await {
                Ok(second) => {
                    second.close().await;
                    if second.version() != connection.version() {
                        let (name, version) = (self.name(), second.version());
                        let message = format!("server {name:?} now speaks revision {version}");
                        return Error::new(Outcome::Transport, message);
                    }
                    self.readmit(index, began);
                }
                Err(error) if partial_limit(&error).is_some() => self.readmit(index, began),
                Err(error) if is_unavailable(&error) => self.eject(index, Duration::ZERO, &error),
                Err(error) => return error,
            }
            sleep(PROBE_INTERVAL).await;
        }
    }

    fn readmit(&self, index: usize, probed: Instant) {
        let is_back = self.health.send_if_modified(|health| match health.instances.get(index) {
            Some(InstanceState::Ejected(connection, until)) if *until <= probed => {
                health.set(index, InstanceState::Ready(connection.clone()));
                true
            }
            _ => false,
        });
        if is_back {
            tracing::info!("server {:?}{} is readmitted", self.name(), self.label(index));
        }
    }
}
