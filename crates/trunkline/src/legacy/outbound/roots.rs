//! Roots for a legacy server, which asks when it likes and keeps the answer.
//!
//! The server may have started before any client came, so it is first told that there are none. From
//! then on each call gets its client's roots before it is sent, and if they aren't what the server
//! has, the server hears that they changed. A legacy client's stream brings them without a call too.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use antidote::Mutex;
use tokio::sync::{RwLock, RwLockReadGuard, SetOnce, watch};
use tokio::time::{sleep, timeout};

use super::given_roots::GivenRoots;
use super::handshake;
use super::pool::Pool;
use super::seat::Seat;
use crate::Result;
use crate::client::Sessions;
use crate::endpoint::{ClientId, Principal};
use crate::legacy::{NO_ROOTS, PING, ROOTS_CHANGED, roots_in};
use crate::model::{Ask, AskKind};
use crate::transport::link::Link;
use crate::wire::{Message, Notification, Object, Raw, Reply, Request};

/// The key of the ask that comes before a call.
const KEY: &str = "roots";
/// How long a call waits for the server to ask.
const ASK_TIMEOUT: Duration = Duration::from_secs(2);
/// Nothing says when a server has taken an answer in. One on Node looks each folder up meanwhile.
const SETTLING: Duration = Duration::from_millis(100);

/// What the sessions of one server have shown of its interest in roots.
#[derive(Default)]
pub(super) struct Interest {
    has_asked: SetOnce<()>,
    /// Outside any call, as after the handshake.
    asks_unprompted: AtomicBool,
}

/// The roots of one session.
pub(super) struct Roots {
    interest: Arc<Interest>,
    /// What the server gets if it asks now, and the client that they are from.
    current: Mutex<Option<(Raw, Option<ClientId>)>>,
    given: Mutex<GivenRoots>,
    /// What it was last told on the session's present link.
    told: watch::Sender<Option<Raw>>,
    /// The roots of the last call. It is `null` while others are on their way, or if that was cut short.
    delivered: tokio::sync::Mutex<Option<Raw>>,
    /// Shared by the calls that are running, so that no other client's roots replace theirs.
    running: RwLock<()>,
}

pub(super) enum Needed {
    Nothing,
    Roots(Raw),
    /// The reply that asks the client for them.
    Asking(Reply),
}

impl Interest {
    /// What must be known of the client's roots before this request is sent.
    pub(super) fn needed(&self, request: &Request, principal: &Principal) -> Result<Needed> {
        if !self.has_asked.initialized() {
            return Ok(Needed::Nothing);
        } else if !request.capabilities().answers(AskKind::Roots) {
            return Ok(Needed::Roots(NO_ROOTS));
        }
        let answered = request.answers()?.object(KEY).map(|answer| roots_in(&answer));
        Ok(match answered.or_else(|| principal.session()?.roots()) {
            Some(roots) => Needed::Roots(roots),
            None if request.may_ask() => {
                Needed::Asking(Reply::input_required([(KEY, Ask::roots())], None))
            }
            None => Needed::Nothing,
        })
    }

    pub(super) async fn first_ask(&self) {
        self.has_asked.wait().await;
    }

    fn asks_unprompted(&self) -> bool {
        self.asks_unprompted.load(Ordering::Relaxed)
    }
}

impl Roots {
    pub(super) fn new(interest: Arc<Interest>) -> Self {
        let (current, given, told, delivered, running) = Default::default();
        Self { interest, current, given, told, delivered, running }
    }

    /// Takes the server's `roots/list`, and returns the result that it gets unless a client is asked.
    pub(super) fn asked(&self, is_during_a_call: bool) -> Reply {
        let _asked_before = self.interest.has_asked.set(());
        self.interest.asks_unprompted.fetch_or(!is_during_a_call, Ordering::Relaxed);
        // Held until they are noted, so that the next client's check can't miss them.
        let current = self.current.lock();
        let (roots, client) = current.clone().unwrap_or((NO_ROOTS, None));
        self.given.lock().add(client, &roots);
        self.told.send_replace(Some(roots.clone()));
        Reply(Object::new().with("roots", roots))
    }

    pub(super) fn are_known(&self) -> bool {
        self.current.lock().is_some()
    }

    /// Notes an answer that a client gave in the middle of a call.
    pub(super) fn answered(&self, answer: &Object, principal: &Principal) {
        let roots = roots_in(answer);
        self.set(&roots, principal);
        self.given.lock().add(principal.client(), &roots);
        self.told.send_replace(Some(roots));
    }

    pub(super) fn set(&self, roots: &Raw, principal: &Principal) {
        *self.current.lock() = Some((roots.clone(), principal.client()));
    }

