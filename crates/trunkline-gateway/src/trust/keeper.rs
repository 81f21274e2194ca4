//! Keeps a running gateway and its lock file in step, and says what that changes.
//!
//! Nothing is served on its word: an item without a matching pin is withheld before this hears of it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::task::spawn_blocking;
use trunkline::model::Change;
use trunkline::wire::Object;
use trunkline::{Error, Outcome, Result};

use super::claim::{Followed, high_rules};
use super::events::Note;
use super::lock::Key;
use super::{Claim, Kind, Pins, Status, diff_command};
use crate::Gateway;
use crate::audit::Audit;
use crate::config::TrustMode;
use crate::gateway::Servers;
use crate::upstream::{Shared, Upstream};

const BETWEEN_LOOKS: Duration = Duration::from_millis(400);
const PAUSE_FOR_EACH_SERVER: Duration = Duration::from_millis(2);
/// Shorter than [`BETWEEN_LOOKS`], or news would never be heard.
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub(crate) struct Keeper {
    pub(crate) pins: Arc<Pins>,
    pub(super) audit: Audit,
    /// By server, what was withheld or missing when last looked at.
    reported: Mutex<HashMap<String, BTreeMap<Key, Note>>>,
}

impl Keeper {
    pub(crate) fn new(pins: Arc<Pins>, audit: Audit) -> Arc<Self> {
        Arc::new(Self { pins, audit, reported: Mutex::default() })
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
            let pinned = if self.pins.awaits(server.name()) {
                self.first_use(server).await
            } else {
                self.follow(server).await
            };
            result = result.and(pinned);
        }
        for server in servers.iter().filter(|server| server.first_ready().is_some()) {
            let (pins, own) = (self.pins.clone(), server.clone());
            let now = blocking(move || Ok(unusual(&pins, &own))).await?;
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
        let Some(count) = blocking(move || pins.pin_first_use(name, claims)).await? else {
            return Ok(());
        };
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
        if self.pins.mode != TrustMode::Follow {
            return Ok(());
        }
        let (pins, name, claims) = (self.pins.clone(), server.name().to_owned(), server.claims());
        let (notes, written) = blocking(move || {
            let (snapshot, mut notes, mut taken) = (pins.current(), Vec::new(), Vec::new());
            for claim in claims {
                let status = snapshot.verdict(&name, &claim).status;
                let mut followed = claim.followed.lock();
                match (status, *followed) {
                    (Status::Flagged, _) | (_, Followed::Written) => {}
                    (Status::Pinned, _) => *followed = Followed::Written,
                    (_, Followed::Audited) => taken.push(claim.clone()),
                    (_, Followed::NotYet) => {
                        let note = Note { status, digest: Some(claim.digest()), rules: Vec::new() };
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

    async fn report(
        &self,
        server: &Upstream,
        before: &BTreeMap<Key, Note>,
        now: &BTreeMap<Key, Note>,
    ) {
        let fresh = now.iter().filter(|(key, note)| before.get(key) != Some(note));
        let (missing, withheld): (Vec<_>, Vec<_>) = fresh
            .map(|(key, note)| (key.clone(), note.clone()))
            .partition(|(_, note)| note.status == Status::Missing);
        // One server's pins can flag another's items, which nobody else would announce.
        let is_flagged = |notes: &BTreeMap<Key, Note>, key: &Key| {
            notes.get(key).is_some_and(|note| note.status == Status::Flagged)
        };
        let keys = before.keys().chain(now.keys());
        let flipped = keys.filter(|key| is_flagged(before, key) != is_flagged(now, key));
        flipped.filter_map(|key| key.0.list()).for_each(|list| server.announce(list.change()));
        if !withheld.is_empty() {
            let config = server.shared.config_path.as_ref().map(|path| path.to_string_lossy());
            let config = config.map(|path| format!(" --config {}", crate::login::quote(&path)));
            tracing::warn!(
                "server {:?}: withheld until approved: {}; see why with `{}{}`",
                server.name(),
                summary(&withheld),
                diff_command(Some(server.name())),
                config.unwrap_or_default(),
            );
        }
        self.record("trust_withheld", server.name(), &withheld).await;
        self.record("trust_missing", server.name(), &missing).await;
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

/// What is withheld or missing.
fn unusual(pins: &Pins, server: &Upstream) -> BTreeMap<Key, Note> {
    let (snapshot, name) = (pins.current(), server.name());
    let withheld = |claim: Arc<Claim>| {
        let verdict = snapshot.verdict(name, &claim);
        verdict.is_withheld.then(|| {
            let rules = high_rules(&claim.findings(name, snapshot.neighbours()));
            (
                claim.key.clone(),
                Note { status: verdict.status, digest: Some(claim.digest()), rules },
            )
        })
    };
    let gone = Note { status: Status::Missing, digest: None, rules: Vec::new() };
    let missing = super::review::missing(&snapshot.lock, server).map(|key| (key, gone.clone()));
    missing.chain(server.claims().into_iter().filter_map(withheld)).collect()
}

pub(super) fn announce_all(server: &Upstream) {
    for change in [Change::Tools, Change::Prompts, Change::Resources] {
        server.announce(change);
    }
}

/// With no names, since an agent that runs a command reads its warnings.
fn summary(notes: &[(Key, Note)]) -> String {
    let mut counts = BTreeMap::new();
    for ((kind, _), note) in notes {
        *counts.entry((*kind, note.status.to_string())).or_insert(0_usize) += 1;
    }
    let part = |((kind, status), count): ((Kind, String), usize)| match (kind.list(), count) {
        (None, _) => format!("{status} instructions"),
        (_, 1) => format!("1 {status} {kind}"),
        _ => format!("{count} {status} {kind}s"),
    };
    counts.into_iter().map(part).collect::<Vec<_>>().join(", ")
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let stopped = |error| Error::new(Outcome::Denied, format!("checking the pins failed: {error}"));
    spawn_blocking(work).await.map_err(stopped)?
}
