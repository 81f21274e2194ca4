//! Load balancing: which instance of a server gets a request.

use std::collections::HashMap;

use trunkline::client::Connection;
use trunkline::endpoint::Principal;

use super::InstanceState;

/// Affinities kept beyond the number of sessions that can be open at once.
const SPARE_AFFINITIES: usize = 1024;

/// Which instance a request should go to.
#[derive(Clone, Copy)]
pub(crate) enum Placement<'a> {
    /// The first healthy instance, so that lists are stable while instances differ.
    First,
    /// The instance with the principal's session, else the least busy.
    Call(&'a Principal),
    /// The same, but it doesn't count as load.
    Subscription(&'a Principal),
    /// The instance where the call is waiting for this retry, and no other.
    Parked(usize),
}

/// The instance that was chosen, by its index in the configuration.
pub(crate) struct Chosen {
    pub(super) instance: usize,
    pub(crate) connection: Connection,
}

pub(super) struct Balancer {
    /// One for each instance.
    pub(super) loads: Vec<InstanceLoad>,
    /// Counts choices, to order them.
    clock: u64,
    /// The instance that has all of a user's sessions, so that one session can take over another.
    affinities: HashMap<String, Affinity>,
    max_affinities: usize,
}

#[derive(Clone, Default)]
pub(super) struct InstanceLoad {
    pub(super) calls: usize,
    /// Consecutive ones.
    pub(super) failures: u32,
    last_chosen: u64,
}

struct Affinity {
    instance: usize,
    last_used: u64,
}

impl Placement<'_> {
    pub(super) fn is_a_call(self) -> bool {
        matches!(self, Self::Call(_) | Self::Parked(_))
    }
}

impl Balancer {
    pub(super) fn new(instances: usize, sessions_each: usize) -> Self {
        let max_affinities =
            sessions_each.saturating_mul(instances).saturating_add(SPARE_AFFINITIES);
        let loads = vec![InstanceLoad::default(); instances];
        Self { loads, clock: 0, affinities: HashMap::new(), max_affinities }
    }

    /// Chooses among the connected instances that weren't tried, and counts a call there. An
    /// ejected one gets only its own sessions and parked calls, or what no other can take.
    pub(super) fn choose(
        &mut self,
        instances: &[InstanceState],
        placement: Placement<'_>,
        tried: &[usize],
    ) -> Option<Chosen> {
        self.clock += 1;
        let open =
            |index: usize| instances.get(index)?.connection().filter(|_| !tried.contains(&index));
        let candidates = instances.iter().enumerate().filter(|(index, _)| open(*index).is_some());
        let instance = match placement {
            Placement::Parked(instance) => instance,
            Placement::First => candidates.min_by_key(|(_, it)| !it.is_healthy())?.0,
            Placement::Call(principal) | Placement::Subscription(principal) => {
                let has_sessions = |index| open(index).is_some_and(Connection::keeps_state);
                if let Some(affinity) = self.affinity_of(principal).filter(|it| has_sessions(*it)) {
                    affinity
                } else {
                    let rank = |(index, instance): &(usize, &InstanceState)| {
                        let load = self.loads.get(*index);
                        (!instance.is_healthy(), load.map(|it| (it.calls, it.last_chosen)))
                    };
                    let (best, _) = candidates.min_by_key(rank)?;
                    if has_sessions(best) && instances.len() > 1 {
                        self.set_affinity(principal, best);
                    }
                    if has_sessions(best) || placement.is_a_call() {
                        self.loads.get_mut(best)?.last_chosen = self.clock;
                    }
                    best
                }
            }
        };
        let connection = open(instance)?.clone();
        self.loads.get_mut(instance)?.calls += usize::from(placement.is_a_call());
        Some(Chosen { instance, connection })
    }

    pub(super) fn affinity_of(&mut self, principal: &Principal) -> Option<usize> {
        let affinity = self.affinities.get_mut(principal.name())?;
        affinity.last_used = self.clock;
        Some(affinity.instance)
    }

    fn set_affinity(&mut self, principal: &Principal, instance: usize) {
        self.affinities
            .insert(principal.name().to_owned(), Affinity { instance, last_used: self.clock });
        if self.affinities.len() > self.max_affinities {
            let oldest = self.affinities.values().map(|affinity| affinity.last_used).min();
            self.affinities.retain(|_, affinity| Some(affinity.last_used) != oldest);
        }
    }
}
