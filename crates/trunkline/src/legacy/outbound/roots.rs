//! Supplying roots to a legacy server, which requests them at any time and caches the answer.
//!
//! The server may have started before any client came, so it is first told that there are none.
//! After that each call gets its client's roots before it is sent. If they differ from the
//! server's, the server is notified of a change. A legacy client's stream also supplies them
//! between calls.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use antidote::Mutex;
use tokio::sync::{RwLock, RwLockReadGuard, SetOnce, watch};
use tokio::time::sleep;

use super::given_roots::GivenRoots;
use super::handshake;
use super::session::Session;
use crate::Result;
use crate::endpoint::{ClientId, Principal};
use crate::legacy::{NO_ROOTS, PING, ROOTS_CHANGED, roots_in};
use crate::model::{Ask, AskKind};
use crate::time::timeout;
use crate::transport::link::Link;
use crate::wire::{Message, Notification, Object, Raw, Reply, Request};

/// The key of the ask for roots that precedes a call.
const KEY: &str = "roots";
/// How long a call waits for the server to request the roots.
const ASK_TIMEOUT: Duration = Duration::from_secs(2);
/// Nothing signals that a server has applied new roots. One on Node first looks up each folder.
const APPLY_DELAY: Duration = Duration::from_millis(100);

/// Whether any session of one server has requested roots, and when.
#[derive(Default)]
pub(super) struct RootsDemand {
    pub(super) has_asked: SetOnce<()>,
    /// Whether it has done so outside a call, for example after the handshake.
    asks_unprompted: AtomicBool,
}

/// The roots of one session.
pub(super) struct Roots {
    demand: Arc<RootsDemand>,
    /// What the server gets if it asks now, and the client that they are from.
    current: Mutex<Option<(Raw, Option<ClientId>)>>,
    given: Mutex<GivenRoots>,
    /// The roots last sent on the session's current link.
    sent: watch::Sender<Option<Raw>>,
    /// The last call's roots. `null` while new ones are being delivered, or if that was cancelled.
    delivered: tokio::sync::Mutex<Option<Raw>>,
    /// Read-locked by running calls, so that no other client's roots replace theirs.
    running: RwLock<()>,
}

impl RootsDemand {
    /// The client's roots, if the server needs them first, or else the reply that asks for them.
    pub(super) fn needed(
        &self,
        request: &Request,
        principal: &Principal,
    ) -> Result<ControlFlow<Reply, Option<Raw>>> {
        if !self.has_asked.initialized() {
            return Ok(Continue(None));
        } else if !request.capabilities().answers(AskKind::Roots) {
            return Ok(Continue(Some(NO_ROOTS)));
        }
        let answered =
            request.answers()?.object(KEY).map(|answer| roots_in(&answer)).transpose()?;
        Ok(match answered.or_else(|| principal.session()?.roots()) {
            None if request.may_ask() => Break(Reply::input_required([(KEY, Ask::roots())], None)),
            roots => Continue(roots),
        })
    }
}

impl Roots {
    pub(super) fn new(demand: Arc<RootsDemand>) -> Self {
        let (current, given, sent, delivered, running) = Default::default();
        Self { demand, current, given, sent, delivered, running }
    }

    /// Records the server's `roots/list`, and returns the result to send unless a client is asked.
    pub(super) fn on_request(&self, is_during_a_call: bool) -> Reply {
        let _asked_before = self.demand.has_asked.set(());
        self.demand.asks_unprompted.fetch_or(!is_during_a_call, Relaxed);
        // Held until the roots are recorded, so that the next client's check can't miss them.
        let current = self.current.lock();
        let (roots, client) = current.clone().unwrap_or((NO_ROOTS, None));
        self.given.lock().add(client, &roots);
        self.sent.send_replace(Some(roots.clone()));
        Reply(Object::new().with("roots", roots))
    }

    pub(super) fn are_known(&self) -> bool {
        self.current.lock().is_some()
    }

    /// Records an answer that a client gave during a call.
    pub(super) fn answered(&self, answer: &Object, principal: &Principal) -> Result<()> {
        let roots = roots_in(answer)?;
        self.set(&roots, principal);
        self.given.lock().add(principal.client(), &roots);
        self.sent.send_replace(Some(roots));
        Ok(())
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

    pub(super) fn may_serve(&self, principal: &Principal, roots: &Raw) -> bool {
        self.given.lock().may_serve(principal.client(), roots)
    }

    /// For a new link, which has been sent no roots.
    pub(super) fn reset(&self) {
        *self.given.lock() = GivenRoots::default();
        self.sent.send_replace(None);
    }

    /// If the server requests roots by itself, waits until it has done so and applied them.
    pub(super) async fn catch_up(&self, link: &dyn Link) {
        let Some((roots, _)) = self.current.lock().clone().filter(|it| it.0 != NO_ROOTS) else {
            return;
        };
        if self.demand.asks_unprompted.load(Relaxed) {
            self.until_sent(&roots, link).await;
        }
    }

    /// False if the server doesn't ask in time.
    async fn until_sent(&self, roots: &Raw, link: &dyn Link) -> bool {
        let mut sent = self.sent.subscribe();
        let asked = async { sent.wait_for(|sent| sent.as_ref() == Some(roots)).await.is_ok() };
        if timeout(ASK_TIMEOUT, asked).await.is_err() {
            return false;
        }
        let _any_answer = timeout(ASK_TIMEOUT, handshake::request(link, PING, Object::new())).await;
        sleep(APPLY_DELAY).await;
        true
    }
}

impl Session {
    /// Returns once the server has these roots. They aren't replaced while the guard is held.
    pub(super) async fn deliver_roots(
        self: &Arc<Self>,
        roots: Raw,
        principal: &Principal,
    ) -> Result<RwLockReadGuard<'_, ()>> {
        let Roots { current, given, sent, delivered, running, .. } = &*self.roots;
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
                self.usage.invalidate_lists();
            }
        }
        self.roots.set(&roots, principal);
        let is_sent = sent.borrow().as_ref() == Some(&roots);
        if is_sent {
            given.lock().add(client, &roots);
        }
        *delivered = Some(roots);
        Ok(running.read().await)
    }

    async fn change_roots(self: &Arc<Self>, roots: &Raw, is_same_client: bool) -> Result<()> {
        let link = self.link().await?;
        if self.roots.sent.borrow().as_ref().is_none_or(|sent| sent == roots) {
            self.roots.catch_up(&*link).await;
            return Ok(());
        }
        let changed = Message::Notification(Notification::new(ROOTS_CHANGED, Object::new()));
        let has_asked =
            link.send(changed).await.is_ok() && self.roots.until_sent(roots, &*link).await;
        // A server that requests roots only after the handshake needs a new handshake.
        if !has_asked && !is_same_client && self.roots.demand.asks_unprompted.load(Relaxed) {
            return self.restart().await;
        }
        Ok(())
    }
}
