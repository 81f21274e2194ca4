//! Which instance of a server gets a request.

use std::collections::HashMap;

use trunkline::Era;
use trunkline::client::Connection;
use trunkline::endpoint::Principal;

use super::Instance;

/// How many principals are remembered beyond those who can have a session at once.
const SPARE_HOMES: usize = 1024;

/// Where a request belongs.
#[derive(Clone, Copy)]
pub(super) enum Aim<'a> {
    /// The first healthy instance, so that lists don't waver while instances differ.
    First,
    /// The instance with the principal's legacy session, else the least busy.
    Call(&'a Principal),
    /// The same, but it is no load there.
    Subscription(&'a Principal),
    /// The instance where the call is waiting for this retry, and no other.
    Parked(usize),
}

/// A connection, and the place in the configuration of the instance that it leads to.
pub(super) struct Way {
    pub(super) instance: usize,
    pub(super) connection: Connection,
}

pub(super) struct Balancer {
    /// One for each instance.
    pub(super) tallies: Vec<Tally>,
    /// Counts choices, to order them.
    clock: u64,
    /// Where each user's legacy sessions are: all at one instance, so that one can take over another.
    homes: HashMap<String, Home>,
    most_homes: usize,
}

#[derive(Clone, Default)]
pub(super) struct Tally {
    pub(super) calls: usize,
    /// In a row.
    pub(super) failures: u32,
    last_turn: u64,
}

struct Home {
    instance: usize,
    last_used: u64,
}

impl Aim<'_> {
    pub(super) fn is_a_call(self) -> bool {
        matches!(self, Self::Call(_) | Self::Parked(_))
    }
}

impl Balancer {
    pub(super) fn new(instances: usize, sessions_each: usize) -> Self {
        Self {
            tallies: vec![Tally::default(); instances],
            clock: 0,
            homes: HashMap::new(),
            most_homes: sessions_each.saturating_mul(instances).saturating_add(SPARE_HOMES),
        }
    }

    /// Chooses among the connected instances that weren't tried, and counts a call there. An
    /// ejected one gets only what is tied to it, or what no other can take.
    pub(super) fn choose(
        &mut self,
        instances: &[Instance],
        aim: Aim<'_>,
        tried: &[usize],
    ) -> Option<Way> {
        self.clock += 1;
        let open =
            |index: usize| instances.get(index)?.connection().filter(|_| !tried.contains(&index));
        let candidates = instances.iter().enumerate().filter(|(index, _)| open(*index).is_some());
        let instance = match aim {
            Aim::Parked(instance) => instance,
            Aim::First => candidates.min_by_key(|(_, it)| !it.is_healthy())?.0,
            Aim::Call(principal) | Aim::Subscription(principal) => {
                let has_sessions = |index| open(index).is_some_and(|it| it.era() == Era::Legacy);
                if let Some(home) = self.home_of(principal).filter(|home| has_sessions(*home)) {
                    home
                } else {
                    let rank = |(index, instance): &(usize, &Instance)| {
                        let tally = self.tallies.get(*index);
                        (!instance.is_healthy(), tally.map(|it| (it.calls, it.last_turn)))
                    };
                    let (best, _) = candidates.min_by_key(rank)?;
                    if has_sessions(best) && instances.len() > 1 {
                        self.settle(principal, best);
                    }
                    if has_sessions(best) || aim.is_a_call() {
                        self.tallies.get_mut(best)?.last_turn = self.clock;
                    }
                    best
                }
            }
        };
        let connection = open(instance)?.clone();
        self.tallies.get_mut(instance)?.calls += usize::from(aim.is_a_call());
        Some(Way { instance, connection })
    }

    pub(super) fn home_of(&mut self, principal: &Principal) -> Option<usize> {
        let home = self.homes.get_mut(principal.name())?;
        home.last_used = self.clock;
        Some(home.instance)
    }

    fn settle(&mut self, principal: &Principal, instance: usize) {
        self.homes.insert(principal.name().to_owned(), Home { instance, last_used: self.clock });
        if self.homes.len() > self.most_homes {
            let oldest = self.homes.values().map(|home| home.last_used).min();
            self.homes.retain(|_, home| Some(home.last_used) != oldest);
        }
    }
}
