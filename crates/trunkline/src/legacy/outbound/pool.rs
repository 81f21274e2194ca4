//! The sessions of one legacy server: opening one for each caller, and closing it again.
//!
//! The first caller gets the session that the connection was made with, so a server with one
//! caller runs once.

use std::sync::Arc;

use antidote::Mutex;

use super::announcer::Audience;
use super::crowding::Crowding;
use super::holders::{Entry, Holders};
use super::lease::Lease;
use super::links::Links;
use super::roots::Interest;
use super::seat::Seat;
use super::second_session::SecondSession;
use super::{Sessions, Terms};
use crate::endpoint::Principal;
use crate::task::Task;
use crate::transport::link::Link;
use crate::wire::Raw;
use crate::{Error, Outcome, Result};

pub(crate) struct Pool {
    pub(crate) audience: Audience,
    pub(super) terms: Arc<Terms>,
    pub(super) links: Arc<Links>,
    pub(super) roots: Arc<Interest>,
    version: &'static str,
    pub(super) second: SecondSession,
    state: Mutex<State>,
}

pub(super) struct State {
    pub(super) holders: Holders,
    crowding: Crowding,
    /// Why the last session ended, once none is left.
    ending: Option<Error>,
    /// Runs from the first session that can expire.
    pub(super) sweeper: Option<Task>,
}

impl Pool {
    /// `first` is a link whose `initialize` has been answered.
    pub(super) async fn open(
        links: Links,
        first: Arc<dyn Link>,
        version: &'static str,
        terms: &Terms,
    ) -> Result<Arc<Self>> {
        let holders = Holders { entries: Vec::new(), idle: terms.limits.session_idle };
        let state = State { holders, crowding: Crowding::default(), ending: None, sweeper: None };
        let pool = Arc::new(Self {
            audience: Audience::new(),
            terms: Arc::new(terms.clone()),
            roots: Arc::default(),
            version,
            second: SecondSession::new(links.is_stream(), first.multiplexer().opened.elapsed()),
            links: Arc::new(links),
            state: Mutex::new(state),
        });
        let seat = pool.new_seat();
        seat.begin(first, version).await?;
        pool.state.lock().holders.entries.push(Entry { has_started: true, ..Entry::unused(seat) });
        Ok(pool)
    }

    /// The session that this caller has.
    pub(super) fn held_by(&self, caller: &Principal) -> Option<Arc<Seat>> {
        let holders = &self.state.lock().holders;
        Some(holders.entries.get(self.find(holders, caller)?)?.seat.clone())
    }

    /// The used session that this caller has, or would take over.
    pub(crate) fn seat_of(&self, caller: &Principal) -> Option<Arc<Seat>> {
        let holders = &self.state.lock().holders;
        let roots = || caller.session()?.roots();
        let index =
            self.find(holders, caller).or_else(|| holders.left_for(caller, roots().as_ref()))?;
        let entry =
            holders.entries.get(index).filter(|it| it.has_started && it.holder.is_some())?;
        Some(entry.seat.clone())
    }

