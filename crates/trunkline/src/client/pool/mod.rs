//! A pool of connections to one server, keyed by who may share one.
//!
//! A connection may hold one user's state, so each caller gets their own. The first caller gets the
//! one that the pool starts with, so a server with one caller runs once. What a connection is, and
//! how it opens, is left to [`Pooled`].

mod admission;
mod limit_warning;
mod second_start;
mod sessions;
mod slots;
mod usage;

use std::sync::Arc;
use std::time::Duration;

use antidote::{Mutex, MutexGuard};
use tokio::time::Instant;

use self::admission::Full;
use self::limit_warning::LimitWarning;
use self::second_start::SecondStart;
pub use self::sessions::{ServerSession, SessionChanges, Sessions};
use self::slots::{Slot, Slots};
pub(crate) use self::usage::{LIST_CHANGES, Lease, Pooled, Subscribers, Usage};
use super::ConnectOptions;
use crate::endpoint::Principal;
use crate::task::Task;
use crate::transport::link::Label;
use crate::wire::Raw;
use crate::{Error, Result};

pub(crate) struct Pool<C: Pooled> {
    pub(crate) subscribers: Subscribers,
    create: Box<dyn Fn(Arc<Usage>) -> C + Send + Sync>,
    label: Label,
    max_size: usize,
    /// Who gets a connection of their own. `None` if everyone shares one.
    sharing: Option<Sessions>,
    second_start: SecondStart,
    state: Mutex<State<C>>,
}

struct State<C> {
    slots: Slots<C>,
    limit_warning: LimitWarning,
    /// Why the last connection ended, once none is left.
    ending: Option<Error>,
    /// Started with the first connection that can expire.
    sweeper: Option<Task>,
}

impl<C: Pooled> Pool<C> {
    /// Also returns the first connection, which the caller must open. It took `startup_time`.
    pub(crate) fn new(
        options: &ConnectOptions,
        is_process: bool,
        startup_time: Duration,
        create: impl Fn(Arc<Usage>) -> C + Send + Sync + 'static,
    ) -> (Arc<Self>, Arc<C>) {
        let subscribers = Subscribers::new();
        let first = Arc::new(create(Usage::new(&subscribers)));
        let all = vec![Slot { has_started: true, ..Slot::unused(first.clone()) }];
        let slots = Slots { all, idle: options.limits.session_idle };
        let state = State { slots, limit_warning: Default::default(), ending: None, sweeper: None };
        let pool = Self {
            subscribers,
            create: Box::new(create),
            label: options.label.clone(),
            max_size: options.limits.legacy_sessions,
            sharing: (!options.shared).then_some(options.sessions),
            second_start: SecondStart::new(options.label.clone(), is_process, startup_time),
            state: Mutex::new(state),
        };
        (Arc::new(pool), first)
    }

    pub(crate) fn is_per_client(&self) -> bool {
        self.sharing == Some(Sessions::Client) && !self.second_start.fails()
    }

    pub(crate) fn held_by(&self, caller: &Principal) -> Option<Arc<C>> {
        Some(self.find(&self.state.lock().slots, caller)?.1.connection.clone())
    }

    /// The used connection that this caller has, or would take over.
    pub(crate) fn used_by(&self, caller: &Principal) -> Option<Arc<C>> {
        let slots = &self.state.lock().slots;
        let roots = || caller.session()?.roots();
        let (_, slot) =
            self.find(slots, caller).or_else(|| slots.reusable(caller, roots().as_ref()))?;
        (slot.has_started && slot.holder.is_some()).then(|| slot.connection.clone())
    }

    /// The caller's connection, opened. It stays theirs until the lease is dropped.
    pub(crate) async fn lease(
        self: &Arc<Self>,
        caller: &Principal,
        roots: Option<&Raw>,
    ) -> Result<Lease<C>> {
        let mut may_retry = true;
        loop {
            let (lease, has_started) = match self.assign(caller, roots)? {
                Ok(assigned) => assigned,
                Err(_) => Box::pin(self.assign_when_free(caller, roots)).await?,
            };
            if has_started {
                return Ok(lease);
            }
            match Box::pin(self.start(&lease)).await {
                // The server can't run twice, so the caller joins their user's connection.
                Err(_)
                    if may_retry && self.second_start.fails() && self.held_by(caller).is_some() =>
                {
                    may_retry = false;
                }
                started => return started.map(|()| lease),
            }
        }
    }

    /// An open connection that nobody has used.
    pub(crate) async fn unused(self: &Arc<Self>, may_open: bool) -> Result<Option<Arc<C>>> {
        let connection = {
            let state = &mut *self.lock_pruned()?;
            let has_room = state.slots.all.len() < self.max_size;
            match state.slots.unused() {
                Some((_, slot)) if slot.has_started => return Ok(Some(slot.connection.clone())),
                Some((_, slot)) if may_open => slot.connection.clone(),
                None if may_open && has_room && !self.second_start.fails() => {
                    self.start_sweeper(state);
                    self.add(&mut state.slots)
                }
                _ => return Ok(None),
            }
        };
        match Box::pin(self.start(&connection)).await {
            Err(_) if self.second_start.fails() => Ok(None),
            started => started.map(|()| Some(connection)),
        }
    }

