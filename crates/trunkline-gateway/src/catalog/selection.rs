//! Which rows of a table a caller is listed.

use std::hash::{BuildHasher, Hasher, RandomState};
use std::sync::{Arc, LazyLock, OnceLock};

use trunkline::model::List;
use trunkline::work;

use super::apps::AppServers;
use super::cache::Caches;
use super::table::{Row, Table};
use super::{Catalog, Viewer};
use crate::store::in_task;

/// Its keys are secret, so no server can find two definitions with one digest.
static DIGESTS: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// A table as one caller sees it.
#[derive(Clone)]
pub(super) struct Listing {
    pub(super) table: Arc<Table>,
    pub(super) selection: Arc<Selection>,
    pub(super) viewer: Viewer,
}

pub(super) struct Selection {
    table: u64,
    /// A policy's digest, and a caller's name and groups. With no policy, all see the same.
    rights: Option<(String, String, Option<Vec<String>>)>,
    /// A bit for each row.
    pub(super) listed: Arc<[u8]>,
    pub(super) apps: AppServers,
    /// What would be listed if it were approved: for each server, one of its rows and the count.
    withheld: Vec<(usize, usize)>,
    digest: OnceLock<u64>,
}

impl Catalog {
    /// What the viewer is listed of the [current table](Catalog::current_table).
    pub(super) async fn current_listing(&self, list: List, viewer: &Viewer) -> Listing {
        self.listing(self.current_table(list, &viewer.principal).await, viewer).await
    }

    pub(super) async fn listing(&self, table: Arc<Table>, viewer: &Viewer) -> Listing {
        let input = (table, viewer.clone(), self.caches.clone());
        let select = |(table, viewer, caches): &(Arc<_>, _, Arc<_>)| select(table, viewer, caches);
        let (selection, (table, viewer, _)) =
            work::compute(viewer.principal.name(), 0, input, select).await;
        Listing { table, selection, viewer }
    }

    /// The digest of what a subscriber is listed after a change.
    ///
    /// Subscribers take turns, or thousands would wait for one fetch, and then all run before a call.
    pub(crate) async fn fresh_digest(self: &Arc<Self>, list: List, viewer: &Viewer) -> u64 {
        let (catalog, viewer) = (self.clone(), viewer.clone());
        in_task(async move {
            let _turn = catalog.caches.subscriber_turns.acquire().await;
            catalog.refresh_for(list, &viewer).await;
            catalog.digest(list, &viewer, "subscribers").await
        })
        .await
    }

    /// A hash of what the viewer is listed, in the servers' own words. `owner` is for [`work`].
    pub(crate) async fn digest(&self, list: List, viewer: &Viewer, owner: &str) -> u64 {
        let table = self.current_table(list, &viewer.principal).await;
        let input = (table, viewer.clone(), self.caches.clone());
        let digest = work::compute(owner, 0, input, |(table, viewer, caches)| {
            let selection = select(table, viewer, caches);
            let listing = Listing { table: table.clone(), selection, viewer: viewer.clone() };
            remembered(&listing.selection.digest, || {
                let mut hasher = DIGESTS.build_hasher();
                listing.rows().for_each(|(_, row)| hasher.write_u64(digest_of(row)));
                hasher.finish()
            })
        });
        digest.await.0
    }
}

impl Listing {
    /// Through a client that takes it all. Each row comes with its index in the table.
    pub(super) fn rows(&self) -> impl Iterator<Item = (usize, &Row)> {
        let is_listed =
            |at: usize| self.selection.listed.get(at / 8).is_some_and(|it| it >> (at % 8) & 1 == 1);
        let rows = self.table.rows.iter().enumerate().take_while(|_| work::spend(1).is_ok());
        rows.filter(move |(at, _)| is_listed(*at))
    }

    /// How many items the viewer would be listed if they were approved.
    pub(super) fn withheld(&self) -> usize {
        let counts =
            |(at, _): &&(usize, _)| !self.table.rows[*at].server.pins.is_too_early_to_report();
        self.selection.withheld.iter().filter(counts).map(|(_, count)| count).sum()
    }

    /// Runs a job that goes through the rows, on another thread if it takes long.
    pub(super) async fn compute<T: Send + 'static>(
        &self,
        job: impl Fn(&Self) -> T + Send + 'static,
    ) -> T {
        work::compute(self.viewer.principal.name(), 0, self.clone(), job).await.0
    }
}

fn select(table: &Table, viewer: &Viewer, caches: &Caches) -> Arc<Selection> {
    let principal = &viewer.principal;
    let rights = viewer.policy().map(|it| (it.digest(), principal.name(), principal.all_groups()));
    let has_key = |it: &Selection| {
        let theirs = it.rights.as_ref().map(|it| (&*it.0, &*it.1, it.2.as_deref()));
        it.table == table.id && theirs == rights
    };
    if let Some(selection) = caches.selections.get((table.id, rights), has_key) {
        return selection;
    }
    let mut listed = vec![0_u8; table.rows.len().div_ceil(8)];
    let (mut apps, mut withheld, mut first) = (AppServers::default(), Vec::new(), 0);
    for rows in table.rows.chunk_by(|a, b| Arc::ptr_eq(&a.server, &b.server)) {
        if work::spend(50 + rows.len()).is_err() {
            break;
        }
        let (sees, mut count) = (viewer.filter(table.origin.list, &rows[0].server), 0);
        let numbered = (first..).zip(rows).take_while(|_| work::spend(1).is_ok());
        for (at, row) in numbered.filter(|(_, row)| sees(&row.entry.name)) {
            if row.is_withheld {
                count += 1;
            } else {
                listed[at / 8] |= 1 << (at % 8);
                apps.add(row);
            }
        }
        withheld.extend((count > 0).then_some((first, count)));
        first += rows.len();
    }
    let groups: usize = principal.groups().iter().map(|group| 48 + group.len()).sum();
    let bytes = 64 + principal.name().len() + groups + listed.len();
    let selection = Selection {
        table: table.id,
        rights: rights.map(|it| (it.0.into(), it.1.into(), it.2.map(Vec::from))),
        listed: listed.into(),
        digest: OnceLock::new(),
        withheld,
        apps,
    };
    let bytes = bytes + size_of_val(&*selection.withheld) + selection.apps.bytes();
    caches.selections.insert((table.id, rights), selection, bytes)
}

fn digest_of(row: &Row) -> u64 {
    let definition = row.entry.raw.json();
    remembered(&row.digest, || {
        work::spend(5 + definition.len() / 32).map_or(0, |()| DIGESTS.hash_one(definition))
    })
}

/// Unlike `get_or_init`, it waits for no other thread, and keeps nothing that was interrupted.
pub(super) fn remembered<T: Clone>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> T {
    cell.get().cloned().unwrap_or_else(|| {
        let value = make();
        if work::spend(0).is_ok() {
            let _another_thread_was_first = cell.set(value.clone());
        }
        value
    })
}