    /// Whether the session holds no roots that a client with these shouldn't see.
    pub(super) fn may_pass_to(&self, roots: Option<&Raw>) -> bool {
        let roots = &roots.cloned().unwrap_or(NO_ROOTS);
        let current = self.current.lock();
        current.as_ref().is_none_or(|(held, _)| *held == NO_ROOTS || held == roots)
            && self.given.lock().are_only(roots)
    }

    fn may_serve(&self, principal: &Principal, roots: &Raw) -> bool {
        self.given.lock().may_serve(principal.client(), roots)
    }

    /// A new link has been told nothing.
    pub(super) fn reset(&self) {
        *self.given.lock() = GivenRoots::default();
        self.told.send_replace(None);
    }

    /// Gives the server time to ask, if it does so by itself, and to take the answer in.
    pub(super) async fn catch_up(&self, link: &dyn Link) {
        let Some((roots, _)) = self.current.lock().clone().filter(|it| it.0 != NO_ROOTS) else {
            return;
        };
        if self.interest.asks_unprompted() {
            self.until_told(&roots, link).await;
        }
    }

    /// False if the server doesn't ask in time.
    async fn until_told(&self, roots: &Raw, link: &dyn Link) -> bool {
        let mut told = self.told.subscribe();
        let asked = async { told.wait_for(|told| told.as_ref() == Some(roots)).await.is_ok() };
        if timeout(ASK_TIMEOUT, asked).await.is_err() {
            return false;
        }
        let _any_answer = timeout(ASK_TIMEOUT, handshake::request(link, PING, Object::new())).await;
        sleep(SETTLING).await;
        true
    }
}

impl Pool {
    /// Keeps the caller's session supplied with their roots between calls. It takes no session for
    /// that, unless all the local principal's clients have the same one.
    pub(crate) async fn follow_roots(self: &Arc<Self>, caller: &Principal) {
        let Some(client) = caller.session() else { return };
        self.roots.first_ask().await;
        loop {
            let change = client.next_roots_change();
            let is_sole = caller.is_local() && self.terms.sessions == Sessions::User;
            if is_sole || (self.is_for_each_client() && self.held_by(caller).is_some()) {
                let roots = client.fetch_roots().await;
                // Only a call is worth the restart that would cost another client its state.
                if let Ok(seat) = self.lease(caller, Some(&roots)).await
                    && seat.roots.may_serve(caller, &roots)
                {
                    drop(seat.deliver_roots(roots, caller).await);
                }
            }
            change.await;
        }
    }
}

impl Seat {
    /// Returns once the server has these roots. They stay while the guard is held.
    pub(super) async fn deliver_roots(
        self: &Arc<Self>,
        roots: Raw,
        principal: &Principal,
    ) -> Result<RwLockReadGuard<'_, ()>> {
        let Roots { current, given, told, delivered, running, .. } = &*self.roots;
        let client = principal.client();
        let mut delivered = delivered.lock().await;
        if delivered.as_ref() != Some(&roots) || !self.roots.may_serve(principal, &roots) {
            let before = current.lock().clone();
            let is_same_client = client.is_some()
                && before.is_some_and(|it| it.1 == client)
                && *delivered != Some(Raw::NULL)
                && self.roots.may_serve(principal, &roots);
            if !is_same_client {
                drop(running.write().await);
            }
            *delivered = Some(Raw::NULL);
            self.roots.set(&roots, principal);
            if self.roots.may_serve(principal, &roots) {
                self.change_roots(&roots, is_same_client).await?;
            } else {
                self.restart().await?;
            }
            if roots != NO_ROOTS {
                self.announcer.doubt_lists();
            }
        }
        self.roots.set(&roots, principal);
        let is_told = told.borrow().as_ref() == Some(&roots);
        if is_told {
            given.lock().add(client, &roots);
        }
        *delivered = Some(roots);
        Ok(running.read().await)
    }

    async fn change_roots(self: &Arc<Self>, roots: &Raw, is_same_client: bool) -> Result<()> {
        let link = self.link().await?;
        if self.roots.told.borrow().as_ref().is_none_or(|told| told == roots) {
            self.roots.catch_up(&*link).await;
            return Ok(());
        }
        let changed = Message::Notification(Notification::new(ROOTS_CHANGED, Object::new()));
        let has_asked =
            link.send(changed).await.is_ok() && self.roots.until_told(roots, &*link).await;
        // One that asks only after the handshake needs another handshake.
        if !has_asked && !is_same_client && self.roots.interest.asks_unprompted() {
            return self.restart().await;
        }
        Ok(())
    }
}
