//! What all the views of one gateway keep between requests, each part within a limit in bytes.
//!
//! Losing an entry costs only making it again.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{Semaphore, watch};
use trunkline::{Shares, work};

use super::listen::MAX_ALL_FILTERS;
use super::pages::{Definitions, MAX_DEFINITIONS, Page};
use super::selection::Selection;
use super::table::Table;

const SUBSCRIBERS_AT_ONCE: usize = 32;
pub(super) const MAX_TABLES: usize = 64 << 20;
const MAX_SELECTIONS: usize = 8 << 20;
const MAX_PAGES: usize = 24 << 20;
/// So that one sweep serves all the views that a reload drops, and all the tables of a busy moment.
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Caches {
    pub(super) tables: Cache<Table>,
    pub(super) selections: Cache<Selection>,
    pub(super) definitions: Cache<Definitions>,
    pub(super) pages: Cache<Page>,
    /// The bytes in the filters of open subscriptions.
    pub(super) filters: Shares,
    /// Held while finding out whether a change concerns one subscriber.
    pub(super) subscriber_turns: Semaphore,
    /// The latest generation of the pins that a table was built for. Sending it asks for a sweep.
    sweeps: watch::Sender<u64>,
}

type Cache<T> = work::Cache<T, foldhash::quality::RandomState>;

impl Caches {
    /// Also starts the task that sweeps them, which ends when they are dropped.
    pub(crate) fn start() -> Arc<Self> {
        let (sweeps, requests) = watch::channel(0);
        let caches = Arc::new(Self {
            tables: Cache::new(MAX_TABLES),
            selections: Cache::new(MAX_SELECTIONS),
            definitions: Cache::new(MAX_DEFINITIONS),
            pages: Cache::new(MAX_PAGES),
            filters: Shares::new(MAX_ALL_FILTERS),
            subscriber_turns: Semaphore::new(SUBSCRIBERS_AT_ONCE),
            sweeps,
        });
        tokio::spawn(sweep(Arc::downgrade(&caches), requests));
        caches
    }

    /// Has the outdated tables removed soon, since they keep old lists and removed servers alive.
    /// The pins have reached at least this `generation`.
    pub(super) fn request_sweep(&self, generation: u64) {
        self.sweeps.send_modify(|latest| *latest = generation.max(*latest));
    }
}

async fn sweep(caches: Weak<Caches>, mut requests: watch::Receiver<u64>) {
    while requests.changed().await.is_ok()
        && let Some(caches) = caches.upgrade()
    {
        let generation = *requests.borrow_and_update();
        work::compute("outdated tables", 0, caches, move |caches| {
            caches.tables.remove_where(|table| table.is_outdated(generation));
        })
        .await;
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}