    /// The caller's session, open, and theirs until the lease is dropped.
    pub(super) async fn lease(
        self: &Arc<Self>,
        caller: &Principal,
        roots: Option<&Raw>,
    ) -> Result<Lease> {
        let mut may_fall_back = true;
        loop {
            let (lease, has_started) = self.assign(caller, roots)?;
            if has_started {
                return Ok(lease);
            }
            match Box::pin(self.start(&lease)).await {
                Ok(()) => return Ok(lease),
                Err(_)
                    if may_fall_back && self.second.fails() && self.held_by(caller).is_some() =>
                {
                    may_fall_back = false;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// An open session that nobody has used.
    pub(crate) async fn unused(self: &Arc<Self>, may_open: bool) -> Result<Option<Arc<Seat>>> {
        let seat = {
            let state = &mut *self.tidied()?;
            let entry = state.holders.unused().and_then(|index| state.holders.entries.get(index));
            let has_room = state.holders.entries.len() < self.terms.limits.legacy_sessions;
            match entry {
                Some(entry) if entry.has_started => return Ok(Some(entry.seat.clone())),
                Some(entry) if may_open => entry.seat.clone(),
                None if may_open && has_room && !self.second.fails() => {
                    let seat = self.new_seat();
                    state.holders.entries.push(Entry::unused(seat.clone()));
                    self.keep_sweeping(state);
                    seat
                }
                _ => return Ok(None),
            }
        };
        match Box::pin(self.start(&seat)).await {
            Err(_) if self.second.fails() => Ok(None),
            started => started.map(|()| Some(seat)),
        }
    }

    /// The oldest session, or why none is left.
    pub(super) fn oldest(&self) -> Result<Arc<Seat>> {
        let state = self.tidied()?;
        Ok(state.holders.entries.first().ok_or_else(|| self.links.closed())?.seat.clone())
    }

    /// Completes when the last session has ended. One caller's crash is no other's.
    pub(super) async fn closed(&self) -> Error {
        loop {
            match self.oldest() {
                Ok(seat) => drop(seat.until_closed().await),
                Err(ending) => return ending,
            }
        }
    }

    pub(super) fn end(&self) {
        let mut state = self.state.lock();
        state.ending.get_or_insert_with(|| self.links.closed());
        state.holders.entries.drain(..).for_each(|entry| entry.seat.end(self.links.closed()));
    }

    fn find(&self, holders: &Holders, caller: &Principal) -> Option<usize> {
        if self.terms.shared {
            return holders.unused();
        } else if self.is_for_each_client() {
            return holders.held_by(caller);
        }
        let own = holders.entries.iter().enumerate().filter(|(_, entry)| entry.is_of(caller));
        own.min_by_key(|(_, entry)| !entry.has_started).map(|(index, _)| index)
    }

    pub(super) fn is_for_each_client(&self) -> bool {
        self.terms.sessions == Sessions::Client && !self.second.fails()
    }

    /// Also returns whether the session has started.
    fn assign(self: &Arc<Self>, caller: &Principal, roots: Option<&Raw>) -> Result<(Lease, bool)> {
        let mut state = self.state.lock();
        let is_open = |index: &usize| {
            state.holders.entries.get(*index).is_some_and(|it| !it.seat.is_closed())
        };
        let mut found = self.find(&state.holders, caller).filter(is_open);
        if found.is_none() {
            // That may show that the server can't run twice, and so change what the caller has.
            self.tidy(&mut state)?;
            found = self.find(&state.holders, caller);
        }
        let index = found.map_or_else(|| self.make_room(&mut state, caller, roots), Ok)?;
        let entry = state.holders.entries.get_mut(index).ok_or_else(|| self.links.closed())?;
        if self.is_for_each_client() && !self.terms.shared {
            entry.give_to(caller);
        } else if !self.terms.shared {
            entry.give_to(&caller.in_session(None));
        }
        if let Some(roots) = roots.filter(|_| !entry.has_started) {
            entry.seat.roots.set(roots, caller);
        }
        Ok((Lease::call(&entry.seat), entry.has_started))
    }

    fn make_room(
        self: &Arc<Self>,
        state: &mut State,
        caller: &Principal,
        roots: Option<&Raw>,
    ) -> Result<usize> {
        if caller.session().is_some() {
            self.keep_sweeping(state);
        }
        let holders = &mut state.holders;
        if let Some(index) = holders.left_for(caller, roots).or_else(|| holders.unused()) {
            return Ok(index);
        }
        let (label, limit) = (&self.terms.label, self.terms.limits.legacy_sessions);
        if holders.entries.len() >= limit {
            state.crowding.note(&self.terms);
            let message = format!(
                "{label} has {limit} sessions in use, the limit (legacy_sessions). Try later."
            );
            let full = Error::new(Outcome::Denied, message);
            let index = holders.to_evict(caller).ok_or(full)?;
            holders.entries.remove(index).seat.end(self.links.closed());
        }
        holders.entries.push(Entry::unused(self.new_seat()));
        Ok(holders.entries.len() - 1)
    }

    /// A session that fails to start is given up.
    pub(super) async fn start(self: &Arc<Self>, seat: &Arc<Seat>) -> Result<()> {
        let has_company = || {
            let state = self.state.lock();
            let mut others = state.holders.entries.iter().filter(|it| it.seat.id() != seat.id());
            others.any(Entry::is_open)
        };
        let started = self.second.start(seat, has_company).await;
        let is_second = started.is_ok() && has_company();
        let mut state = self.state.lock();
        if let Some(entry) = state.holders.entries.iter_mut().find(|it| it.seat.id() == seat.id()) {
            entry.has_started = started.is_ok();
            if is_second {
                self.watch_for_exit(entry);
            }
        }
        started.inspect_err(|error| {
            seat.end(error.clone());
            let _others_go_on = self.tidy(&mut state);
        })
    }

    pub(super) fn new_seat(&self) -> Arc<Seat> {
        Arc::new(Seat::new(self, self.version))
    }

    pub(super) fn tidied(&self) -> Result<antidote::MutexGuard<'_, State>> {
        let mut state = self.state.lock();
        self.tidy(&mut state)?;
        Ok(state)
    }

    /// Forgets the sessions that are over, and fails if that leaves none.
    fn tidy(&self, state: &mut State) -> Result<()> {
        let entries = &mut state.holders.entries;
        let endings = Vec::from_iter(entries.iter().map(|entry| entry.seat.ending()));
        self.note_early_exits(entries);
        let mut is_open = endings.iter().map(Option::is_none);
        entries.retain(|_| is_open.next() == Some(true));
        if entries.is_empty() {
            state.ending = state.ending.take().or(endings.into_iter().flatten().next_back());
        }
        state.ending.clone().map_or(Ok(()), Err)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.end();
    }
}
