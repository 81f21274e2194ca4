//! All that a server has said, to anyone: its lists may differ by user, by session and by instance.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::join_all;
use trunkline::client::Connection;
use trunkline::endpoint::{Caller, Principal};

use super::{Inventory, Upstream};
use crate::trust::{Claim, Key, Kind};

impl Upstream {
    /// Each form of each item that somebody would be listed now, the gateway's own last.
    pub(crate) fn every_claim(&self) -> Vec<Arc<Claim>> {
        let own = self.claims();
        let mut known: HashSet<_> = own.iter().map(Arc::as_ptr).collect();
        let copies = Kind::LISTS.map(|list| self.every_copy(list)).concat();
        let entries = copies.iter().flat_map(|inventory| &inventory.entries);
        let claims = entries.filter_map(|entry| entry.claim.clone());
        let others: Vec<_> = claims.filter(|claim| known.insert(Arc::as_ptr(claim))).collect();
        [others, own].concat()
    }

    /// Tells whether an item is one that the server didn't begin with, in any form.
    pub(crate) fn lateness(&self) -> impl Fn(&Claim) -> bool + use<> {
        let first = self.first_lists.lock().clone();
        let entries = first.iter().flatten().flat_map(|inventory| &inventory.entries);
        let keys: HashSet<_> =
            entries.filter_map(|it| Some(it.claim.as_ref()?.key.clone())).collect();
        move |claim| {
            claim.key.0.list().is_some_and(|list| first[list as usize].is_some())
                && !keys.contains(&claim.key)
        }
    }

    /// The item in the list that tells which version the server is: a process's first, or the latest
    /// from an address. `None` if there has been no such list.
    pub(crate) fn shared_claim(&self, key: &Key) -> Option<Option<Arc<Claim>>> {
        let Some(list) = key.0.list() else { return Some(self.instructions()) };
        let inventory = match self.is_at_an_address() {
            true => self.common_copy(list)?,
            false => self.first_lists.lock()[list as usize].clone()?,
        };
        let mut claims = inventory.entries.iter().filter_map(|entry| entry.claim.as_ref());
        Some(claims.find(|claim| claim.key == *key).cloned())
    }

    /// Asks each instance, since callers are listed only what the first one says.
    pub(crate) async fn claims_of_instances(&self) -> Vec<Arc<Claim>> {
        let connections: Vec<_> = self.health.borrow().connections().cloned().collect();
        if connections.len() < 2 {
            return Vec::new();
        }
        join_all(connections.iter().map(|it| self.claims_at(it))).await.concat()
    }

    async fn claims_at(&self, connection: &Connection) -> Vec<Arc<Claim>> {
        let mut claims = Vec::from_iter(self.instructions_in(connection.discovery()));
        let (local, caller) = (Principal::local(), Caller::new(Principal::local()));
        for list in Kind::LISTS {
            let Ok(listing) = connection.list(list, &caller).await else { continue };
            let known = self.inventory(list, &local);
            let inventory = Inventory::new(list, listing.items, known.as_deref(), self);
            claims.extend(inventory.entries.iter().filter_map(|entry| entry.claim.clone()));
        }
        claims
    }
}
