//! `trust diff` and `trust approve`: the servers' definitions at one moment, beside their pins.

mod compare;
mod diff;
mod shown;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use trunkline::endpoint::Principal;
use trunkline::time::timeout;
use trunkline::wire::Object;
use trunkline::{Error, Outcome, Result};
use trunkline_scan::Finding;

use self::compare::{ServerDefinitions, compare};
pub use self::diff::{DiffLine, DiffSide};
use super::pin_editor::PinEditor;
use crate::config::Config;
use crate::gateway::Gateway;
use crate::state::State;
use crate::trust::{
    AuditedItem, Definition, ItemKey, ItemKind, LockFile, Pin, PinStatus, Replacement, blocking,
    high_rules, unordered,
};
use crate::upstream::{PinMonitor, Refresh, Seen, Upstream};

const SESSION_LIST_TIMEOUT: Duration = Duration::from_secs(1);

/// Every item of every server that answered, and what other gateways with the same lock and state
/// directory have seen. It never changes, whatever the servers say later.
pub struct Review {
    editor: PinEditor,
    /// Every form of every item, whether or not it is shown.
    definitions: Vec<Arc<Definition>>,
    /// Where [`Review::remember`] writes.
    shown_file: PathBuf,
    items: Vec<ReviewItem>,
    unchecked: Vec<UncheckedServer>,
}

/// A tool, a prompt, a template, or a server's instructions.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ReviewItem {
    /// The server's name in the configuration.
    pub server: String,
    /// What it is.
    pub kind: ItemKind,
    /// The server's own name for it, a template's URI, or `instructions`.
    pub name: String,
    /// How it compares with its pin.
    pub status: PinStatus,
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
    is_late: bool,
    /// The digest of `offered`, unless that is pinned.
    digest: Option<String>,
}

/// A server that couldn't be compared with its pins, or not all of them.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct UncheckedServer {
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

    /// [`Review::of`], but a server that takes longer than `limit` counts as unchecked.
    pub async fn within(gateway: &Gateway, limit: Duration) -> Result<Self> {
        let editor = PinEditor::of(gateway)?;
        let PinEditor { monitor, servers, .. } = &editor;
        let check = async |server: &Arc<Upstream>| {
            let late = |_| (Vec::new(), Some("it hasn't answered yet".to_owned()));
            let (definitions, reason) = timeout(limit, list(server)).await.unwrap_or_else(late);
            let server = server.name().into();
            (definitions, reason.map(|reason| UncheckedServer { server, reason }))
        };
        let (of_instances, unchecked): (Vec<_>, Vec<_>) =
            join_all(servers.iter().map(check)).await.into_iter().unzip();
        monitor.clone().sync_in_task(servers.clone()).await?;
        let (own, compared) = (monitor.clone(), servers.clone());
        let (items, definitions) = blocking(move || {
            let by_server = definitions_by_server(&own, &compared, of_instances);
            let definitions =
                by_server.iter().flat_map(ServerDefinitions::definitions).cloned().collect();
            Ok((compare(&own.pins.current(), &by_server), definitions))
        })
        .await?;
        let shown_file = monitor.pins.state_path("shown");
        let unchecked = unchecked.into_iter().flatten().collect();
        Ok(Self { editor, definitions, shown_file, items, unchecked })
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
        self.editor.monitor.pins.command(task, server)
    }

    /// By server in the order of the configuration, then by kind and name. An item that differs
    /// between users, instances or gateways is there in each form that awaits approval.
    pub fn items(&self) -> &[ReviewItem] {
        &self.items
    }

    /// The servers that are down or failed a list. Their pins stay, and none counts as missing.
    pub fn unchecked(&self) -> &[UncheckedServer] {
        &self.unchecked
    }

    /// The lock file.
    pub fn lock(&self) -> &Path {
        &self.editor.monitor.pins.path
    }

    /// Records that a person was shown these items, for [`Review::require_as_shown`] in a later run.
    pub fn remember(&self, items: &[&ReviewItem]) -> Result<()> {
        shown::remember(&self.shown_file, items)
    }

    /// Fails if the person last saw something else than `items`, which are all that awaits
    /// approval at this server, or under this name at it.
    pub fn require_as_shown(
        &self,
        server: &str,
        name: Option<&str>,
        items: &[&ReviewItem],
    ) -> Result<()> {
        shown::require(&self.shown_file, server, name, items, &self.command("diff", Some(server)))
    }

    /// Pins these items exactly as they are here, with their findings, and drops the pins of
    /// those that are missing. What they replace stays approved while it may still be running. A
    /// running gateway follows within two seconds.
    pub async fn approve(&self, items: &[&ReviewItem], approver: &Principal) -> Result<()> {
        let (pins, history) = (self.editor.monitor.pins.clone(), self.editor.history.clone());
        if pins.is_preview {
            return Err(Error::new(Outcome::Denied, "nothing can be approved from a preview"));
        }
        let (owned, definitions): (Vec<ReviewItem>, _) =
            (items.iter().copied().cloned().collect(), self.definitions.clone());
        let changed: HashSet<_> = blocking(move || {
            let keys: HashSet<_> = owned.iter().map(ReviewItem::key).collect();
            let definitions =
                definitions.iter().filter(|definition| keys.contains(&definition.key));
            let in_use = definitions.map(|definition| definition.digest().to_owned()).collect();
            let replaced = pins.update(|lock| apply(&owned, lock, in_use))?;
            history.record(&replaced);
            Ok(replaced.into_iter().map(|it| it.fingerprint).collect())
        })
        .await?;
        let changed = items.iter().filter(|item| changed.contains(&item.fingerprint()));
        let changed = changed.map(|item| (&*item.server, (item.key(), item.audited())));
        let details = Object::new().with("approver", approver.name());
        self.editor.publish("trust_approved", details, changed.collect()).await;
        shown::forget(&self.shown_file, items)
    }
}

