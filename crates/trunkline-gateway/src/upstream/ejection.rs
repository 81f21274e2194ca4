//! Taking an instance at an address out of the rotation, and probing it until it may return.
//!
//! An ejected instance keeps its connection, since legacy sessions and parked calls live there.
//! Only a probe that fails outright gives the connection up.

use std::future::pending;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use trunkline::client::{Connection, Connector};
use trunkline::{Error, Outcome};
use trunkline_redact::escape::quoted;

use super::reach::is_turned_away;
use super::{Instance, Upstream};

const BETWEEN_PROBES: Duration = Duration::from_secs(1);

impl Upstream {
    /// Asks the instance's supervisor for a probe.
    pub(super) fn doubt(&self, instance: usize) {
        self.doubts.get(instance).into_iter().for_each(Notify::notify_one);
    }

    /// Keeps calls from an instance until a probe passes, and for at least `time_out`. The last
    /// healthy one is given no time out: the fault may be one slow tool.
    pub(super) fn eject(&self, index: usize, time_out: Duration, reason: &Error) {
        if !self.is_at_an_address() {
            return;
        }
        let mut was_healthy = false;
        self.health.send_if_modified(|health| {
            let Some(instance) = health.instances.get(index) else { return false };
            let Some(connection) = instance.connection().cloned() else { return false };
            if !time_out.is_zero() && (!instance.is_healthy() || health.healthy() == 1) {
                return false;
            }
            was_healthy = instance.is_healthy();
            health.set(index, Instance::Ejected(connection, Instant::now() + time_out));
            was_healthy
        });
        if was_healthy {
            let (name, which, reason) = (self.name(), self.which(index), self.redact(reason));
            tracing::warn!("server {name:?}{which} is ejected: {}", quoted(reason.message()));
            self.doubt(index);
        }
    }

    /// A process is known to be gone when it exits, but an address only when it is tried. One
    /// failed request proves little, so a new connection decides. Returns why the instance is down.
    pub(super) async fn probe(
        &self,
        index: usize,
        connector: &Connector,
        connection: &Connection,
    ) -> Error {
        let Some(doubts) = self.doubts.get(index).filter(|_| self.is_at_an_address()) else {
            return pending().await;
        };
        loop {
            if !matches!(self.health.borrow().instances.get(index), Some(Instance::Ejected(..))) {
                doubts.notified().await;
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
                Err(error) if is_turned_away(&error) => self.eject(index, Duration::ZERO, &error),
                Err(error) => return error,
            }
            sleep(BETWEEN_PROBES).await;
        }
    }

    fn readmit(&self, index: usize, probed: Instant) {
        let is_back = self.health.send_if_modified(|health| match health.instances.get(index) {
            Some(Instance::Ejected(connection, until)) if *until <= probed => {
                health.set(index, Instance::Ready(connection.clone()));
                true
            }
            _ => false,
        });
        if is_back {
            tracing::info!("server {:?}{} is readmitted", self.name(), self.which(index));
        }
    }
}
