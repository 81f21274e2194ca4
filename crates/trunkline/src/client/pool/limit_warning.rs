//! Warning the operator when a pool keeps reaching its size limit.

use std::time::Duration;

use tokio::time::Instant;

use crate::transport::link::Label;

/// Hits further apart than this are just idle connections being replaced, and restart the count.
const MAX_HIT_GAP: Duration = Duration::from_secs(600);
const MIN_HITS: usize = 3;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct LimitWarning {
    /// Since the last warning.
    hits: usize,
    last_hit: Option<Instant>,
    last_warning: Option<Instant>,
}

impl LimitWarning {
    /// Counts a connection that was evicted or refused at the limit.
    pub(super) fn record_hit(&mut self, label: &Label, limit: usize) {
        let now = Instant::now();
        let goes_on = self.last_hit.replace(now).is_some_and(|last| now - last < MAX_HIT_GAP);
        self.hits = if goes_on { self.hits + 1 } else { 1 };
        let has_just_warned = self.last_warning.is_some_and(|last| now - last < WARNING_INTERVAL);
        if self.hits < MIN_HITS || has_just_warned {
            return;
        }
        let hits = std::mem::take(&mut self.hits);
        tracing::warn!(
            "{label} keeps reaching its {limit} sessions, the limit (legacy_sessions): {hits} callers \
             lost theirs or were refused one. Raise the limit, set `sessions = \"user\"`, or set \
             `shared = true` if the server keeps nothing for each user and asks nothing"
        );
        self.last_warning = Some(now);
    }
}
