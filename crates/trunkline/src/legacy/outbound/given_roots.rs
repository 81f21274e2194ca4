//! Tracks the roots that a process has ever been given, and so which clients it may serve.
//!
//! A server may ignore new roots and keep the old ones, as the filesystem server does when the new
//! list is empty or names nothing that exists. So only a restart reliably takes roots away.

use std::collections::VecDeque;

use crate::endpoint::ClientId;
use crate::legacy::NO_ROOTS;
use crate::wire::Raw;

/// A client that has been pushed out of this many causes a restart when it changes its roots.
const MAX_OWNERS: usize = 32;

#[derive(Default)]
pub(super) struct GivenRoots {
    first: Option<Raw>,
    has_had_several: bool,
    /// The clients that each supplied all of the lists.
    owners: VecDeque<Option<ClientId>>,
}

impl GivenRoots {
    /// Whether the process can hold no roots but these.
    pub(super) fn are_only(&self, roots: &Raw) -> bool {
        !self.has_had_several && self.first.as_ref().is_none_or(|given| given == roots)
    }

    /// Clients without an id count as one client whose roots change, unless they have no roots.
    pub(super) fn may_serve(&self, client: Option<ClientId>, roots: &Raw) -> bool {
        self.are_only(roots)
            || (self.owners.contains(&client) && (client.is_some() || *roots != NO_ROOTS))
    }

    /// Records that the process has received this client's roots.
    pub(super) fn add(&mut self, client: Option<ClientId>, roots: &Raw) {
        if *roots == NO_ROOTS {
            return;
        }
        let is_owner = self.may_serve(client, roots);
        if self.are_only(roots) {
            self.first = Some(roots.clone());
        } else {
            self.has_had_several = true;
            self.owners.clear();
        }
        if is_owner && !self.owners.contains(&client) {
            self.owners.truncate(MAX_OWNERS - 1);
            self.owners.push_front(client);
        }
    }
}
