//! One pooled session with a legacy server. It outlives the process or session id behind it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use antidote::Mutex;
use tokio::sync::{SetOnce, watch};

use super::adapter::LegacyServer;
use super::call::LegacyCall;
use super::handshake::{self, has_ended};
use super::parked_calls::ParkedCalls;
use super::roots::Roots;
use super::running_calls::{RunningCalls, nobody_to_ask};
use super::subscriptions::Subscriptions;
use crate::client::pool::{Pooled, Usage};
use crate::endpoint::{BoxFuture, Caller, Endpoint, Principal};
use crate::legacy::{INITIALIZED, SET_LEVEL};
use crate::model::{Change, Level};
use crate::time::timeout;
use crate::transport::link::{Link, Remote, StrayHandler};
use crate::transport::multiplexer::log_unclaimed;
use crate::wire::{Message, Notification, Object, Raw, Reply, Request, method};
use crate::{Error, Outcome, Result};

/// How long a call waits for `logging/setLevel` before it goes on without its log messages.
const SET_LEVEL_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Session {
    pub(super) server: Arc<LegacyServer>,
    pub(super) usage: Arc<Usage>,
    pub(super) running: Arc<RunningCalls>,
    pub(super) parked: ParkedCalls,
    pub(super) roots: Arc<Roots>,
    pub(super) subscriptions: Subscriptions,
    pub(super) ended: SetOnce<Error>,
    pub(super) link: watch::Sender<Option<Arc<dyn Link>>>,
    /// Held during a handshake, so that calls which find the link gone open only one.
    pub(super) opening: tokio::sync::Mutex<()>,
    log_level: Mutex<Option<Level>>,
}

impl Session {
    pub(super) fn new(server: Arc<LegacyServer>, usage: Arc<Usage>) -> Self {
        let (running, subscriptions, ended, link, opening, log_level) = Default::default();
        let parked = ParkedCalls::new(server.clone());
        let roots = Arc::new(Roots::new(server.roots.clone()));
        Self {
            server,
            usage,
            running,
            parked,
            roots,
            subscriptions,
            ended,
            link,
            opening,
            log_level,
        }
    }

    /// Finishes the handshake on a link whose `initialize` has been answered.
    pub(super) async fn begin(&self, link: Arc<dyn Link>, version: &'static str) -> Result<()> {
        self.roots.reset();
        link.begin_session(version, self.stray_handler(&link));
        if self.server.options.shared {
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

    /// Sends a request, and once more in a new session if the server has forgotten this one.
    pub(super) async fn request(&self, request: &Request, caller: &Caller) -> Result<Reply> {
        let link = self.link().await?;
        match self.send(link.clone(), request, caller).await {
            Err(error) if is_session_gone(&error) => {
                let link = Box::pin(self.reconnect(Some(&link))).await?;
                Box::pin(self.roots.catch_up(&*link)).await;
                Box::pin(self.send(link, request, caller)).await
            }
            result => result,
        }
    }

    async fn send(&self, link: Arc<dyn Link>, request: &Request, caller: &Caller) -> Result<Reply> {
        if let Some(level) = request.log_level().filter(|level| self.lowers_log_level(*level)) {
            let setting = handshake::request(&*link, SET_LEVEL, Object::new().with("level", level));
            let _ = Box::pin(timeout(SET_LEVEL_TIMEOUT, setting)).await;
        }
        let result =
            LegacyCall::start(self, link, request, caller).follow(self, request, caller).await;
        if request.may_ask() && result.as_ref().err().is_none_or(|error| error.code().is_some()) {
            self.usage.has_answered.store(true, Ordering::Relaxed);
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

    fn stray_handler(&self, link: &Arc<dyn Link>) -> StrayHandler {
        let (running, usage) = (self.running.clone(), self.usage.clone());
        let (label, link) = (self.server.options.label.clone(), Arc::downgrade(link));
        let roots = self.server.options.offers_roots().then(|| self.roots.clone());
        let memory = self.server.ask_memory.clone();
        Arc::new(move |notification: Notification| match notification.id.clone() {
            Some(id) => {
                let roots = roots.as_ref().filter(|_| notification.method() == method::LIST_ROOTS);
                let response = roots.map(|it| it.on_request(!running.is_empty()));
                let assigned = match roots.is_some_and(|it| it.are_known()) {
                    true => Err(nobody_to_ask()),
                    false => running.assign(notification, &memory),
                };
                if let (Err(error), Some(link)) = (assigned, link.upgrade()) {
                    link.multiplexer().respond(id, response.ok_or(error));
                }
            }
            None if notification.method() == method::LOG => log_unclaimed(&label, &notification),
            None => Change::of(&notification).into_iter().for_each(|change| usage.announce(change)),
        })
    }
}

impl Pooled for Session {
    fn usage(&self) -> &Usage {
        &self.usage
    }

    async fn open(&self) -> Result<()> {
        self.link().await.map(drop)
    }

    fn end(&self, reason: Error) {
        let _ = self.ended.set(reason);
        self.parked.clear();
        self.close_link();
    }

    fn evict(&self, reason: Error) {
        self.current_link().inspect(|link| link.multiplexer().hurry());
        self.end(reason);
    }

    fn ending(&self) -> Option<Error> {
        self.ended.get().cloned().or_else(|| self.link.borrow().as_ref()?.multiplexer().ending())
    }

    fn exit(&self) -> Option<Error> {
        self.current_link()?.multiplexer().ending().filter(has_ended)
    }

    fn has_parked_calls(&self) -> bool {
        !self.parked.is_empty()
    }

    fn preset_roots(&self, roots: &Raw, holder: &Principal) {
        self.roots.set(roots, holder);
    }

    fn may_pass_to(&self, roots: Option<&Raw>) -> bool {
        self.roots.may_pass_to(roots)
    }
}

impl Endpoint for Session {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move { self.request(&request, &caller).await })
    }
}

impl Remote for Session {
    fn closed(&self) -> BoxFuture<'_, Error> {
        Box::pin(async {
            tokio::select! {
                biased;
                reason = self.ended.wait() => reason.clone(),
                reason = self.on_current_link(|link| async move { link.closed().await }) => reason,
            }
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { self.end(self.server.options.label.closed()) })
    }
}

/// The specification says 404. Servers built from a common example send a 400 that mentions the
/// session. Either way the request didn't run.
fn is_session_gone(error: &Error) -> bool {
    const MAX_SEARCHED: usize = 4096;
    match error.http_status() {
        Some(404) => error.outcome() == Outcome::Transport,
        Some(400) => {
            let start = error.message().chars().take(MAX_SEARCHED);
            String::from_iter(start).to_lowercase().contains("session")
        }
        _ => false,
    }
}
