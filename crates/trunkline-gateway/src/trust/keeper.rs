//! Keeps a running gateway and its lock file in step, and says what that changes.
//!
//! Nothing is served on its word: an item without a matching pin is withheld before this hears of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::task::spawn_blocking;
use trunkline::model::Change;
use trunkline::wire::Object;
use trunkline::{Error, Outcome, Result};

use super::claim::Followed;
use super::events::Note;
use super::notes::Notes;
use super::report::{Unusual, summary};
use super::sightings::Sightings;
use super::{Kind, Pins, Status};
use crate::audit::Audit;
use crate::config::TrustMode;
use crate::gateway::Servers;
use crate::upstream::{Shared, Upstream};
use crate::{Gateway, State};

const BETWEEN_LOOKS: Duration = Duration::from_millis(400);
const PAUSE_FOR_EACH_SERVER: Duration = Duration::from_millis(2);
/// Shorter than [`BETWEEN_LOOKS`], or news would never be heard.
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub(crate) struct Keeper {
    pub(crate) pins: Arc<Pins>,
    pub(super) audit: Audit,
    pub(super) notes: Arc<parking_lot::Mutex<Notes>>,
    /// By server, what was withheld, kept or missing when last looked at.
    reported: Mutex<HashMap<String, Unusual>>,
}

impl Keeper {
    pub(crate) fn new(pins: Arc<Pins>, audit: Audit, state: &State) -> Arc<Self> {
        let notes = Arc::new(Notes::new(Sightings::new(state.dir(), &pins)).into());
        Arc::new(Self { pins, audit, notes, reported: Mutex::default() })
    }

    pub(super) fn of(gateway: &Gateway) -> Result<Arc<Self>> {
        let keeper = gateway.keeper().cloned();
        keeper.ok_or_else(|| Error::new(Outcome::Denied, "this configuration has no pins"))
    }

    /// Runs until the gateway stops, and holds `running` until its last record is written.
    pub(crate) fn start(
        self: Arc<Self>,
        shared: Arc<Shared>,
        latest: watch::Receiver<Servers>,
        running: watch::Receiver<()>,
    ) {
        if self.pins.is_preview {
            return;
        }
        let (mut news, mut edits) = (shared.news.subscribe(), self.pins.edits.subscribe());
        latest.borrow().iter().for_each(|server| self.check(server));
        tokio::spawn(async move {
            let (mut is_due, mut is_last) = (true, false);
            let (mut read_fault, mut write_fault) = (None, None);
            loop {
                let (pins, servers) = (self.pins.clone(), latest.borrow().clone());
                let reloaded = blocking(move || pins.reload()).await;
                self.complain(&mut read_fault, reloaded, "the last good pins stay in force").await;
                if edits.has_changed().unwrap_or_default() {
                    edits.mark_unchanged();
                    is_due = true;
                    servers.iter().for_each(|server| announce_all(server));
                    self.audit.event("trust_lock_loaded", Object::new()).await;
                }
                if is_due || write_fault.is_some() {
                    let kept = self.keep(&servers).await;
                    self.complain(&mut write_fault, kept, "nothing more is pinned").await;
                }
                if is_last {
                    self.notes.lock().sightings.close();
                    break drop(running);
                }
                // Each look is at every server, so while many start, one look covers several.
                let pause = LONGEST_PAUSE.min(PAUSE_FOR_EACH_SERVER.mul_f64(servers.len() as f64));
                let heard = async {
                    tokio::time::sleep(pause).await;
                    news.changed().await
                };
                (is_due, is_last) = tokio::select! {
                    () = shared.stopped() => (true, true),
                    _ = heard => (true, false),
                    () = tokio::time::sleep(BETWEEN_LOOKS) => (false, false),
                };
            }
        });
    }

    /// Has a server's lists checked against the pins for as long as it runs.
    pub(crate) fn check(&self, server: &Arc<Upstream>) {
        tokio::spawn(server.clone().keep_checking(self.pins.edits.subscribe()));
    }

