//! Telling the operator that a legacy server has more users than sessions.

use std::time::Duration;

use tokio::time::Instant;

use super::Terms;

/// Hits further apart than this are only idle sessions making way.
const SAME_SPELL: Duration = Duration::from_secs(600);
const FEWEST_HITS: usize = 3;
const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Crowding {
    /// In this spell, since the last warning.
    hits: usize,
    last_hit: Option<Instant>,
    last_warning: Option<Instant>,
}

impl Crowding {
    /// Counts a session that was closed or refused at the cap, and warns if that keeps happening.
    pub(super) fn note(&mut self, terms: &Terms) {
        let now = Instant::now();
        let goes_on = self.last_hit.replace(now).is_some_and(|last| now - last < SAME_SPELL);
        self.hits = if goes_on { self.hits + 1 } else { 1 };
        let has_just_warned = self.last_warning.is_some_and(|last| now - last < BETWEEN_WARNINGS);
        if self.hits < FEWEST_HITS || has_just_warned {
            return;
        }
        let (label, limit, hits) = (&terms.label, terms.limits.legacy_sessions, self.hits);
        tracing::warn!(
            "{label} keeps reaching its {limit} sessions, the limit (legacy_sessions): {hits} callers \
             lost theirs or were refused one. Raise the limit, set `sessions = \"user\"`, or set \
             `shared = true` if the server keeps nothing for each user and asks nothing"
        );
        (self.hits, self.last_warning) = (0, Some(now));
    }
}
