//! Legacy sessions over HTTP.
//!
//! A session id is a sealed copy of what `initialize` said, after the service's prefix and a dot if
//! it has one. So any instance can restore the session. Forgetting one loses only its
//! subscriptions, its log level and its connections to legacy servers.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use antidote::RwLock;

use super::handshake::Handshake;
use super::session::{Session, SessionState};
use crate::endpoint::{Caller, ClientSession, Principal};
use crate::legacy::{self, BATCHING};
use crate::transport::exchange::ClientCalls;
use crate::wire::{Raw, Reply, Request};
use crate::{Frontend, Result, seal};

/// The idle sessions that are kept. At twice as many, the longest idle are forgotten.
const MAX_IDLE: usize = 4096;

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
        let handshake = Handshake::read(request.params(), self.frontend.era)?;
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
        let entry =
            StoredSession { state: session.state, owner: principal.clone(), last_used: now.into() };
        let mut table = self.table.write();
        table.make_room();
        table.entries.entry(id.to_owned()).or_insert(entry).resume(principal, now)
    }

    pub(crate) fn unseal(&self, id: &str, principal: &Principal) -> Option<Vec<u8>> {
        let (prefix, sealed) = id.split_once('.').map_or((None, id), |it| (Some(it.0), it.1));
        self.frontend.sealer.open(&binding(principal, prefix), sealed)
    }
}

impl Table {
    fn make_room(&mut self) {
        self.added_since_sweep += 1;
        if self.added_since_sweep < MAX_IDLE {
            return;
        }
        self.added_since_sweep = 0;
        let mut idle: Vec<u64> =
            self.entries.values().filter_map(StoredSession::idle_since).collect();
        idle.sort_unstable();
        if let Some(&oldest_kept) = idle.iter().nth_back(MAX_IDLE) {
            self.entries.retain(|_, entry| entry.idle_since().is_none_or(|it| it >= oldest_kept));
        }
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