    /// Pins what the mode says to pin, and reports what is withheld.
    pub(super) async fn keep(&self, servers: &[Arc<Upstream>]) -> Result<()> {
        let (mut reported, mut result) = (self.reported.lock().await, Ok(()));
        for server in servers.iter().filter(|server| server.first_ready().is_some()) {
            let pinned = if self.pins.awaits(&server.config) {
                self.first_use(server).await
            } else {
                self.follow(server).await
            };
            result = result.and(pinned);
        }
        if self.pins.is_preview {
            return result;
        }
        let (pins, notes, all) = (self.pins.clone(), self.notes.clone(), servers.to_vec());
        blocking(move || {
            notes.lock().write(&pins, &all);
            Ok(())
        })
        .await?;
        for server in servers.iter().filter(|server| server.first_ready().is_some()) {
            let (pins, own) = (self.pins.clone(), server.clone());
            let now = blocking(move || Ok(Unusual::at(&pins, &own))).await?;
            let before = reported.entry(server.name().to_owned()).or_default();
            self.report(server, before, &now).await;
            *before = now;
        }
        result
    }

    /// Pins all that the server offers. Until its tools are listed it hasn't been seen.
    pub(crate) async fn first_use(&self, server: &Upstream) -> Result<()> {
        if !server.has_listed(Kind::Tool) {
            return Ok(());
        }
        let (pins, name, claims) = (self.pins.clone(), server.name().to_owned(), server.claims());
        let pinned = blocking(move || pins.pin_first_use(name, claims)).await?;
        let Some(count) = pinned.filter(|_| !self.pins.is_preview) else { return Ok(()) };
        // A server that isn't up yet is announced when it is.
        if server.is_ready() {
            announce_all(server);
        }
        tracing::debug!("server {:?} is pinned in {:?}", server.name(), self.pins.path);
        let details = Object::new().with("server", server.name()).with("count", count);
        self.audit.event("trust_pinned", details).await;
        Ok(())
    }

    async fn follow(&self, server: &Upstream) -> Result<()> {
        if self.pins.mode_of(&server.config) != TrustMode::Follow || self.pins.is_preview {
            return Ok(());
        }
        let (pins, name, claims) = (self.pins.clone(), server.name().to_owned(), server.claims());
        let (notes, written) = blocking(move || {
            let (snapshot, mut notes, mut taken) = (pins.current(), Vec::new(), Vec::new());
            for claim in claims {
                let status = snapshot.verdict(&name, TrustMode::Follow, &claim).status;
                let mut followed = claim.followed.lock();
                match (status, *followed) {
                    (Status::Flagged, _) | (_, Followed::Written) => {}
                    (Status::Pinned, _) => *followed = Followed::Written,
                    (_, Followed::Audited) => taken.push(claim.clone()),
                    (_, Followed::NotYet) => {
                        let digest = Some(claim.digest().to_owned());
                        let note = Note { status, digest, rules: Vec::new() };
                        notes.push((claim.key.clone(), note));
                        taken.push(claim.clone());
                        *followed = Followed::Audited;
                    }
                }
            }
            let take = || {
                pins.update(|lock| taken.iter().for_each(|it| lock.take(&name, it)))?;
                taken.iter().for_each(|claim| *claim.followed.lock() = Followed::Written);
                Ok(())
            };
            Ok((notes, if taken.is_empty() { Ok(()) } else { take() }))
        })
        .await?;
        if !notes.is_empty() {
            tracing::info!("server {:?}: accepted {}", server.name(), summary(&notes));
            self.record("trust_followed", server.name(), &notes).await;
        }
        written
    }

    /// Says a fault once, however long it lasts.
    async fn complain(&self, last: &mut Option<String>, result: Result<()>, effect: &str) {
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

pub(super) fn announce_all(server: &Upstream) {
    for change in [Change::Tools, Change::Prompts, Change::Resources] {
        server.announce(change);
    }
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let stopped = |error| Error::new(Outcome::Denied, format!("checking the pins failed: {error}"));
    spawn_blocking(work).await.map_err(stopped)?
}
