//! Which other instances are alive, and the way to each.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use trunkline::Result;

use super::way::Way;
use crate::store::{Member, Store};
use crate::{State, audit};

pub(super) const BETWEEN_BEATS: Duration = Duration::from_secs(2);
/// An instance is gone after missing this many of our own beats. While the store is down nobody
/// beats, so nobody is taken for gone.
const MOST_MISSED: u32 = 5;
/// A caller can write any name before a `requestState`.
const MOST_ABSENT: usize = 1024;

pub(crate) struct Roster {
    own: Member,
    pub(super) store: Store,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    beats: i64,
    others: HashMap<String, Other>,
    /// Names that the store didn't have, since the last beat.
    absent: HashSet<String>,
}

struct Other {
    member: Member,
    way: Option<Way>,
    missed: u32,
    has_been_seen_alive: bool,
    /// Dropped when the instance is gone.
    _alive: watch::Sender<()>,
}

impl Roster {
    pub(super) async fn join(name: &str, url: String, state: &State) -> Result<Self> {
        let keys = state.secrets().iter().map(audit::key_name).collect();
        let own = Member { name: name.into(), url, keys, beat: 0 };
        let roster = Self { own, store: state.store().clone(), known: Mutex::default() };
        roster.beat().await?;
        Ok(roster)
    }

    pub(super) fn name(&self) -> &str {
        &self.own.name
    }

    pub(crate) fn url(&self) -> &str {
        &self.own.url
    }

    pub(crate) async fn keep_beating(&self) -> Infallible {
        let mut is_failing = false;
        loop {
            tokio::time::sleep(BETWEEN_BEATS).await;
            let beat = self.beat().await;
            match (&beat, is_failing) {
                (Err(error), false) => tracing::warn!("{error:#}"),
                (Ok(()), true) => tracing::info!("the store answers again"),
                _ => {}
            }
            is_failing = beat.is_err();
        }
    }

    /// If this fails, the others find out by the missing beats.
    pub(crate) async fn leave(&self) {
        let _they_will = tokio::time::timeout(BETWEEN_BEATS, self.store.leave(self.name())).await;
    }

    /// `None` if the instance is gone.
    pub(super) async fn way_to(&self, name: &str) -> Result<Option<Way>> {
        if let Some(way) = self.known.lock().way_to(name) {
            return Ok(way);
        }
        let member = self.store.members().await?.into_iter().find(|it| it.name == name);
        let mut known = self.known.lock();
        match member {
            Some(member) => _ = self.meet(member, &mut known),
            None if known.absent.len() < MOST_ABSENT && name.len() == self.name().len() => {
                known.absent.insert(name.into());
            }
            None => {}
        }
        Ok(known.way_to(name).flatten())
    }

    async fn beat(&self) -> Result<()> {
        let (beat, before, silent) = {
            let mut known = self.known.lock();
            known.beats += 1;
            let silent = known.others.values().filter(|other| other.missed >= MOST_MISSED);
            let silent: Vec<_> = silent.map(|other| other.member.clone()).collect();
            (known.beats, known.others.keys().cloned().collect::<HashSet<_>>(), silent)
        };
        self.store.beat(&Member { beat, ..self.own.clone() }, &silent).await?;
        let members = self.store.members().await?;

        let mut known = self.known.lock();
        known.absent.clear();
        // One that a request has met meanwhile may be newer than this list.
        known.others.retain(|name, _| {
            !before.contains(name) || members.iter().any(|member| member.name == *name)
        });
        for member in members.into_iter().filter(|member| member.name != self.own.name) {
            let beat = member.beat;
            let other = self.meet(member, &mut known);
            if beat == other.member.beat {
                other.missed += 1;
                continue;
            }
            (other.member.beat, other.missed) = (beat, 0);
            other.way.iter().for_each(Way::settle_doubt);
            // Until it beats, an entry with our address may be our own, from before a crash.
            if !std::mem::replace(&mut other.has_been_seen_alive, true)
                && other.member.url == self.own.url
            {
                tracing::warn!(
                    "another instance is at {} too, so neither can forward to the other: give each \
                     its own `advertise` under [fleet]",
                    self.own.url
                );
                self.compare_secrets(&other.member);
            }
        }
        Ok(())
    }

    fn meet<'a>(&self, member: Member, known: &'a mut Known) -> &'a mut Other {
        known.others.entry(member.name.clone()).or_insert_with(|| {
            if member.url != self.own.url {
                self.compare_secrets(&member);
            }
            let (_alive, alive) = watch::channel(());
            let way = Way::to(&member.url, alive).inspect_err(|it| tracing::warn!("{it:#}")).ok();
            Other { member, way, missed: 0, has_been_seen_alive: false, _alive }
        })
    }

    fn compare_secrets(&self, other: &Member) {
        let opens = |one: &Member, other: &Member| {
            other.keys.first().is_some_and(|current| one.keys.contains(current))
        };
        if !opens(&self.own, other) || !opens(other, &self.own) {
            tracing::warn!(
                "the instance at {:?} has a different secret, so sessions and retries will fail \
                 between it and this one: give every instance the same TRUNKLINE_SECRET",
                other.url
            );
        }
    }
}

impl Known {
    /// The outer `None` is a name that only the store can tell about.
    fn way_to(&self, name: &str) -> Option<Option<Way>> {
        let known = self.others.get(name).map(|other| other.way.clone());
        known.or_else(|| self.absent.contains(name).then_some(None))
    }
}
