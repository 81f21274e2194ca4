//! Sessions over HTTP. An id is a sealed token that holds what `initialize` said, so whichever
//! instance gets it can go on, and forgetting a session costs only its subscriptions, its log level
//! and its claim to what it held at a legacy server.
//! It starts with the service's session prefix and a dot, if there is one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use antidote::RwLock;

use super::hello::Hello;
use super::session::{Session, State};
use crate::endpoint::{Caller, ClientSession, Principal};
use crate::legacy::{self, BATCHING};
use crate::transport::exchange::Running;
use crate::wire::{Raw, Reply, Request};
use crate::{Frontend, Result, seal};

/// Sessions remembered beyond those in use. At twice as many, the longest idle are forgotten.
const KEPT_IDLE: usize = 4096;

#[derive(Debug)]
pub(crate) struct Sessions {
    frontend: Arc<Frontend>,
    table: RwLock<Table>,
    clock: AtomicU64,
}

#[derive(Debug, Default)]
struct Table {
    entries: HashMap<String, Entry>,
    added_since_sweep: usize,
}

#[derive(Debug)]
struct Entry {
    state: Arc<State>,
    owner: Principal,
    last_used: AtomicU64,
}

impl Sessions {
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
        let hello = Hello::read(request.params(), self.frontend.era)?;
        let said = Raw::from(hello.to_params());
        let sealed =
            self.frontend.sealer.seal(&binding(&principal, prefix), said.json().as_bytes())?;
        let id = prefix.map(|prefix| format!("{prefix}.{sealed}")).unwrap_or(sealed);
        let session = self.new_session(hello, Some(ClientSession::new()), &principal)?;
        let reply = session.greet(Caller::new(session.principal.clone())).await?;
        self.remember(&id, session, &principal);
        Ok((reply, id))
    }

    /// For one message of a client that doesn't return its id, so that nothing is known of it.
    pub(crate) fn anonymous(
        &self,
        version: Option<&str>,
        principal: &Principal,
    ) -> Result<Session> {
        // The specification says to assume this revision where no header names one.
        let version = version.and_then(legacy::known).unwrap_or(BATCHING);
        let hello = Hello { version, capabilities: Default::default(), client: None };
        self.new_session(hello, None, principal)
    }

    /// The session with this id, unless the id is forged, deleted or another principal's.
    pub(crate) fn find(&self, id: &str, principal: &Principal) -> Option<Session> {
        if let Some(entry) = self.table.read().entries.get(id) {
            return entry.visit(principal, self.tick());
        }
        let said = String::from_utf8(self.unseal(id, principal)?).ok()?;
        let hello = Hello::read(&Raw::parse(&said).ok()?.object()?, self.frontend.era).ok()?;
        let session = self.new_session(hello, Some(ClientSession::new()), principal).ok()?;
        self.remember(id, session, principal)
    }

    fn new_session(
        &self,
        hello: Hello,
        client: Option<ClientSession>,
        principal: &Principal,
    ) -> Result<Session> {
        Session::new(self.frontend.clone(), hello, client, principal.clone(), Running::default())
    }

    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Ordering::Relaxed)
    }

    fn remember(&self, id: &str, session: Session, principal: &Principal) -> Option<Session> {
        let now = self.tick();
        let entry = Entry { state: session.state, owner: principal.clone(), last_used: now.into() };
        let mut table = self.table.write();
        table.make_room();
        table.entries.entry(id.to_owned()).or_insert(entry).visit(principal, now)
    }

    pub(crate) fn unseal(&self, id: &str, principal: &Principal) -> Option<Vec<u8>> {
        let (prefix, sealed) = id.split_once('.').map_or((None, id), |it| (Some(it.0), it.1));
        self.frontend.sealer.open(&binding(principal, prefix), sealed)
    }
}

impl Table {
    fn make_room(&mut self) {
        self.added_since_sweep += 1;
        if self.added_since_sweep < KEPT_IDLE {
            return;
        }
        self.added_since_sweep = 0;
        let mut idle: Vec<u64> = self.entries.values().filter_map(Entry::idle_since).collect();
        idle.sort_unstable();
        if let Some(&oldest_kept) = idle.iter().nth_back(KEPT_IDLE) {
            self.entries.retain(|_, entry| entry.idle_since().is_none_or(|it| it >= oldest_kept));
        }
    }
}

impl Entry {
    fn visit(&self, principal: &Principal, now: u64) -> Option<Session> {
        let is_deleted = self.state.client.as_ref().is_some_and(ClientSession::is_deleted);
        (self.owner.name() == principal.name() && !is_deleted).then(|| {
            self.last_used.store(now, Ordering::Relaxed);
            Session::resume(self.state.clone(), principal)
        })
    }

    /// A running call and an open stream each hold the state.
    fn idle_since(&self) -> Option<u64> {
        (Arc::strong_count(&self.state) == 1).then(|| self.last_used.load(Ordering::Relaxed))
    }
}

fn binding(principal: &Principal, prefix: Option<&str>) -> [u8; 32] {
    let parts = ["legacy session", principal.name()].into_iter().chain(prefix);
    seal::digest(&parts.map(str::as_bytes).collect::<Vec<_>>())
}
