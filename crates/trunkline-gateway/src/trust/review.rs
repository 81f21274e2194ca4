//! What the servers say at one moment, beside the pins, for a person to look at and approve.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;
use trunkline::Result;
use trunkline::endpoint::Principal;
use trunkline::wire::Object;

use super::claim::high_rules;
use super::events::Note;
use super::history::{History, Replacement};
use super::keeper::blocking;
use super::lock::{Key, Lock, Pin};
use super::verdict::Snapshot;
use super::{Keeper, Kind, Status, canonical, pins, shown};
use crate::scan::{Finding, Neighbours};
use crate::upstream::{Need, Upstream};
use crate::{Gateway, ServerState};

/// Every item of every server that answered. It never changes, whatever the servers say later.
pub struct Review {
    keeper: Arc<Keeper>,
    servers: Vec<Arc<Upstream>>,
    /// Where [`Review::remember`] writes.
    memory: PathBuf,
    history: History,
    items: Vec<Item>,
    unchecked: Vec<Unchecked>,
}

/// A tool, a prompt, a template, or a server's instructions.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Item {
    /// The server's name in the configuration.
    pub server: String,
    /// What it is.
    pub kind: Kind,
    /// The server's own name for it, a template's URI, or `instructions`.
    pub name: String,
    /// How it compares with its pin.
    pub status: Status,
    /// Whether a gateway keeps it from clients.
    pub is_withheld: bool,
    /// What the scanner found in it, the most severe first.
    pub findings: Vec<Finding>,
    /// Its pin: JSON with sorted keys, and with invisible characters as escapes.
    pub pinned: Option<Arc<str>>,
    /// What the server says, in the same form.
    pub offered: Option<Arc<str>>,
}

/// A server that couldn't be compared with its pins, or not all of them.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Unchecked {
    /// Its name in the configuration.
    pub server: String,
    /// What failed.
    pub reason: String,
}

impl Review {
    /// Waits for the gateway's servers and lists them. As always, one that is seen for the first
    /// time is pinned, unless the mode is `locked`.
    pub async fn of(gateway: &Gateway) -> Result<Self> {
        Self::within(gateway, Duration::MAX).await
    }

    /// [`Review::of`], but a server that takes longer than `patience` counts as unchecked.
    #[doc(hidden)]
    pub async fn within(gateway: &Gateway, patience: Duration) -> Result<Self> {
        let servers = gateway.upstreams().to_vec();
        let keeper = Keeper::of(gateway)?;
        let check = async |server: &Arc<Upstream>| {
            let late = |_| Some("it hasn't answered yet".to_owned());
            let reason = timeout(patience, list(server)).await.unwrap_or_else(late)?;
            Some(Unchecked { server: server.name().into(), reason })
        };
        let unchecked = join_all(servers.iter().map(check)).await.into_iter().flatten().collect();
        keeper.keep(&servers).await?;
        let (pins, compared) = (keeper.pins.clone(), servers.clone());
        let items = blocking(move || Ok(compare(&pins.current(), &compared))).await?;
        let memory = gateway.state().dir().join("shown").join(pins::name_for(&keeper.pins.path));
        let history = History::of(gateway.state(), &keeper.pins);
        Ok(Self { keeper, servers, memory, history, items, unchecked })
    }

    /// By server in the order of the configuration, then by kind and name.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// The servers that are down or failed a list. Their pins stay, and none counts as missing.
    pub fn unchecked(&self) -> &[Unchecked] {
        &self.unchecked
    }

    /// The lock file.
    pub fn lock(&self) -> &Path {
        &self.keeper.pins.path
    }

    /// Notes that a person was shown these items, for [`Review::require_as_shown`] in a later run.
    #[doc(hidden)]
    pub fn remember(&self, items: &[&Item]) -> Result<()> {
        shown::remember(&self.memory, items)
    }

    /// Fails if the person last saw something else than `items`, which are all that awaits
    /// approval at this server, or under this name at it.
    #[doc(hidden)]
    pub fn require_as_shown(
        &self,
        server: &str,
        name: Option<&str>,
        items: &[&Item],
    ) -> Result<()> {
        shown::require(&self.memory, server, name, items)
    }

