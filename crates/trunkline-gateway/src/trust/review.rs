//! What the servers say at one moment, beside the pins, for a person to look at and approve.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;
use trunkline::endpoint::Principal;
use trunkline::wire::Object;
use trunkline::{Error, Outcome, Result};

use super::claim::high_rules;
use super::compare::{Subject, absent, compare};
use super::events::Note;
use super::history::{History, Replacement};
use super::keeper::blocking;
use super::lock::{Key, Lock, Pin};
use super::sightings::Sighting;
use super::{Claim, Keeper, Kind, Status, normal, pins, shown};
use crate::config::Config;
use crate::scan::Finding;
use crate::upstream::{Need, Shared, Upstream};
use crate::{Gateway, ServerState, State};

/// Every item of every server that answered, and what other gateways with the same lock and state
/// directory have seen. It never changes, whatever the servers say later.
pub struct Review {
    keeper: Arc<Keeper>,
    shared: Arc<Shared>,
    servers: Vec<Arc<Upstream>>,
    /// Every form of every item, whether or not it is shown.
    claims: Vec<Arc<Claim>>,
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
    /// Whether it has changed, and is served as it was pinned, under the mode `keep`.
    pub is_kept: bool,
    /// What the scanner found in it, the most severe first.
    pub findings: Vec<Finding>,
    /// Its pin: JSON with sorted keys, and with invisible characters as escapes.
    pub pinned: Option<Arc<str>>,
    /// What the server says, in the same form.
    pub offered: Option<Arc<str>>,
    pub(super) is_late: bool,
    /// Of `offered`, unless that is pinned.
    pub(super) digest: Option<String>,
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
            let late = |_| (Vec::new(), Some("it hasn't answered yet".to_owned()));
            let (claims, reason) = timeout(patience, list(server)).await.unwrap_or_else(late);
            (claims, reason.map(|reason| Unchecked { server: server.name().into(), reason }))
        };
        let (of_instances, unchecked): (Vec<_>, Vec<_>) =
            join_all(servers.iter().map(check)).await.into_iter().unzip();
        keeper.keep(&servers).await?;
        let (own, compared, shared) = (keeper.clone(), servers.clone(), gateway.shared().clone());
        let (items, claims) = blocking(move || {
            let subjects = subjects(&own, &compared, of_instances);
            let claims = subjects.iter().flat_map(Subject::claims).cloned().collect();
            Ok((compare(&own.pins.current(), &subjects), claims))
        })
        .await?;
        let memory = gateway.state().dir().join("shown").join(pins::name_for(&keeper.pins.path));
        let history = History::of(gateway.state(), &keeper.pins);
        let unchecked = unchecked.into_iter().flatten().collect();
        Ok(Self { keeper, shared, servers, claims, memory, history, items, unchecked })
    }

    /// Starts the servers of `config`, sees what a gateway would make of them, and stops them. It is
    /// no first use: nothing is pinned or audited, and nothing can be approved from it.
    pub async fn preview(mut config: Config, state: &Path) -> Result<Self> {
        (config.policy, config.store, config.fleet) = (None, None, None);
        config.for_stdio();
        config.trust.iter_mut().for_each(|trust| trust.is_preview = true);
        let state = State::open(state, &config).await?;
        let gateway = Gateway::start(config, &state).await?;
        let review = Self::of(&gateway).await;
        gateway.shutdown().await;
        review
    }

    /// `trunkline trust TASK SERVER` for this gateway's files, to run in any folder.
    pub fn command(&self, task: &str, server: Option<&str>) -> String {
        super::command(&self.shared, task, server)
    }

    /// By server in the order of the configuration, then by kind and name. An item that differs
    /// between users, instances or gateways is there in each form that awaits approval.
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
        shown::require(&self.memory, server, name, items, &self.command("diff", Some(server)))
    }

    /// Pins these items exactly as they are here, with their findings, and drops the pins of
    /// those that are missing. What they replace stays approved while it may still be running. A
    /// running gateway follows within two seconds.
    pub async fn approve(&self, items: &[&Item], approver: &Principal) -> Result<()> {
        let (pins, history) = (self.keeper.pins.clone(), self.history.clone());
        if pins.is_preview {
            return Err(Error::new(Outcome::Denied, "nothing can be approved from a preview"));
        }
        let (owned, claims): (Vec<Item>, _) =
            (items.iter().copied().cloned().collect(), self.claims.clone());
        let changed: HashSet<_> = blocking(move || {
            let keys: HashSet<_> = owned.iter().map(Item::key).collect();
            let claims = claims.iter().filter(|claim| keys.contains(&claim.key));
            let in_use = claims.map(|claim| claim.digest().to_owned()).collect();
            let replaced = pins.update(|lock| apply(&owned, lock, in_use))?;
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
        let digest = self.offered.as_ref().map(|text| normal::digest(self.kind, text));
        Note { status: self.status, digest, rules: high_rules(&self.findings) }
    }
}

/// Leaves out what someone else has just approved.
fn apply(items: &[Item], lock: &mut Lock, mut in_use: HashSet<String>) -> Vec<Replacement> {
    let (before, mut replaced) = (lock.clone(), Vec::new());
    for item in items {
        let (server, key) = (item.server.clone(), item.key());
        let (accepted, is_late) = (item.note().rules, item.is_late);
        let pin = item.offered.clone().map(|text| Pin { text, accepted, is_late });
        let earlier = before.pin(&server, &key).cloned();
        // So that a second form of this item doesn't push it out.
        in_use.extend(earlier.iter().map(|pin| normal::digest(item.kind, &pin.text)));
        if lock.approve(&server, key.clone(), pin.clone(), &in_use) != pin {
            replaced.push(Replacement { server, key, fingerprint: item.fingerprint(), earlier });
        }
    }
    replaced
}

/// Returns what its instances say, if it has several, and why, if not everything could be listed.
async fn list(server: &Arc<Upstream>) -> (Vec<Arc<Claim>>, Option<String>) {
    server.settled().await;
    if let ServerState::Down(error) = server.state() {
        return (Vec::new(), Some(error.message().to_owned()));
    }
    server.settle_before_review().await;
    let (local, mut reason) = (Principal::local(), None);
    for list in Kind::LISTS {
        server.refresh(list, &local, Need::Newest).await;
        if let Some(error) = server.failure(list, &local) {
            let error = server.redact(&error);
            reason = reason.or(Some(format!("{} failed: {}", list.method(), error.message())));
        }
    }
    (server.claims_of_instances().await, reason)
}

/// A client's file has other servers in each project, so another gateway may run one that this
/// one doesn't.
fn subjects(
    keeper: &Keeper,
    servers: &[Arc<Upstream>],
    of_instances: Vec<Vec<Arc<Claim>>>,
) -> Vec<Subject> {
    let (pins, notes) = (&keeper.pins, keeper.notes.lock());
    let mut others = notes.sightings.of_others(servers);
    let subject = |(server, of_instances): (&Arc<Upstream>, Vec<Arc<Claim>>)| {
        let of_instances = of_instances.into_iter().map(|claim| Sighting { claim, is_late: false });
        let mut others = others.remove(server.name()).unwrap_or_default();
        others.retain(|Sighting { claim, .. }| {
            claim.key.0 != Kind::Tool || server.config.offers_tool(&claim.key.1)
        });
        Subject {
            name: server.name().into(),
            mode: pins.mode_of(&server.config),
            absent: absent(&pins.current().lock, server),
            own: of_instances.chain(notes.seen(server)).collect(),
            others,
        }
    };
    let mut subjects: Vec<_> = servers.iter().zip(of_instances).map(subject).collect();
    let mut unnamed = Vec::from_iter(others);
    unnamed.sort_by(|a, b| a.0.cmp(&b.0));
    subjects.extend(unnamed.into_iter().map(|(name, others)| Subject {
        name,
        mode: pins.mode,
        own: Vec::new(),
        others,
        absent: Vec::new(),
    }));
    subjects
}
