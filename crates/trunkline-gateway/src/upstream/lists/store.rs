//! Puts the result of a fetch in the cache.

use std::sync::Arc;

use trunkline::client::Listing;
use trunkline::endpoint::Principal;
use trunkline::model::{Freshness, List};
use trunkline::wire::excerpt;
use trunkline::{Outcome, Result};

use super::cache::Audience;
use super::inventory::size_of_item;
use super::{Inventory, Lists, PIN_CHECK_INTERVAL};
use crate::trust::ItemKind;

/// A list that takes more memory than this needs too long for others to wait for it.
pub(super) const SLOW_SIZE: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Stored {
    /// Whether the audience's items have changed.
    pub(super) has_changed: bool,
    pub(super) size: usize,
    /// The part of `size` that had to be scanned.
    pub(super) new_size: usize,
}

impl Lists {
    /// There is no listing when callers hold all of the server's sessions.
    pub(super) async fn store(
        &self,
        list: List,
        audience: &Audience,
        epoch: u64,
        listing: Result<Option<Listing>>,
    ) -> Stored {
        let before = self.cache(list).borrow().copy(audience).cloned().unwrap_or_default();
        let found = match listing {
            Ok(Some(listing)) => {
                Ok(Some(self.read(list, audience, listing, &before.inventory).await))
            }
            Ok(None) => Ok(None),
            Err(error) => Err(error),
        };
        let (mut stored, mut is_new) = (Stored::default(), false);
        match &found {
            Ok(Some((inventory, _))) => {
                is_new = match &before.inventory {
                    Some(own) => !Arc::ptr_eq(own, inventory),
                    None => !inventory.entries.is_empty(),
                };
                let has_changed = before.evicted.map_or(is_new, |hash| hash != inventory.hash);
                let new_size = if is_new { inventory.new_size } else { 0 };
                stored = Stored { has_changed, size: inventory.size, new_size };
                if matches!(audience, Audience::Everyone) && ItemKind::of(list).is_some() {
                    self.first_lists.lock()[list as usize].get_or_insert_with(|| inventory.clone());
                }
            }
            Err(error)
                if before.last_fetch.is_none_or(|it| it.failure.is_none())
                    && error.outcome() != Outcome::Transport =>
            {
                let (name, error) =
                    (self.instances.name(), self.instances.redact(error).to_string());
                tracing::warn!("server {name:?} failed {}: {}", list.method(), excerpt(&error));
            }
            _ => {}
        }
        self.cache(list).send_modify(|cache| cache.store(audience, epoch, found));
        if is_new {
            self.events.status.send_replace(());
        }
        stored
    }

    async fn read(
        &self,
        list: List,
        audience: &Audience,
        mut listing: Listing,
        own: &Option<Arc<Inventory>>,
    ) -> (Arc<Inventory>, Option<Freshness>) {
        // A long TTL must not postpone the next check of the pins, in any principal's copy.
        if self.reader.pins.is_some() && ItemKind::of(list).is_some() {
            listing.freshness.iter_mut().for_each(|it| it.ttl = it.ttl.min(PIN_CHECK_INTERVAL));
        }
        if own.is_some() && listing.items.iter().map(size_of_item).sum::<usize>() > SLOW_SIZE {
            self.cache(list).send_modify(|cache| cache.copy_mut(audience).is_slow = true);
        }
        let newest = self.cache(list).borrow().newest.clone();
        let known =
            Vec::from_iter(own.clone().into_iter().chain(newest).chain(self.common_copy(list)));
        let likeliest =
            known.first().cloned().or_else(|| self.startup_list(list, &Principal::local()));
        (self.reader.read(list, listing.items, likeliest, known).await, listing.freshness)
    }
}
