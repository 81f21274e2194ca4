//! `trust revoke`: taking a pin back. It needs only the lock file, so no server has to run.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use trunkline::endpoint::Principal;
use trunkline::wire::Object;
use trunkline::{Error, Outcome, Result};

use super::pin_editor::PinEditor;
use crate::config::TrustMode;
use crate::gateway::Gateway;
use crate::trust::{
    AuditedItem, ItemKey, ItemKind, LockFile, Pin, PinStatus, Replacement, blocking,
};

/// The pins of a gateway's lock file at one moment.
pub struct PinList {
    editor: PinEditor,
    items: Vec<PinnedItem>,
}

/// An item that has a pin, or whose pin an approval dropped.
#[derive(Debug, Clone)]
pub struct PinnedItem {
    /// The server's name in the lock.
    pub server: String,
    /// What it is.
    pub kind: ItemKind,
    /// The server's own name for it, a template's URI, or `instructions`.
    pub name: String,
    /// Identifies this exact pin. It equals that of the [`super::ReviewItem`] that was approved.
    pub fingerprint: String,
    pin: Option<Pin>,
    earlier: Option<Pin>,
}

impl PinList {
    /// Reads the lock file, and asks no server.
    pub async fn of(gateway: &Gateway) -> Result<Self> {
        let editor = PinEditor::of(gateway)?;
        let (pins, replaced) = (editor.monitor.pins.clone(), editor.history.clone());
        let items = blocking(move || {
            pins.reload()?;
            Ok(list(&pins.current().lock, replaced.read()))
        });
        Ok(Self { items: items.await?, editor })
    }

    /// By server, kind and name.
    pub fn items(&self) -> &[PinnedItem] {
        &self.items
    }

    /// The lock file.
    pub fn lock(&self) -> &Path {
        &self.editor.monitor.pins.path
    }

    /// Gives each item the pin that it had before its last approval, or else none. Nothing is
    /// changed if one of these pins is no longer the lock's.
    pub async fn revoke(&self, items: &[&PinnedItem], by: &Principal) -> Result<()> {
        let (pins, history) = (self.editor.monitor.pins.clone(), self.editor.history.clone());
        let needs_no_approval = |item: &&PinnedItem| {
            let server = self.editor.servers.iter().find(|server| server.name() == item.server);
            server.map_or(pins.mode, |server| pins.mode_of(&server.config)) == TrustMode::Follow
                && item.pin.as_ref().is_some_and(|pin| pin.accepted.is_empty())
        };
        if items.iter().any(needs_no_approval) {
            return Err(refusal(
                "with mode = \"follow\", an item with no high finding is served without a pin",
                "give the server another mode with `trust`, or name the tool in `disabled_tools`",
            ));
        }
        let owned: Vec<PinnedItem> = items.iter().copied().cloned().collect();
        blocking(move || {
            pins.update(|lock| restore(lock, &owned))??;
            history.record(&owned.iter().map(PinnedItem::forgotten).collect::<Vec<_>>());
            Ok(())
        })
        .await?;
        let audited = |it: &PinnedItem| (it.key(), audited(it.kind, it.pin.as_ref()));
        let items = items.iter().map(|item| (&*item.server, audited(item)));
        let details = Object::new().with("principal", by.name());
        self.editor.publish("trust_revoked", details, items.collect()).await;
        Ok(())
    }
}

impl fmt::Debug for PinList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PinList").field("items", &self.items).finish_non_exhaustive()
    }
}

impl PinnedItem {
    fn new(server: &str, key: &ItemKey, pin: Option<&Pin>) -> Self {
        Self {
            server: server.into(),
            kind: key.0,
            name: key.1.clone(),
            fingerprint: audited(key.0, pin).fingerprint(server, key),
            pin: pin.cloned(),
            earlier: None,
        }
    }

    /// As JSON with sorted keys. `None` if the pin was dropped.
    pub fn definition(&self) -> Option<&str> {
        self.pin.as_ref().map(|pin| &*pin.text)
    }

    /// Whether revoking it brings an earlier pin back.
    pub fn has_earlier_pin(&self) -> bool {
        self.earlier.is_some()
    }

    fn key(&self) -> ItemKey {
        (self.kind, self.name.clone())
    }

    fn forgotten(&self) -> Replacement {
        let (server, fingerprint) = (self.server.clone(), self.fingerprint.clone());
        Replacement { server, key: self.key(), fingerprint, earlier: None }
    }
}

fn list(lock: &LockFile, replaced: Vec<Replacement>) -> Vec<PinnedItem> {
    let pinned = lock.servers.iter().flat_map(|(server, pins)| {
        pins.iter().map(move |(key, pin)| PinnedItem::new(server, key, Some(pin)))
    });
    let dropped = (replaced.iter())
        .filter(|it| lock.servers.get(&it.server).is_some_and(|pins| !pins.contains_key(&it.key)))
        .map(|it| PinnedItem::new(&it.server, &it.key, None));
    let mut items: Vec<_> = pinned.chain(dropped).collect();
    // A pin that has changed since in some other way has another fingerprint.
    let mut earlier: HashMap<_, _> =
        replaced.into_iter().map(|it| (it.fingerprint, it.earlier)).collect();
    items.iter_mut().for_each(|item| item.earlier = earlier.remove(&item.fingerprint).flatten());
    items.retain(|item| item.pin.is_some() || item.earlier.is_some());
    items.sort_by_cached_key(|item| (item.server.clone(), item.key()));
    items
}

fn restore(lock: &mut LockFile, items: &[PinnedItem]) -> Result<()> {
    if items.iter().any(|item| lock.pin(&item.server, &item.key()) != item.pin.as_ref()) {
        return Err(refusal("a pin has just changed", "look at it again"));
    }
    for item in items {
        lock.set(&item.server, item.key(), item.earlier.clone());
        lock.forget_previous(&item.server, &item.key());
    }
    Ok(())
}

fn audited(kind: ItemKind, pin: Option<&Pin>) -> AuditedItem {
    AuditedItem {
        status: if pin.is_some() { PinStatus::Pinned } else { PinStatus::Missing },
        digest: pin.map(|pin| pin.digest(kind).to_owned()),
        rules: pin.map(|pin| pin.accepted.clone()).unwrap_or_default(),
    }
}

fn refusal(cause: &str, help: &str) -> Error {
    Error::new(Outcome::Denied, format!("nothing was revoked: {cause}")).with_detail("help", help)
}