    /// The oldest connection, or why none is left.
    pub(crate) fn oldest(&self) -> Result<Arc<C>> {
        let state = self.lock_pruned()?;
        Ok(state.slots.all.first().ok_or_else(|| self.label.closed())?.connection.clone())
    }

    /// Completes when the last connection has ended, so that one caller's crash affects no other.
    pub(crate) async fn closed(&self) -> Error {
        loop {
            match self.oldest() {
                Ok(connection) => drop(connection.closed().await),
                Err(ending) => return ending,
            }
        }
    }

    pub(crate) fn end(&self) {
        let mut state = self.state.lock();
        state.ending.get_or_insert_with(|| self.label.closed());
        state.slots.all.drain(..).for_each(|slot| slot.connection.end(self.label.closed()));
    }

    fn find<'a>(&self, slots: &'a Slots<C>, caller: &Principal) -> Option<(usize, &'a Slot<C>)> {
        match self.sharing {
            None => slots.unused(),
            _ if self.is_per_client() => slots.iter().find(|(_, slot)| slot.is_held_by(caller)),
            _ => {
                slots.iter().filter(|it| it.1.is_of_user(caller)).min_by_key(|it| !it.1.has_started)
            }
        }
    }

    /// Also returns whether the connection has started.
    fn assign(
        self: &Arc<Self>,
        caller: &Principal,
        roots: Option<&Raw>,
    ) -> Result<Result<(Lease<C>, bool), Full>> {
        let state = &mut *self.state.lock();
        let index = match self.find(&state.slots, caller) {
            Some((index, slot)) if !slot.connection.is_closed() => index,
            _ => {
                // Pruning may show that the server can't run twice, which changes what is found.
                self.prune(state)?;
                let found = self.find(&state.slots, caller).map(|(index, _)| index);
                match found.map_or_else(|| self.make_room(state, caller, roots), Ok) {
                    Ok(index) => index,
                    Err(full) => return Ok(Err(full)),
                }
            }
        };
        let slot = state.slots.all.get_mut(index).ok_or_else(|| self.label.closed())?;
        if self.is_per_client() {
            slot.give_to(caller);
        } else if self.sharing.is_some() {
            slot.give_to(&caller.in_session(None));
        }
        if let Some(roots) = roots.filter(|_| !slot.has_started) {
            slot.connection.preset_roots(roots, caller);
        }
        Ok(Ok((Lease::for_call(&slot.connection), slot.has_started)))
    }

    fn add(&self, slots: &mut Slots<C>) -> Arc<C> {
        let connection = Arc::new((self.create)(Usage::new(&self.subscribers)));
        slots.all.push(Slot::unused(connection.clone()));
        connection
    }

    /// Opens a connection. One that fails to start is removed.
    async fn start(self: &Arc<Self>, connection: &Arc<C>) -> Result<()> {
        let is_this = |slot: &Slot<C>| Arc::ptr_eq(&slot.connection, connection);
        let has_others =
            || self.state.lock().slots.all.iter().any(|it| !is_this(it) && it.is_open());
        let started = self.second_start.start(&**connection, has_others).await;
        let is_second = started.is_ok() && has_others();
        let mut state = self.state.lock();
        if let Some(slot) = state.slots.all.iter_mut().find(|it| is_this(it)) {
            (slot.has_started, slot.started_at) = (started.is_ok(), Instant::now());
            if is_second {
                self.watch_for_exit(slot);
            }
        }
        started.inspect_err(|error| {
            connection.end(error.clone());
            let _ = self.prune(&mut state);
        })
    }

    fn lock_pruned(&self) -> Result<MutexGuard<'_, State<C>>> {
        let mut state = self.state.lock();
        self.prune(&mut state)?;
        Ok(state)
    }

    /// Removes the connections that have closed, and fails if that leaves none.
    fn prune(&self, state: &mut State<C>) -> Result<()> {
        let slots = &mut state.slots.all;
        let endings = Vec::from_iter(slots.iter().map(|slot| slot.connection.ending()));
        self.second_start.check_early_exits(slots);
        let mut is_open = endings.iter().map(Option::is_none);
        slots.retain(|_| is_open.next() == Some(true));
        if slots.is_empty() {
            state.ending = state.ending.take().or(endings.into_iter().flatten().next_back());
        }
        state.ending.clone().map_or(Ok(()), Err)
    }
}

impl<C: Pooled> Drop for Pool<C> {
    fn drop(&mut self) {
        self.end();
    }
}
