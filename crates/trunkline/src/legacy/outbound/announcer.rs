//! Who hears of a change that a legacy server announces in one session.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use tokio::sync::broadcast;

use crate::endpoint::{Changes, Principal};
use crate::model::Change;

pub(super) const LIST_CHANGES: [Change; 3] = [Change::Tools, Change::Prompts, Change::Resources];
const BACKLOG: usize = 256;

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// The listeners to the lists of one server.
#[derive(Clone)]
pub(crate) struct Audience {
    pub(super) everyone: Changes,
    /// Each change comes with its session's id.
    pub(crate) sessions: broadcast::Sender<(u64, Change)>,
}

pub(crate) struct Announcer {
    pub(super) id: u64,
    pub(super) resources: Changes,
    audience: Audience,
    is_used: AtomicBool,
    is_for_everyone: AtomicBool,
    /// In the order of [`LIST_CHANGES`].
    counts: [AtomicU64; 3],
}

impl Audience {
    pub(super) fn new() -> Self {
        Self { everyone: Changes::default(), sessions: broadcast::Sender::new(BACKLOG) }
    }
}

impl Announcer {
    pub(super) fn new(audience: Audience) -> Self {
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            resources: Changes::default(),
            audience,
            is_used: false.into(),
            is_for_everyone: true.into(),
            counts: Default::default(),
        }
    }

    /// From now on a change may be this holder's doing. The connection's own subscription is made
    /// as the local principal, so it goes on hearing that one's.
    pub(super) fn used_by(&self, holder: &Principal) {
        self.is_used.store(true, Ordering::SeqCst);
        let is_own = holder.is_local() && holder.session().is_none();
        self.is_for_everyone.store(is_own, Ordering::SeqCst);
    }

    pub(crate) fn is_used(&self) -> bool {
        self.is_used.load(Ordering::SeqCst)
    }

    pub(crate) fn count(&self, change: &Change) -> u64 {
        self.counter(change).map_or(0, |count| count.load(Ordering::SeqCst))
    }

    pub(super) fn announce(&self, change: Change) {
        let Some(count) = self.counter(&change) else { return self.resources.announce(change) };
        count.fetch_add(self.is_used().into(), Ordering::SeqCst);
        if self.is_for_everyone.load(Ordering::SeqCst) {
            self.audience.everyone.announce(change);
        } else {
            let _nobody_listens = self.audience.sessions.send((self.id, change));
        }
    }

    /// Counts a change of every list, though the server has announced none.
    pub(super) fn doubt_lists(&self) {
        for count in &self.counts {
            count.fetch_add(1, Ordering::SeqCst);
        }
    }

    fn counter(&self, change: &Change) -> Option<&AtomicU64> {
        self.counts.get(LIST_CHANGES.iter().position(|it| it == change)?)
    }
}
