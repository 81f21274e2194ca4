//! One caller's session with a legacy server. It outlives the process or session id behind it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use antidote::Mutex;
use tokio::sync::{Notify, SetOnce, watch};
use tokio::time::timeout;

use super::announcer::{Announcer, LIST_CHANGES};
use super::flight::Flight;
use super::lease::Leases;
use super::links::Links;
use super::opening_errors::has_ended;
use super::parking::Parking;
use super::pool::Pool;
use super::roots::Roots;
use super::roster::{Roster, nobody_to_ask, respond_later};
use super::subscriptions::Subscriptions;
use super::{Terms, handshake};
use crate::endpoint::{BoxFuture, Caller, Endpoint};
use crate::legacy::{INITIALIZED, SET_LEVEL};
use crate::model::{Change, Level};
use crate::transport::link::{Link, Remote, Stray};
use crate::transport::multiplexer::log_unclaimed;
use crate::wire::{Message, Notification, Object, Reply, Request, method};
use crate::{Error, Outcome, Result};

/// How long a call waits for `logging/setLevel` before it goes on without its log messages.
const LEVEL_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Seat {
    pub(crate) terms: Arc<Terms>,
    pub(super) roster: Arc<Roster>,
    pub(super) parking: Parking,
    pub(crate) announcer: Arc<Announcer>,
    pub(super) roots: Arc<Roots>,
    pub(super) leases: Leases,
    pub(super) changed_hands: Notify,
    ended: SetOnce<Error>,
    has_answered: AtomicBool,
    pub(super) subscriptions: Subscriptions,
    links: Arc<Links>,
    version: &'static str,
    link: watch::Sender<Option<Arc<dyn Link>>>,
    /// Held through a handshake, so that calls which find the session gone open one between them.
    opening: tokio::sync::Mutex<()>,
    log_level: Mutex<Option<Level>>,
}

impl Seat {
    pub(super) fn new(pool: &Pool, version: &'static str) -> Self {
        Self {
            roster: Arc::default(),
            parking: Parking::new(pool.terms.limits),
            announcer: Arc::new(Announcer::new(pool.audience.clone())),
            roots: Arc::new(Roots::new(pool.roots.clone())),
            leases: Leases::default(),
            changed_hands: Notify::new(),
            ended: SetOnce::new(),
            has_answered: AtomicBool::new(false),
            subscriptions: Subscriptions::default(),
            terms: pool.terms.clone(),
            links: pool.links.clone(),
            version,
            link: watch::Sender::new(None),
            opening: tokio::sync::Mutex::new(()),
            log_level: Mutex::new(None),
        }
    }

    pub(crate) fn id(&self) -> u64 {
        self.announcer.id
    }

    /// Finishes the handshake on a link whose `initialize` has been answered.
    pub(super) async fn begin(&self, link: Arc<dyn Link>, version: &'static str) -> Result<()> {
        self.roots.reset();
        link.begin_session(version, self.stray(&link));
        if self.terms.shared {
            link.share();
        }
        link.send(Message::Notification(Notification::new(INITIALIZED, Object::new()))).await?;
        link.listen().await;
        *self.log_level.lock() = None;
        self.link.send_replace(Some(link));
        if self.ended.initialized() {
            self.close_link();
        }
        Ok(())
    }

    pub(super) fn current(&self) -> Option<Arc<dyn Link>> {
        self.link.borrow().clone()
    }

    /// The session's link, opened if this is its first use.
    pub(super) async fn link(&self) -> Result<Arc<dyn Link>> {
        match self.current() {
            Some(link) => Ok(link),
            None => Box::pin(self.replace(None)).await,
        }
    }

    pub(super) async fn request(&self, request: &Request, caller: &Caller) -> Result<Reply> {
        let link = self.link().await?;
        match self.send(link.clone(), request, caller).await {
            Err(error) if is_session_gone(&error) => {
                let link = Box::pin(self.replace(Some(&link))).await?;
                Box::pin(self.roots.catch_up(&*link)).await;
                Box::pin(self.send(link, request, caller)).await
            }
            result => result,
        }
    }

    /// Passes on a change, and says whether the notification was one.
    pub(super) fn announce(&self, notification: &Notification) -> bool {
        Change::of(notification).map(|change| self.announcer.announce(change)).is_some()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.ending().is_some()
    }

    /// Why the session is over, if it is.
    pub(super) fn ending(&self) -> Option<Error> {
        self.ended.get().cloned().or_else(|| self.link.borrow().as_ref()?.multiplexer().ending())
    }

    /// Why the server itself has ended the session, if it has.
    pub(super) fn exit(&self) -> Option<Error> {
        self.current()?.multiplexer().ending().filter(has_ended)
    }

    /// Whether the server has answered a call here. A list is none.
    pub(super) fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    pub(super) async fn until_closed(&self) -> Error {
        tokio::select! {
            biased;
            reason = self.ended.wait() => reason.clone(),
            reason = self.on_current_link(|link| async move { link.closed().await }) => reason,
        }
    }

    /// Closes the session for good.
    pub(super) fn end(&self, reason: Error) {
        let _ended_already = self.ended.set(reason);
        self.parking.clear();
        self.close_link();
    }

