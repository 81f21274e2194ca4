//! What all the views of one gateway keep between requests, each part within a limit in bytes.
//!
//! Losing an entry costs only making it again.

use tokio::sync::Mutex;
use trunkline::{Shares, work};

use super::listen::MAX_ALL_FILTERS;
use super::pages::{Definitions, MAX_DEFINITIONS, Page};
use super::selection::Selection;
use super::table::Table;

pub(super) const MAX_TABLES: usize = 64 << 20;
const MAX_SELECTIONS: usize = 8 << 20;
const MAX_PAGES: usize = 24 << 20;

pub(crate) struct Caches {
    pub(super) tables: Cache<Table>,
    pub(super) selections: Cache<Selection>,
    pub(super) definitions: Cache<Definitions>,
    pub(super) pages: Cache<Page>,
    /// The bytes in the filters of open subscriptions.
    pub(super) filters: Shares,
    /// Held while finding out whether a change concerns one subscriber.
    pub(super) subscriber_turn: Mutex<()>,
}

type Cache<T> = work::Cache<T, foldhash::quality::RandomState>;

impl Default for Caches {
    fn default() -> Self {
        Self {
            tables: Cache::new(MAX_TABLES),
            selections: Cache::new(MAX_SELECTIONS),
            definitions: Cache::new(MAX_DEFINITIONS),
            pages: Cache::new(MAX_PAGES),
            filters: Shares::new(MAX_ALL_FILTERS),
            subscriber_turn: Mutex::default(),
        }
    }
}
