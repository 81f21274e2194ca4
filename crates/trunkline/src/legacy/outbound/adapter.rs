//! A legacy server as a modern endpoint: each request goes to its caller's session.
//!
//! A legacy session may hold a client's state, and its asks often don't say which call they belong
//! to, so each caller gets a session of their own from the [`Pool`].

use std::ops::ControlFlow;
use std::sync::Arc;

use super::handshake::InitializeResult;
use super::links::Links;
use super::parked_calls::{ParkedCalls, not_parked};
use super::roots::RootsDemand;
use super::session::Session;
use super::subscriptions::Subscribed;
use super::{Established, upgrade};
use crate::client::pool::{LIST_CHANGES, Lease, Pool, Pooled};
use crate::client::{ConnectOptions, SessionChanges, Sessions};
use crate::endpoint::{BoxFuture, Caller, Endpoint, Principal};
use crate::model::{Discovery, Filter, List};
use crate::transport::link::{Dialer, Link, Remote};
use crate::wire::{Reply, Request, method};
use crate::{Error, Result, Shares, legacy};

pub(crate) struct Adapter {
    pub(super) pool: Arc<Pool<Session>>,
    server: Arc<LegacyServer>,
    discovery: Discovery,
    can_log: bool,
}

/// What all the sessions of one server share.
pub(super) struct LegacyServer {
    pub(super) options: ConnectOptions,
    pub(super) version: &'static str,
    pub(super) links: Arc<Links>,
    pub(super) parked_memory: Shares,
    /// For its requests that no call has read yet.
    pub(super) ask_memory: Shares,
    pub(super) roots: Arc<RootsDemand>,
}

impl Adapter {
    /// `link` has had its `initialize` answered, and becomes the pool's first session.
    pub(super) async fn open(
        dialer: Arc<dyn Dialer>,
        link: Arc<dyn Link>,
        InitializeResult { version, discovery }: InitializeResult,
        options: &ConnectOptions,
    ) -> Result<Established> {
        let (is_process, startup_time) = (dialer.is_stream(), link.multiplexer().opened.elapsed());
        let links = Links::new(dialer, &*link, options);
        let server = LegacyServer {
            options: options.clone(),
            version,
            links,
            parked_memory: ParkedCalls::memory(&options.limits),
            ask_memory: ParkedCalls::memory(&options.limits),
            roots: Arc::default(),
        };
        let server = Arc::new(server);
        let create = {
            let server = server.clone();
            move |usage| Session::new(server.clone(), usage)
        };
        let (pool, first) = Pool::new(options, is_process, startup_time, create);
        first.begin(link, version).await?;
        let can_log = discovery.capabilities().get("logging").is_some();
        let adapter = Arc::new(Self { pool, server, discovery: discovery.clone(), can_log });
        Ok(Established { remote: adapter.clone(), discovery, version, adapter: Some(adapter) })
    }

    /// Sends the caller's roots to their session whenever they change, between calls. It takes no
    /// session for that, unless all the local principal's clients share one.
    pub(crate) async fn follow_roots(&self, caller: &Principal) {
        let Some(client) = caller.session() else { return };
        self.server.roots.has_asked.wait().await;
        loop {
            let change = client.next_roots_change();
            let is_sole = caller.is_local() && self.server.options.sessions == Sessions::User;
            if is_sole || (self.pool.is_per_client() && self.pool.held_by(caller).is_some()) {
                let roots = client.fetch_roots().await;
                // A restart would cost another client its state, and only a call is worth that.
                if let Ok(session) = self.pool.lease(caller, Some(&roots)).await
                    && session.roots.may_serve(caller, &roots)
                {
                    drop(session.deliver_roots(roots, caller).await);
                }
            }
            change.await;
        }
    }

    async fn answer(&self, mut request: Request, caller: Caller) -> Result<Reply> {
        if !self.can_log {
            request.meta.log_level = None;
        }
        match request.method() {
            method::DISCOVER => Ok(Reply::complete(self.discovery.clone())),
            method::LISTEN => Box::pin(self.listen(&request, &caller)).await,
            removed if legacy::is_legacy_only(removed) => Err(Error::unknown_method(removed)),
            list if List::of_method(list).is_some() => Box::pin(self.list(&request, &caller)).await,
            _ => match request.state()?.filter(|_| request.may_ask()) {
                Some(token) => {
                    // Checked first, so that a malformed retry doesn't use up the token.
                    request.answers()?;
                    let session = self.pool.held_by(caller.principal());
                    let session = Lease::for_call(&session.ok_or_else(not_parked)?);
                    let (call, pending) =
                        Box::pin(session.parked.take(&token, &request, caller.principal())).await?;
                    Box::pin(call.resume(pending, &session, &request, &caller)).await
                }
                None => self.start(&request, &caller).await,
            },
        }
    }

