//! The versions that approvals replaced. They stay approved, since an instance may still run one.

use std::collections::HashSet;

use trunkline::wire::{Object, Raw};

use super::lock::{Key, Lock, Pin, members};
use super::{Kind, canonical, normal};

/// Of one item. There are several where users or instances are shown different forms.
const MAX_VERSIONS: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Previous {
    pub(super) key: Key,
    /// Its [digest](normal::digest). Its text is in the lock's history.
    pub(super) digest: String,
    pub(super) accepted: Vec<String>,
}

impl Lock {
    /// Pins or drops an item, and returns the pin that was there. That stays approved, and of the
    /// versions before it, those that are still `in_use`.
    pub(super) fn approve(
        &mut self,
        server: &str,
        key: Key,
        pin: Option<Pin>,
        in_use: &HashSet<String>,
    ) -> Option<Pin> {
        let digest = |pin: &Pin| normal::digest(key.0, &pin.text);
        let earlier = self.set(server, key.clone(), pin.clone());
        if earlier == pin {
            return earlier;
        }
        let all = self.previous.entry(server.to_owned()).or_default();
        let mut own: Vec<_> = all.extract_if(.., |it| it.key == key).collect();
        own.retain(|it| in_use.contains(&it.digest));
        own.truncate(MAX_VERSIONS - 1);
        own.extend(earlier.iter().map(|pin| Previous {
            key: key.clone(),
            digest: digest(pin),
            accepted: pin.accepted.clone(),
        }));
        let current = pin.as_ref().map(digest);
        all.extend(own.into_iter().filter(|it| Some(&it.digest) != current.as_ref()));
        all.sort();
        self.previous.retain(|_, all| !all.is_empty());
        earlier
    }

    pub(super) fn forget_previous(&mut self, server: &str, key: &Key) {
        self.previous.get_mut(server).into_iter().for_each(|all| all.retain(|it| it.key != *key));
        self.previous.retain(|_, all| !all.is_empty());
    }

    /// Stands for the step from that version to the item's pin.
    pub(super) fn upgrade(&self, server: &str, Previous { key, digest, .. }: &Previous) -> String {
        let pin = self.pin(server, key).map(|pin| &*pin.text);
        let parts = serde_json::json!([server, key.0.to_string(), key.1, digest, pin]);
        canonical::digest(parts.to_string().as_bytes())
    }
}

pub(super) fn text(all: &[Previous]) -> String {
    let write = |Previous { key: (kind, name), digest, accepted }: &Previous| {
        let mut version = Object::new().with("kind", kind.to_string()).with("name", &**name);
        if !accepted.is_empty() {
            version.insert("accepted", Raw::from_iter(accepted.iter().map(String::as_str)));
        }
        version.with("sha256", &**digest)
    };
    canonical::text(&all.iter().map(write).collect())
}

pub(super) fn read(list: &Raw, place: &str) -> Result<Vec<Previous>, String> {
    let read = |version: &Raw| {
        let version = members(version, place, Some(&["accepted", "kind", "name", "sha256"]))?;
        let complete = || {
            let key = (Kind::named(&version.text("kind")?)?, version.text("name")?.into_owned());
            let accepted = version.get("accepted").map(Raw::decode).transpose().ok()?;
            let digest = version.text("sha256")?.into_owned();
            Some(Previous { key, digest, accepted: accepted.unwrap_or_default() })
        };
        complete().ok_or_else(|| format!("each of {place} needs a kind, a name and a sha256"))
    };
    list.items().ok_or_else(|| format!("{place} is not a list"))?.iter().map(read).collect()
}
