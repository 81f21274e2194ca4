//! Heartbeats through the store, which tell which other instances are alive and where they are.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::watch;
use trunkline::Result;

use super::Fleet;
use super::peer::Peer;
use crate::store::Member;

pub(super) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
/// An instance is gone if it writes no heartbeat during this many of ours. While the store is down
/// our own fail too, so no instance is taken for gone.
const MAX_MISSED_HEARTBEATS: u32 = 5;
/// Bounded, since a caller can write any name before a `requestState`.
const MAX_ABSENT_NAMES: usize = 1024;

#[derive(Default)]
pub(super) struct KnownMembers {
    beats: i64,
    others: HashMap<String, OtherMember>,
    /// Names that the store didn't have, since the last heartbeat.
    absent: HashSet<String>,
}

struct OtherMember {
    member: Member,
    peer: Option<Peer>,
    missed: u32,
    has_been_seen_alive: bool,
    /// Dropped when the instance is gone.
    _alive: watch::Sender<()>,
}

impl Fleet {
    pub(crate) async fn run_heartbeat(&self) -> Infallible {
        let mut is_failing = false;
        loop {
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
            let beat = self.heartbeat().await;
            match (&beat, is_failing) {
                (Err(error), false) => tracing::warn!("{error:#}"),
                (Ok(()), true) => tracing::info!("the store answers again"),
                _ => {}
            }
            is_failing = beat.is_err();
        }
    }

    /// If this fails, the others notice the missing heartbeats.
    pub(crate) async fn leave(&self) {
        let _best_effort =
            tokio::time::timeout(HEARTBEAT_INTERVAL, self.store.remove_member(&self.own.name))
                .await;
    }

    /// `None` if the instance is gone.
    pub(super) async fn peer(&self, name: &str) -> Result<Option<Peer>> {
        if let Some(peer) = self.known.lock().peer(name) {
            return Ok(peer);
        }
        let member = self.store.members().await?.into_iter().find(|it| it.name == name);
        let mut known = self.known.lock();
        match member {
            Some(member) => _ = self.track(member, &mut known),
            None if known.absent.len() < MAX_ABSENT_NAMES && name.len() == self.own.name.len() => {
                known.absent.insert(name.into());
            }
            None => {}
        }
        Ok(known.peer(name).flatten())
    }

    pub(super) async fn heartbeat(&self) -> Result<()> {
        let (beat, before, silent) = {
            let mut known = self.known.lock();
            known.beats += 1;
            let silent =
                known.others.values().filter(|other| other.missed >= MAX_MISSED_HEARTBEATS);
            let silent: Vec<_> = silent.map(|other| other.member.clone()).collect();
            (known.beats, known.others.keys().cloned().collect::<HashSet<_>>(), silent)
        };
        self.store.heartbeat(&Member { beat, ..self.own.clone() }, &silent).await?;
        let members = self.store.members().await?;

        let mut known = self.known.lock();
        known.absent.clear();
        // A member that a request looked up meanwhile may be newer than this list.
        known.others.retain(|name, _| {
            !before.contains(name) || members.iter().any(|member| member.name == *name)
        });
        for member in members.into_iter().filter(|member| member.name != self.own.name) {
            let beat = member.beat;
            let other = self.track(member, &mut known);
            if beat == other.member.beat {
                other.missed += 1;
                continue;
            }
            (other.member.beat, other.missed) = (beat, 0);
            other.peer.iter().for_each(Peer::probe_if_requested);
            // Until it writes a heartbeat, a member at our address may be us, before a crash.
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

    fn track<'a>(&self, member: Member, known: &'a mut KnownMembers) -> &'a mut OtherMember {
        known.others.entry(member.name.clone()).or_insert_with(|| {
            if member.url != self.own.url {
                self.compare_secrets(&member);
            }
            let (_alive, alive) = watch::channel(());
            let peer =
                Peer::new(&member.url, alive).inspect_err(|it| tracing::warn!("{it:#}")).ok();
            OtherMember { member, peer, missed: 0, has_been_seen_alive: false, _alive }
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

impl KnownMembers {
    /// The outer `None` means that the store must be asked.
    fn peer(&self, name: &str) -> Option<Option<Peer>> {
        let known = self.others.get(name).map(|other| other.peer.clone());
        known.or_else(|| self.absent.contains(name).then_some(None))
    }
}
