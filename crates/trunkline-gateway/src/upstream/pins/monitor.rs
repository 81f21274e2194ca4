//! The background task that keeps a gateway and its lock file in step, and reports the differences.
//!
//! It decides nothing: an item without a matching pin is withheld before this task hears of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::sleep;
use trunkline::Result;
use trunkline::wire::Object;

use super::report::Deviations;
use super::state_files::StateFiles;
use crate::audit::Audit;
use crate::trust::{Pins, blocking};
use crate::upstream::{Events, Servers};

const POLL_INTERVAL: Duration = Duration::from_millis(400);
const PAUSE_PER_SERVER: Duration = Duration::from_millis(2);
/// Shorter than [`POLL_INTERVAL`], or a change of status would never be noticed.
const MAX_PAUSE: Duration = Duration::from_millis(200);

pub(crate) struct PinMonitor {
    pub(crate) pins: Arc<Pins>,
    pub(crate) audit: Audit,
    pub(crate) state_files: Arc<parking_lot::Mutex<StateFiles>>,
    /// By server, what was withheld, kept or missing at the last sync.
    reported: Mutex<HashMap<String, Deviations>>,
}

impl PinMonitor {
    pub(in crate::upstream) fn new(pins: Arc<Pins>, audit: Audit) -> Self {
        let state_files = Arc::new(StateFiles::new(&pins).into());
        Self { pins, audit, state_files, reported: Mutex::default() }
    }

    /// Runs until the gateway stops, and holds `running` until its last record is written.
    pub(in crate::upstream) fn start(
        self: Arc<Self>,
        events: Arc<Events>,
        latest: watch::Receiver<Servers>,
        running: watch::Receiver<()>,
    ) {
        let (mut status, mut edits) = (events.status.subscribe(), self.pins.edits.subscribe());
        tokio::spawn(async move {
            let (mut is_due, mut is_last) = (true, false);
            let (mut read_error, mut write_error) = (None, None);
            loop {
                let (pins, servers) = (self.pins.clone(), latest.borrow().clone());
                let reloaded = blocking(move || pins.reload()).await;
                self.log_once(&mut read_error, reloaded, "the last good pins stay in force").await;
                if edits.has_changed().unwrap_or_default() {
                    edits.mark_unchanged();
                    is_due = true;
                    servers.iter().for_each(|server| server.lists.announce_all());
                    self.audit.event("trust_lock_loaded", Object::new()).await;
                }
                if is_due || write_error.is_some() {
                    let synced = self.sync(&servers).await;
                    self.log_once(&mut write_error, synced, "nothing more is pinned").await;
                }
                if is_last {
                    self.state_files.lock().seen_file.close();
                    break drop(running);
                }
                // Each sync covers every server, so while many start, pause to batch their changes.
                let pause = MAX_PAUSE.min(PAUSE_PER_SERVER.mul_f64(servers.len() as f64));
                let status_changed = async {
                    sleep(pause).await;
                    status.changed().await
                };
                (is_due, is_last) = tokio::select! {
                    () = events.shutdown.cancelled() => (true, true),
                    _ = status_changed => (true, false),
                    () = sleep(POLL_INTERVAL) => (false, false),
                };
            }
        });
    }

    /// Pins what each server's mode says to pin, and reports what is withheld.
    pub(crate) async fn sync(&self, servers: &Servers) -> Result<()> {
        let (mut reported, mut result) = (self.reported.lock().await, Ok(()));
        let started = || servers.iter().filter(|it| it.instances.first_ready().is_some());
        for server in started() {
            result = result.and(server.pins.write(self).await);
        }
        if self.pins.is_preview {
            return result;
        }
        let (pins, files, all) = (self.pins.clone(), self.state_files.clone(), servers.clone());
        blocking(move || {
            files.lock().write(&pins, &all);
            Ok(())
        })
        .await?;
        for server in started() {
            let (pins, own) = (self.pins.clone(), server.clone());
            let now = blocking(move || Ok(Deviations::at(&pins, &own))).await?;
            let before = reported.entry(server.name().to_owned()).or_default();
            self.report(server, before, &now).await;
            *before = now;
        }
        result
    }

    /// Logs and audits an error, unless it is the same as the last.
    async fn log_once(&self, last: &mut Option<String>, result: Result<()>, effect: &str) {
        let message = result.as_ref().err().map(|error| error.message().to_owned());
        if let Err(error) = result
            && message != *last
        {
            tracing::error!("{effect}: {error:#}");
            let details = Object::new().with("reason", error.message());
            self.audit.event("trust_lock_failed", details).await;
        }
        *last = message;
    }
}