    /// Pins these items exactly as they are here, with their findings, and drops the pins of
    /// those that are missing. A running gateway follows within two seconds.
    pub async fn approve(&self, items: &[&Item], approver: &Principal) -> Result<()> {
        let (pins, history) = (self.keeper.pins.clone(), self.history.clone());
        let owned: Vec<Item> = items.iter().copied().cloned().collect();
        let changed: HashSet<_> = blocking(move || {
            let replaced: Vec<_> =
                pins.update(|lock| owned.iter().filter_map(|it| it.apply(lock)).collect())?;
            history.record(&replaced);
            Ok(replaced.into_iter().map(|it| it.fingerprint).collect())
        })
        .await?;
        let changed = items.iter().filter(|item| changed.contains(&item.fingerprint()));
        let notes = changed.map(|item| (&*item.server, (item.key(), item.note())));
        let details = Object::new().with("approver", approver.name());
        self.keeper.publish_edit(&self.servers, "trust_approved", details, notes.collect()).await;
        shown::forget(&self.memory, items)
    }
}

impl fmt::Debug for Review {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Review").field("items", &self.items).finish_non_exhaustive()
    }
}

impl Item {
    /// Stands for all that approving it would mean: which item, in what form, with which findings.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> String {
        self.note().fingerprint(&self.server, &self.key())
    }

    fn key(&self) -> Key {
        (self.kind, self.name.clone())
    }

    pub(super) fn note(&self) -> Note {
        let digest = self.offered.as_ref().map(|text| canonical::digest(text.as_bytes()));
        Note { status: self.status, digest, rules: high_rules(&self.findings) }
    }

    /// `None` if someone else has just approved the same.
    fn apply(&self, lock: &mut Lock) -> Option<Replacement> {
        let pin = self.offered.clone().map(|text| Pin { text, accepted: self.note().rules });
        let earlier = lock.set(&self.server, self.key(), pin.clone());
        let (server, fingerprint) = (self.server.clone(), self.fingerprint());
        (earlier != pin).then(|| Replacement { server, key: self.key(), fingerprint, earlier })
    }
}

/// Says why, if not everything could be listed.
async fn list(server: &Arc<Upstream>) -> Option<String> {
    server.settled().await;
    let (local, mut reason) = (Principal::local(), None);
    if let ServerState::Down(error) = server.state() {
        reason = Some(error.message().to_owned());
    } else {
        server.settle_before_review().await;
        for list in Kind::LISTS {
            server.refresh(list, &local, Need::Newest).await;
            if let Some(error) = server.failure(list, &local) {
                let error = server.redact(&error);
                reason = reason.or(Some(format!("{} failed: {}", list.method(), error.message())));
            }
        }
    }
    reason
}

fn compare(snapshot: &Snapshot, servers: &[Arc<Upstream>]) -> Vec<Item> {
    let claims: Vec<_> = servers.iter().map(|server| (server, server.claims())).collect();
    // What waits for approval is judged among all that may be approved with it.
    let offered = claims.iter().flat_map(|(server, claims)| {
        let tools = claims.iter().filter(|claim| claim.key.0 == Kind::Tool);
        tools.map(|claim| (server.name(), &*claim.key.1))
    });
    let tools: BTreeSet<_> = snapshot.lock.tools().chain(offered).collect();
    let everyone = Neighbours::new(tools);

    let mut items = Vec::new();
    for (upstream, claims) in &claims {
        let (server, first) = (upstream.name(), items.len());
        let gone = |key: Key| Item {
            server: server.into(),
            pinned: snapshot.lock.pin(server, &key).map(|pin| pin.text.clone()),
            kind: key.0,
            name: key.1,
            status: Status::Missing,
            is_withheld: false,
            findings: Vec::new(),
            offered: None,
        };
        items.extend(missing(&snapshot.lock, upstream).map(gone));
        for claim in claims {
            let super::Verdict { status, is_withheld, .. } = snapshot.verdict(server, claim);
            let is_waiting = matches!(status, Status::New | Status::Changed);
            let among = if is_waiting { &everyone } else { snapshot.neighbours() };
            let (findings, offered) = (claim.findings(server, among), Some(claim.text().clone()));
            items.push(Item { status, is_withheld, findings, offered, ..gone(claim.key.clone()) });
        }
        items[first..].sort_by_cached_key(Item::key);
    }
    items
}

/// The pins of lists that the server has answered without them.
pub(super) fn missing<'a>(lock: &'a Lock, server: &'a Upstream) -> impl Iterator<Item = Key> + 'a {
    // Read first, so that a list which arrives in between isn't taken for an empty one.
    let listed: Vec<_> = Kind::ALL.into_iter().filter(|kind| server.has_listed(*kind)).collect();
    let claims = server.claims();
    let offered: HashSet<_> = claims.iter().flat_map(|claim| claim.keys()).cloned().collect();
    let pins = lock.0.get(server.name()).into_iter().flat_map(|pins| pins.keys());
    pins.filter(move |key @ (kind, name)| {
        let is_filtered = *kind == Kind::Tool && !server.config.offers_tool(name);
        listed.contains(kind) && !offered.contains(key) && !is_filtered
    })
    .cloned()
}
