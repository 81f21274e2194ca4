//! The versions that approvals replaced. They stay approved, since an instance may still run one.

use std::collections::HashSet;
use std::ops::Range;

use trunkline::wire::{Object, Raw};

use super::lock_file::{ItemKey, LockFile, Pin, members};
use super::{ItemKind, canonical};

/// For one item. There are several where users or instances are shown different forms.
const MAX_VERSIONS: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PreviousVersion {
    pub(crate) key: ItemKey,
    /// Its [digest](Pin::digest). Its text is in the [history](super::History).
    pub(crate) digest: String,
    pub(crate) accepted: Vec<String>,
}

impl LockFile {
    /// Pins or drops an item, and returns the pin that was there. That stays approved, and of the
    /// versions before it, those that are still `in_use`.
    pub(crate) fn approve(
        &mut self,
        server: &str,
        key: ItemKey,
        pin: Option<Pin>,
        in_use: &HashSet<String>,
    ) -> Option<Pin> {
        let digest = |pin: &Pin| pin.digest(key.0).to_owned();
        let earlier = self.set(server, key.clone(), pin.clone());
        if earlier == pin {
            return earlier;
        }
        let all = self.previous.entry(server.to_owned()).or_default();
        let range = range_of(all, &key);
        let mut own = all[range.clone()].to_vec();
        own.retain(|it| in_use.contains(&it.digest));
        own.truncate(MAX_VERSIONS - 1);
        own.extend(earlier.iter().map(|pin| PreviousVersion {
            key: key.clone(),
            digest: digest(pin),
            accepted: pin.accepted.clone(),
        }));
        let current = pin.as_ref().map(digest);
        own.retain(|it| Some(&it.digest) != current.as_ref());
        own.sort();
        all.splice(range, own);
        self.previous.retain(|_, all| !all.is_empty());
        earlier
    }

    pub(crate) fn previous_of(&self, server: &str, key: &ItemKey) -> &[PreviousVersion] {
        self.previous.get(server).map_or(&[], |all| &all[range_of(all, key)])
    }

    pub(crate) fn forget_previous(&mut self, server: &str, key: &ItemKey) {
        self.previous
            .get_mut(server)
            .into_iter()
            .for_each(|all| drop(all.drain(range_of(all, key))));
        self.previous.retain(|_, all| !all.is_empty());
    }

    /// An id for the upgrade from that version to the item's pin.
    pub(crate) fn upgrade(
        &self,
        server: &str,
        PreviousVersion { key, digest, .. }: &PreviousVersion,
    ) -> String {
        let pin = self.pin(server, key).map(|pin| &*pin.text);
        let parts = serde_json::json!([server, key.0.to_string(), key.1, digest, pin]);
        canonical::digest(parts.to_string().as_bytes())
    }
}

fn range_of(all: &[PreviousVersion], key: &ItemKey) -> Range<usize> {
    all.partition_point(|it| it.key < *key)..all.partition_point(|it| it.key <= *key)
}

pub(crate) fn text(all: &[PreviousVersion]) -> String {
    let write = |PreviousVersion { key: (kind, name), digest, accepted }: &PreviousVersion| {
        let mut version = Object::new().with("kind", kind.to_string()).with("name", &**name);
        if !accepted.is_empty() {
            version.insert("accepted", Raw::from_iter(accepted.iter().map(String::as_str)));
        }
        version.with("sha256", &**digest)
    };
    canonical::text(&all.iter().map(write).collect())
}

pub(crate) fn read(list: &Raw, what: &str) -> Result<Vec<PreviousVersion>, String> {
    let read = |version: &Raw| {
        let version = members(version, what, Some(&["accepted", "kind", "name", "sha256"]))?;
        let complete = || {
            let key =
                (ItemKind::named(&version.text("kind")?)?, version.text("name")?.into_owned());
            let accepted = version.get("accepted").map(Raw::decode).transpose().ok()?;
            let digest = version.text("sha256")?.into_owned();
            Some(PreviousVersion { key, digest, accepted: accepted.unwrap_or_default() })
        };
        complete().ok_or_else(|| format!("each of {what} needs a kind, a name and a sha256"))
    };
    let items = list.items().ok_or_else(|| format!("{what} is not a list"))?;
    let mut all = items.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    all.sort();
    Ok(all)
}