impl fmt::Debug for Review {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Review").field("items", &self.items).finish_non_exhaustive()
    }
}

impl ReviewItem {
    /// A digest of all that approving it would mean: which item, in what form, with which findings.
    /// A form can carry it, so that a later request approves only what a person saw.
    pub fn fingerprint(&self) -> String {
        self.audited().fingerprint(&self.server, &self.key())
    }

    fn key(&self) -> ItemKey {
        (self.kind, self.name.clone())
    }

    fn audited(&self) -> AuditedItem {
        let of_offered = || self.offered.as_ref().map(|text| unordered::digest(self.kind, text));
        let digest = self.digest.clone().or_else(of_offered);
        AuditedItem { status: self.status, digest, rules: high_rules(&self.findings) }
    }
}

/// Leaves out what someone else has just approved.
fn apply(
    items: &[ReviewItem],
    lock: &mut LockFile,
    mut in_use: HashSet<String>,
) -> Vec<Replacement> {
    let (before, mut replaced) = (lock.clone(), Vec::new());
    for item in items {
        let (server, key) = (item.server.clone(), item.key());
        let (accepted, is_late) = (item.audited().rules, item.is_late);
        let pin = item.offered.clone().map(|text| Pin::new(text, accepted, is_late));
        let earlier = before.pin(&server, &key).cloned();
        // So that a second form of this item doesn't push it out.
        in_use.extend(earlier.iter().map(|pin| pin.digest(item.kind).to_owned()));
        if lock.approve(&server, key.clone(), pin.clone(), &in_use) != pin {
            replaced.push(Replacement { server, key, fingerprint: item.fingerprint(), earlier });
        }
    }
    replaced
}

/// Returns what its instances say, if it has several, and why, if not everything could be listed.
async fn list(server: &Arc<Upstream>) -> (Vec<Arc<Definition>>, Option<String>) {
    server.instances.settled().await;
    if let Some(error) = server.down_error() {
        return (Vec::new(), Some(error.message().to_owned()));
    }
    server.pins.settle_before_review().await;
    let (local, mut reason) = (Principal::local(), None);
    for list in ItemKind::LISTS {
        server.lists.refresh(list, &local, Refresh::Now).await;
        if let Some(error) = server.lists.redacted_failure(list) {
            reason = reason.or(Some(format!("{} failed: {}", list.method(), error.message())));
        }
    }
    // A session's cached list may have a version that is long gone, which nobody should approve.
    let sessions = ItemKind::LISTS.map(|it| server.lists.refresh(it, &local, Refresh::PinCheck));
    let _a_busy_one_is_shown_as_cached = timeout(SESSION_LIST_TIMEOUT, join_all(sessions)).await;
    (server.pins.definitions_of_instances().await, reason)
}

/// A client's file has other servers in each project, so another gateway may run one that this
/// one doesn't.
fn definitions_by_server(
    monitor: &PinMonitor,
    servers: &[Arc<Upstream>],
    of_instances: Vec<Vec<Arc<Definition>>>,
) -> Vec<ServerDefinitions> {
    let (pins, files) = (&monitor.pins, monitor.state_files.lock());
    let mut others = files.seen_file.of_others(servers);
    let of_server = |(server, of_instances): (&Arc<Upstream>, Vec<Arc<Definition>>)| {
        let of_instances =
            of_instances.into_iter().map(|definition| Seen { definition, is_late: false });
        let mut others = others.remove(server.name()).unwrap_or_default();
        others.retain(|Seen { definition, .. }| {
            definition.key.0 != ItemKind::Tool || server.config.offers_tool(&definition.key.1)
        });
        ServerDefinitions {
            name: server.name().into(),
            mode: pins.mode_of(&server.config),
            absent: server.pins.absent(&pins.current().lock),
            own: of_instances.chain(files.seen(server)).collect(),
            others,
        }
    };
    let mut all: Vec<_> = servers.iter().zip(of_instances).map(of_server).collect();
    let mut unnamed = Vec::from_iter(others);
    unnamed.sort_by(|a, b| a.0.cmp(&b.0));
    all.extend(unnamed.into_iter().map(|(name, others)| ServerDefinitions {
        name,
        mode: pins.mode,
        own: Vec::new(),
        others,
        absent: Vec::new(),
    }));
    all
}