    /// Starts over in a new process or session, with none of the old one's state.
    pub(super) async fn restart(self: &Arc<Self>) -> Result<()> {
        let (seat, stale) = (self.clone(), self.close_link());
        self.parking.clear();
        // In a task, so that a caller who gives up doesn't leave the session without a link.
        let restarting = tokio::spawn(async move {
            seat.replace(stale.as_ref()).await.inspect_err(|error| seat.end(error.clone()))
        });
        let link = restarting.await.map_err(|_| self.links.closed())??;
        self.roots.catch_up(&*link).await;
        Ok(())
    }

    fn close_link(&self) -> Option<Arc<dyn Link>> {
        self.link.send_replace(None).inspect(|link| link.multiplexer().begin_closing())
    }

    /// Opens the session again whenever the server forgets it, for a listener who makes no calls
    /// that would. Returns why that failed.
    pub(super) async fn keep_open(self: &Arc<Self>) -> Error {
        loop {
            let lapsed = |link: Arc<dyn Link>| async move {
                link.lapsed().await;
                link
            };
            let link = self.on_current_link(lapsed).await;
            // In a task, since a listener that stopped reading would hold the lock against every call.
            let seat = self.clone();
            if let Ok(Err(error)) =
                tokio::spawn(async move { seat.replace(Some(&link)).await }).await
            {
                return error;
            }
        }
    }

    /// Waits for `event` on the session's link, and starts over whenever another takes its place.
    async fn on_current_link<F: Future>(&self, event: impl Fn(Arc<dyn Link>) -> F) -> F::Output {
        let mut links = self.link.subscribe();
        loop {
            let Some(link) = links.borrow_and_update().clone() else {
                let _opened = links.changed().await;
                continue;
            };
            tokio::select! {
                biased;
                _ = links.changed() => {}
                output = event(link) => return output,
            }
        }
    }

    async fn send(&self, link: Arc<dyn Link>, request: &Request, caller: &Caller) -> Result<Reply> {
        if let Some(level) = request.log_level().filter(|level| self.lowers_log_level(*level)) {
            let setting = handshake::request(&*link, SET_LEVEL, Object::new().with("level", level));
            let _best_effort = Box::pin(timeout(LEVEL_PATIENCE, setting)).await;
        }
        let result = Flight::start(self, link, request, caller).follow(self, request, caller).await;
        if request.may_ask() && result.as_ref().err().is_none_or(|error| error.code().is_some()) {
            self.has_answered.store(true, Ordering::Relaxed);
        }
        result
    }

    fn lowers_log_level(&self, wanted: Level) -> bool {
        let mut level = self.log_level.lock();
        let lowers = level.is_none_or(|level| wanted < level);
        if lowers {
            *level = Some(wanted);
        }
        lowers
    }

    /// Opens a session in place of `stale`, unless another call has done so meanwhile.
    async fn replace(&self, stale: Option<&Arc<dyn Link>>) -> Result<Arc<dyn Link>> {
        let opening = self.opening.lock().await;
        if let Some(link) =
            self.current().filter(|it| stale.is_none_or(|stale| !Arc::ptr_eq(it, stale)))
        {
            return Ok(link);
        }
        self.ended.get().cloned().map_or(Ok(()), Err)?;
        let link = self.links.dial().await?;
        let opened = timeout(self.terms.startup_timeout, async {
            let greeting = handshake::initialize(&*link, &self.terms, self.version).await?;
            self.begin(link.clone(), greeting.version).await
        });
        opened
            .await
            .map_err(|_| handshake::too_slow(&self.terms))?
            .map_err(handshake::not_connected)?;
        drop(opening);
        if stale.is_some() {
            // The server has probably restarted, and anything may have changed.
            self.subscriptions.renew(&*link).await;
            LIST_CHANGES.into_iter().for_each(|change| self.announcer.announce(change));
        }
        Ok(link)
    }

    fn stray(&self, link: &Arc<dyn Link>) -> Stray {
        let (roster, announcer, label) =
            (self.roster.clone(), self.announcer.clone(), self.terms.label.clone());
        let roots = self.terms.offers_roots().then(|| self.roots.clone());
        let link = Arc::downgrade(link);
        Arc::new(move |notification: Notification| match notification.id.clone() {
            Some(id) => {
                let roots = roots.as_ref().filter(|_| notification.method() == method::LIST_ROOTS);
                let response = roots.map(|it| it.asked(!roster.is_empty()));
                let is_assigned =
                    !roots.is_some_and(|it| it.are_known()) && roster.assign(notification);
                if let (false, Some(link)) = (is_assigned, link.upgrade()) {
                    respond_later(link, id, response.ok_or_else(nobody_to_ask));
                }
            }
            None if notification.method() == method::LOG => log_unclaimed(&label, &notification),
            None => {
                Change::of(&notification).into_iter().for_each(|change| announcer.announce(change))
            }
        })
    }
}

/// For a connection that lists in this session alone.
impl Endpoint for Seat {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move { self.request(&request, &caller).await })
    }
}

impl Remote for Seat {
    fn closed(&self) -> BoxFuture<'_, Error> {
        Box::pin(self.until_closed())
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { self.end(self.links.closed()) })
    }
}

/// The specification says 404. Servers built from a common example say 400 and blame the session.
/// Either way the request didn't run.
fn is_session_gone(error: &Error) -> bool {
    match error.http_status() {
        Some(404) => error.outcome() == Outcome::Transport,
        Some(400) => error.message().to_lowercase().contains("session"),
        _ => false,
    }
}
