//! Legacy sessions over HTTP.
//!
//! A session id is a sealed copy of what `initialize` said, after the service's prefix and a dot if
//! it has one. So any instance can restore the session. Forgetting one loses only its
//! subscriptions, its log level and its connections to legacy servers.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use antidote::RwLock;

use super::handshake::Handshake;
use super::session::{Session, SessionState};
use crate::endpoint::{Caller, ClientSession, Principal};
use crate::legacy::{self, BATCHING};
use crate::transport::exchange::ClientCalls;
use crate::wire::{Raw, Reply, Request};
use crate::{Frontend, Result, seal, work};

/// The bytes of idle sessions that are kept, which is about 7,000 ordinary ones.
const MAX_IDLE_SIZE: usize = 32 << 20;
/// The bytes of new sessions after which those over the limit are forgotten.
const SWEEP_SIZE: usize = 1 << 20;
/// What a session holds beside its id and the handshake in that.
const OVERHEAD: usize = 4 << 10;

#[derive(Debug)]
pub(crate) struct SessionTable {
    frontend: Arc<Frontend>,
    table: RwLock<Table>,
    clock: AtomicU64,
}

#[derive(Debug, Default)]
struct Table {
    entries: HashMap<String, StoredSession>,
    added_since_sweep: usize,
}

#[derive(Debug)]
struct StoredSession {
    state: Arc<SessionState>,
    owner: Principal,
    last_used: AtomicU64,
    size: usize,
}

impl SessionTable {
    pub(crate) fn new(frontend: Arc<Frontend>) -> Self {
        Self { frontend, table: RwLock::new(Default::default()), clock: AtomicU64::new(0) }
    }

    /// Answers `initialize`, and gives the new session's id.
    pub(crate) async fn open(
        &self,
        request: Request,
        principal: Principal,
        prefix: Option<&str>,
    ) -> Result<(Reply, String)> {
        let (era, size) = (self.frontend.era, request.size());
        let read = move || Handshake::read(request.params(), era);
        let handshake = work::offload_if_large(principal.name(), size, read).await?;
        let params = Raw::from(handshake.to_params());
        let sealed =
            self.frontend.sealer.seal(&binding(&principal, prefix), params.json().as_bytes())?;
        let id = prefix.map(|prefix| format!("{prefix}.{sealed}")).unwrap_or(sealed);
        let session = self.new_session(handshake, &principal)?;
        let reply = session.initialize(Caller::new(session.principal.clone())).await?;
        self.remember(&id, session, &principal);
        Ok((reply, id))
    }

    /// A session for one message, for a client that doesn't return its id.
    pub(crate) fn anonymous(
        &self,
        version: Option<&str>,
        principal: &Principal,
    ) -> Result<Session> {
        // The specification says to assume this revision where no header names one.
        let version = version.and_then(legacy::known).unwrap_or(BATCHING);
        let handshake = Handshake { version, capabilities: Default::default(), client: None };
        Session::new(&self.frontend, handshake, None, principal, ClientCalls::default())
    }

    /// The session with this id, unless the id is forged, deleted or another principal's.
    pub(crate) fn find(&self, id: &str, principal: &Principal) -> Option<Session> {
        if let Some(entry) = self.table.read().entries.get(id) {
            return entry.resume(principal, self.tick());
        }
        let params = String::from_utf8(self.unseal(id, principal)?).ok()?;
        let handshake =
            Handshake::read(&Raw::parse(&params).ok()?.object()?, self.frontend.era).ok()?;
        let session = self.new_session(handshake, principal).ok()?;
        self.remember(id, session, principal)
    }

    fn new_session(&self, handshake: Handshake, principal: &Principal) -> Result<Session> {
        let client = Some(ClientSession::new());
        Session::new(&self.frontend, handshake, client, principal, ClientCalls::default())
    }

    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Ordering::Relaxed)
    }

    fn remember(&self, id: &str, session: Session, principal: &Principal) -> Option<Session> {
        let now = self.tick();
        let entry = StoredSession {
            state: session.state,
            owner: principal.clone(),
            last_used: now.into(),
            size: OVERHEAD + 2 * id.len(),
        };
        let mut table = self.table.write();
        table.make_room(entry.size, &self.frontend);
        table.entries.entry(id.to_owned()).or_insert(entry).resume(principal, now)
    }

    pub(crate) fn unseal(&self, id: &str, principal: &Principal) -> Option<Vec<u8>> {
        let (prefix, sealed) = id.split_once('.').map_or((None, id), |it| (Some(it.0), it.1));
        self.frontend.sealer.open(&binding(principal, prefix), sealed)
    }
}

impl Table {
    fn make_room(&mut self, size: usize, frontend: &Frontend) {
        self.added_since_sweep += size;
        if self.added_since_sweep < SWEEP_SIZE {
            return;
        }
        self.added_since_sweep = 0;
        let forgotten = self.over_the_limit();
        // Clients that left without DELETE mustn't keep others from subscribing.
        let (is_scarce, idle) = (frontend.legacy_memory.is_scarce(), frontend.limits.session_idle);
        self.entries.retain(|_, entry| {
            let has_left = || {
                entry
                    .state
                    .client
                    .as_ref()
                    .is_some_and(|it| !it.is_deleted() && it.ended_at(idle).is_some())
            };
            entry
                .idle_since()
                .is_none_or(|since| !(forgotten.contains(&since) || (is_scarce && has_left())))
        });
    }

    /// The last uses of the sessions to forget: the longest idle, of the principals with the most.
    fn over_the_limit(&self) -> HashSet<u64> {
        let idle = self.entries.values().filter_map(|it| Some((Reverse(it.idle_since()?), it)));
        let mut idle = Vec::from_iter(idle);
        let mut total: usize = idle.iter().map(|(_, it)| it.size).sum();
        if total <= MAX_IDLE_SIZE {
            return HashSet::new();
        }
        idle.sort_unstable_by_key(|(since, _)| *since);
        let mut by_owner = HashMap::<&str, usize>::new();
        let mut ranked = BinaryHeap::from_iter(idle.into_iter().map(|(since, entry)| {
            let with_newer = by_owner.entry(entry.owner.name()).or_default();
            *with_newer += entry.size;
            (*with_newer, since, entry.size)
        }));
        let mut forgotten = HashSet::new();
        while total > MAX_IDLE_SIZE
            && let Some((_, Reverse(since), size)) = ranked.pop()
        {
            forgotten.insert(since);
            total -= size;
        }
        forgotten
    }
}

impl StoredSession {
    fn resume(&self, principal: &Principal, now: u64) -> Option<Session> {
        let is_deleted = self.state.client.as_ref().is_some_and(ClientSession::is_deleted);
        (self.owner.name() == principal.name() && !is_deleted).then(|| {
            self.last_used.store(now, Ordering::Relaxed);
            Session::resume(self.state.clone(), principal)
        })
    }

    /// `None` while a running call or an open stream holds the state.
    fn idle_since(&self) -> Option<u64> {
        (Arc::strong_count(&self.state) == 1).then(|| self.last_used.load(Ordering::Relaxed))
    }
}

fn binding(principal: &Principal, prefix: Option<&str>) -> [u8; 32] {
    let parts = ["legacy session", principal.name()].into_iter().chain(prefix);
    seal::digest(&parts.map(str::as_bytes).collect::<Vec<_>>())
}