    async fn start(&self, request: &Request, caller: &Caller) -> Result<Reply> {
        upgrade::require_accepted_urls(request)?;
        let principal = caller.principal();
        let roots = match self.server.roots.needed(request, principal)? {
            ControlFlow::Continue(roots) => roots,
            ControlFlow::Break(ask) => return Ok(ask),
        };
        let session = self.pool.lease(principal, roots.as_ref()).await?;
        let _running = match roots {
            Some(roots) => Some(Box::pin(session.deliver_roots(roots, principal)).await?),
            None => None,
        };
        session.request(request, caller).await
    }

    /// Assigns the caller a session only if no existing one can give the list.
    async fn list(&self, request: &Request, caller: &Caller) -> Result<Reply> {
        if let Some(session) = self.pool.used_by(caller.principal()) {
            return session.request(request, caller).await;
        }
        if let Some(session) = self.pool.unused(false).await? {
            let listed = session.request(request, caller).await;
            if !session.usage().is_used() {
                return listed;
            }
        }
        self.pool.lease(caller.principal(), None).await?.request(request, caller).await
    }

    async fn listen(&self, request: &Request, caller: &Caller) -> Result<Reply> {
        let asked = Filter::of(request.params())?;
        // Many servers announce changes to their tools without having declared that they will.
        let mut filter = Filter { tools: asked.tools, ..self.discovery.supported_changes(&asked) };
        let wanted = std::mem::take(&mut filter.uris);
        let lists = self.relay_lists(filter.clone(), caller);
        if wanted.is_empty() {
            caller.notify(filter.acknowledgement()).await;
            return Err(lists.await);
        }
        let idle = self.server.options.limits.session_idle;
        if caller.principal().session().is_some_and(|it| it.ended_at(idle).is_some()) {
            return Err(Error::invalid_request("The client's session has ended"));
        }
        let call = self.pool.lease(caller.principal(), None).await?;
        let session = Lease::for_subscription(&call);
        let reassigned = session.usage().reassigned.notified();
        let mut resources =
            session.usage().resources.watch(Filter { uris: wanted.clone(), ..Filter::default() });
        let subscribed =
            Subscribed::to(Arc::clone(&session), &*session.link().await?, wanted).await;
        drop(call);
        filter.uris.extend(subscribed.uris.iter().cloned());
        caller.notify(filter.acknowledgement()).await;
        Err(tokio::select! {
            biased;
            () = reassigned => Error::invalid_request("Another client has taken the session over"),
            reason = lists => reason,
            never = resources.relay(caller) => never,
            reason = session.closed() => reason,
            reason = session.keep_open() => reason,
        })
    }

    /// Subscribes before the future is polled. It ends, with the reason, when no session is left.
    fn relay_lists(&self, filter: Filter, caller: &Caller) -> impl Future<Output = Error> {
        let mut common = self.pool.subscribers.everyone.watch(filter.clone());
        let mut sessions = SessionChanges(Some(self.pool.subscribers.by_connection.subscribe()));
        let own = async move {
            loop {
                let received = sessions.next().await;
                let Some(session) = self.pool.held_by(caller.principal()) else { continue };
                let changes = match received {
                    Some((id, change)) if id == session.usage.id => vec![change],
                    Some(_) => continue,
                    None => LIST_CHANGES.into(),
                };
                for change in changes.into_iter().filter(|change| filter.matches(change)) {
                    caller.notify(change.into()).await;
                }
            }
        };
        async move {
            tokio::select! {
                never = common.relay(caller) => never,
                never = own => never,
                reason = self.keep_one_open() => reason,
            }
        }
    }

    async fn keep_one_open(&self) -> Error {
        loop {
            let session = match self.pool.oldest() {
                Ok(session) => session,
                Err(ending) => return ending,
            };
            tokio::select! {
                biased;
                _ = session.closed() => {}
                reason = session.keep_open() => return reason,
            }
        }
    }
}

impl Endpoint for Adapter {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(self.answer(request, caller))
    }
}

impl Remote for Adapter {
    fn closed(&self) -> BoxFuture<'_, Error> {
        Box::pin(self.pool.closed())
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.pool.end();
        Box::pin(self.server.links.close())
    }
}
