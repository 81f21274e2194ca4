//! The order in which connections are closed when a listener runs out of room.
//!
//! Those that never signed in go first. Then it is always the one that has waited longest, of the
//! principal who holds most. So what one principal leaves unfinished costs nobody else.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::http1::Monitor;
use super::load::{Limit, Load};
use crate::endpoint::Principal;

/// A client that has kept us waiting this long may be evicted ahead of need.
const STALE_AFTER: Duration = Duration::from_secs(1);
/// The most new connections that are spared, so that they have time to sign in.
const MAX_NEWCOMERS: usize = 512;

/// What one connection holds of a limit.
pub(crate) struct Holding {
    /// Who last signed in on it.
    pub(crate) owner: Option<Principal>,
    pub(crate) amount: usize,
    /// `None` unless it waits for its client, and so may be evicted.
    pub(crate) waiting_since: Option<Instant>,
}

pub(super) struct Candidate<'a> {
    pub(super) connection: &'a Monitor,
    /// Whether it may go ahead of need, which saves a search the next time.
    pub(super) is_expendable: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Stranger,
    /// With what its principal holds once their older connections are gone.
    SignedIn(Reverse<usize>),
    Newcomer,
}

/// The connections that may be evicted for `limit`, the first to go first. The newest never is
/// for memory, so that a request or a response of any size can get through.
pub(super) fn candidates<'a>(
    connections: &'a HashMap<u64, Arc<Monitor>>,
    limit: Limit,
    load: &Load,
) -> Vec<Candidate<'a>> {
    let holdings = connections.iter().filter_map(|(key, it)| Some((it.holding(limit)?, key, it)));
    let holdings: Vec<_> = holdings.collect();
    let (mut totals, mut waiting) = (HashMap::new(), Vec::new());
    for (holding, number, connection) in &holdings {
        if let Some(owner) = &holding.owner {
            let is_for_requests = limit == Limit::ReceiveMemory;
            let elsewhere = || if is_for_requests { load.request_bytes.held_by(owner) } else { 0 };
            *totals.entry(owner.name()).or_insert_with(elsewhere) += holding.amount;
        }
        waiting.extend(holding.waiting_since.map(|since| (since, **number, holding, *connection)));
    }
    waiting.sort_unstable_by_key(|(since, number, ..)| (*since, *number));
    let newcomers = if limit == Limit::Connections {
        (waiting.len() / 4).clamp(1, MAX_NEWCOMERS)
    } else {
        waiting.pop();
        0
    };

    let mut strangers = waiting.iter().filter(|(_, _, it, _)| it.owner.is_none()).count();
    let (now, mut ranked) = (Instant::now(), Vec::new());
    for (since, _, holding, connection) in waiting {
        let (name, is_stale) =
            (holding.owner.as_ref().map(Principal::name), now - since >= STALE_AFTER);
        let rank = match name.and_then(|name| totals.get_mut(name)) {
            Some(total) => {
                Rank::SignedIn(Reverse(std::mem::replace(total, *total - holding.amount)))
            }
            None => {
                strangers -= 1;
                if strangers < newcomers && !is_stale { Rank::Newcomer } else { Rank::Stranger }
            }
        };
        ranked.push((rank, name, is_stale || rank == Rank::Stranger, connection));
    }
    ranked.sort_by_key(|(rank, ..)| *rank);
    let first = ranked.first().map(|(_, name, ..)| *name);
    let candidates = ranked.into_iter().map(|(_, name, may_go_early, connection)| Candidate {
        connection,
        is_expendable: may_go_early && Some(name) == first,
    });
    candidates.collect()
}
