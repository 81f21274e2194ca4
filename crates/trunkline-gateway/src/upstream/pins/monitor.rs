//! The background task that keeps a gateway and its lock file in step, and reports the differences.
//!
//! It decides nothing: an item without a matching pin is withheld before this task hears of it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{OptionFuture, join};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, sleep_until};
use trunkline::Result;
use trunkline::wire::Object;

use super::report::Reported;
use super::state_files::StateFiles;
use crate::audit::Audit;
use crate::config::TrustMode;
use crate::trust::{Pins, blocking, check_failed};
use crate::upstream::{Events, Servers};

const POLL_INTERVAL: Duration = Duration::from_millis(400);
const PAUSE_PER_SERVER: Duration = Duration::from_millis(2);
const MAX_BATCHING_PAUSE: Duration = Duration::from_millis(200);
/// A sync visits every item, and any server can cause one. So one that takes longer than this is
/// followed by a rest of several times the excess.
const QUICK_SYNC: Duration = Duration::from_millis(100);
const REST_FACTOR: u32 = 8;
const MAX_REST: Duration = Duration::from_secs(10);

pub(crate) struct PinMonitor {
    pub(crate) pins: Arc<Pins>,
    pub(crate) audit: Audit,
    pub(crate) state_files: Arc<parking_lot::Mutex<StateFiles>>,
    /// By server. It is held for the whole of a sync.
    reported: Mutex<HashMap<String, Arc<parking_lot::Mutex<Reported>>>>,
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
        let (status, edits) = (events.status.subscribe(), self.pins.edits.subscribe());
        tokio::spawn(async move {
            // Apart, so that a long sync doesn't delay an approval or a revocation.
            let reloading = self.keep_reloading(&events, &latest, edits.clone());
            join(reloading, self.keep_syncing(&events, &latest, status, edits)).await;
            self.state_files.lock().seen_file.close();
            drop(running);
        });
    }

    async fn keep_reloading(
        &self,
        events: &Events,
        latest: &watch::Receiver<Servers>,
        mut edits: watch::Receiver<()>,
    ) {
        let (mut last_error, mut is_last) = (None, false);
        while !is_last {
            is_last = events.shutdown.run_until_cancelled(sleep(POLL_INTERVAL)).await.is_none();
            let pins = self.pins.clone();
            let reloaded = blocking(move || pins.reload()).await;
            self.log_once(&mut last_error, reloaded, "the last good pins stay in force").await;
            if edits.has_changed().unwrap_or_default() {
                edits.mark_unchanged();
                latest.borrow().iter().for_each(|server| server.lists.announce_all());
                self.audit.event("trust_lock_loaded", Object::new()).await;
            }
        }
    }

    async fn keep_syncing(
        &self,
        events: &Events,
        latest: &watch::Receiver<Servers>,
        mut status: watch::Receiver<()>,
        mut edits: watch::Receiver<()>,
    ) {
        let (mut last_error, mut is_last) = (None, false);
        loop {
            let (servers, since) = (latest.borrow().clone(), Instant::now());
            let synced = self.sync(&servers, is_last).await;
            self.log_once(&mut last_error, synced, "nothing more is pinned").await;
            if is_last {
                return;
            }
            // Each sync covers every server, so while many start, pause to batch their changes.
            let batching = MAX_BATCHING_PAUSE.min(PAUSE_PER_SERVER.mul_f64(servers.len() as f64));
            let pause =
                batching + MAX_REST.min(since.elapsed().saturating_sub(QUICK_SYNC) * REST_FACTOR);
            let retry = match last_error {
                Some(_) => Some(Instant::now() + POLL_INTERVAL),
                None => self.first_pause_ends().await,
            };
            let next_due = async {
                sleep(pause).await;
                tokio::select! {
                    _ = status.changed() => {}
                    _ = edits.changed() => {}
                    Some(()) = OptionFuture::from(retry.map(sleep_until)) => {}
                }
            };
            is_last = events.shutdown.run_until_cancelled(next_due).await.is_none();
        }
    }

    /// When there is next room for a report that may have been held back.
    async fn first_pause_ends(&self) -> Option<Instant> {
        self.reported
            .lock()
            .await
            .values()
            .filter_map(|it| it.lock().throttle.retry_at.take())
            .min()
    }

    /// A sync that finishes even if nobody waits for it, so that no record is lost.
    pub(crate) async fn sync_in_task(self: Arc<Self>, servers: Servers) -> Result<()> {
        let synced = tokio::spawn(async move { self.sync(&servers, false).await }).await;
        synced.map_err(check_failed)?
    }

    /// Pins what each server's mode says to pin, and reports what is withheld. The last one holds
    /// no report back.
    async fn sync(&self, servers: &Servers, is_last: bool) -> Result<()> {
        let (mut reported, mut result) = (self.reported.lock().await, Ok(()));
        let started = || servers.iter().filter(|it| it.instances.first_ready().is_some());
        for server in started().filter(|it| it.pins.needs_first_use().is_some()) {
            result = result.and(server.pins.pin_first_use(self).await);
        }
        if self.pins.is_preview {
            return result;
        }
        let checked =
            started().map(|it| (it.clone(), reported.entry(it.name().into()).or_default().clone()));
        let checked = Vec::from_iter(checked);
        let (pins, files, all) = (self.pins.clone(), self.state_files.clone(), servers.clone());
        let (reports, followed) = blocking(move || {
            let (mut reports, mut followed) = (Vec::new(), Ok(()));
            let mut unpinned = BTreeMap::new();
            for (server, reported) in checked {
                reported.lock().throttle.begin_sync(is_last);
                let mut records = Vec::new();
                let follows = pins.mode_of(&server.config) == TrustMode::Follow;
                if follows && pins.is_known(server.name()) {
                    let (record, written) = server.pins.follow(&pins, &mut reported.lock());
                    records.extend(record);
                    followed = followed.and(written);
                    unpinned.insert(server.name().to_owned(), server.pins.unpinned_tools(&pins));
                }
                reports.push((server, reported, records));
            }
            pins.defend(unpinned);
            files.lock().write(&pins, &all);
            for (server, reported, records) in &mut reports {
                records.extend(reported.lock().update(&pins, server));
            }
            Ok((reports, followed))
        })
        .await?;
        for (server, reported, records) in reports.into_iter().filter(|it| !it.2.is_empty()) {
            for record in records {
                self.report(server.name(), record).await;
            }
            let is_newly_paused = reported.lock().throttle.is_newly_paused();
            if is_newly_paused {
                self.report_pause(server.name()).await;
            }
        }
        result.and(followed)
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
