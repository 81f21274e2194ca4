//! A legacy server as a modern endpoint.
//!
//! A legacy session may hold a client's state, and its asks often don't say which call they belong
//! to, so each caller gets a session of their own from the [`Pool`].

use std::sync::Arc;

use tokio::sync::broadcast::error::RecvError;

use super::announcer::LIST_CHANGES;
use super::handshake::Greeting;
use super::lease::Lease;
use super::links::Links;
use super::pool::Pool;
use super::roots::Needed;
use super::subscriptions::Subscribed;
use super::{Established, Terms, parking, upgrade};
use crate::endpoint::{BoxFuture, Caller, Endpoint};
use crate::model::{Discovery, Filter, List};
use crate::transport::link::{Dialer, Link, Remote};
use crate::wire::{Reply, Request, method};
use crate::{Error, Result, legacy};

pub(super) struct Bridge {
    pool: Arc<Pool>,
    discovery: Discovery,
    can_log: bool,
}

impl Bridge {
    pub(super) async fn open(
        dialer: Arc<dyn Dialer>,
        link: Arc<dyn Link>,
        Greeting { version, discovery }: Greeting,
        terms: &Terms,
    ) -> Result<Established> {
        let links = Links::new(dialer, &*link, terms.label.clone());
        let pool = Pool::open(links, link, version, terms).await?;
        let can_log = discovery.capabilities().get("logging").is_some();
        let remote = Arc::new(Self { pool: pool.clone(), discovery: discovery.clone(), can_log });
        Ok(Established { remote, discovery, version, pool: Some(pool) })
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
                    let seat = self.pool.held_by(caller.principal());
                    let seat = Lease::call(&seat.ok_or_else(parking::not_parked)?);
                    let (flight, question) = seat.parking.take(&token, &request)?;
                    Box::pin(flight.resume(question, &seat, &request, &caller)).await
                }
                None => self.start(&request, &caller).await,
            },
        }
    }

    async fn start(&self, request: &Request, caller: &Caller) -> Result<Reply> {
        upgrade::require_visits(request)?;
        let principal = caller.principal();
        let roots = match self.pool.roots.needed(request, principal)? {
            Needed::Nothing => None,
            Needed::Roots(roots) => Some(roots),
            Needed::Asking(reply) => return Ok(reply),
        };
        let seat = self.pool.lease(principal, roots.as_ref()).await?;
        let _running = match roots {
            Some(roots) => Some(Box::pin(seat.deliver_roots(roots, principal)).await?),
            None => None,
        };
        seat.request(request, caller).await
    }

    /// A list takes a session for the caller only if there is no other way to get it.
    async fn list(&self, request: &Request, caller: &Caller) -> Result<Reply> {
        if let Some(seat) = self.pool.seat_of(caller.principal()) {
            return seat.request(request, caller).await;
        }
        if let Some(seat) = self.pool.unused(false).await? {
            let listed = seat.request(request, caller).await;
            if !seat.announcer.is_used() {
                return listed;
            }
        }
        self.pool.lease(caller.principal(), None).await?.request(request, caller).await
    }

    async fn listen(&self, request: &Request, caller: &Caller) -> Result<Reply> {
        let asked = Filter::of(request.params())?;
        // Many announce a change to their tools without having declared that they will.
        let mut filter = Filter { tools: asked.tools, ..self.discovery.supported_changes(&asked) };
        let wanted = std::mem::take(&mut filter.uris);
        let lists = self.relay_lists(filter.clone(), caller);
        if wanted.is_empty() {
            caller.notify(filter.acknowledgement()).await;
            return Err(lists.await);
        }
        let idle = self.pool.terms.limits.session_idle;
        if caller.principal().session().is_some_and(|it| it.ended_at(idle).is_some()) {
            return Err(Error::invalid_request("The client's session has ended"));
        }
        let call = self.pool.lease(caller.principal(), None).await?;
        let seat = Lease::listener(&call);
        let changed_hands = seat.changed_hands.notified();
        let mut resources =
            seat.announcer.resources.watch(Filter { uris: wanted.clone(), ..Filter::default() });
        let subscribed = Subscribed::to(Arc::clone(&seat), &*seat.link().await?, wanted).await;
        drop(call);
        filter.uris.extend(subscribed.uris.iter().cloned());
        caller.notify(filter.acknowledgement()).await;
        Err(tokio::select! {
            biased;
            () = changed_hands => Error::invalid_request("Another client has taken the session over"),
            reason = lists => reason,
            never = resources.relay(caller) => never,
            reason = seat.until_closed() => reason,
            reason = seat.keep_open() => reason,
        })
    }

    /// Subscribes at once. The future ends, with the reason, when no session is left to hear from.
    fn relay_lists(&self, filter: Filter, caller: &Caller) -> impl Future<Output = Error> {
        let mut common = self.pool.audience.everyone.watch(filter.clone());
        let mut sessions = self.pool.audience.sessions.subscribe();
        let own = async move {
            loop {
                let received = sessions.recv().await;
                let Some(seat) = self.pool.held_by(caller.principal()) else { continue };
                let changes = match received {
                    Ok((id, change)) => Vec::from_iter((id == seat.id()).then_some(change)),
                    Err(RecvError::Lagged(_)) => LIST_CHANGES.into(),
                    Err(RecvError::Closed) => return self.pool.links.closed(),
                };
                for change in changes.into_iter().filter(|change| filter.matches(change)) {
                    caller.notify(change.into()).await;
                }
            }
        };
        async move {
            tokio::select! {
                never = common.relay(caller) => never,
                reason = own => reason,
                reason = self.keep_one_open() => reason,
            }
        }
    }

    async fn keep_one_open(&self) -> Error {
        loop {
            let seat = match self.pool.oldest() {
                Ok(seat) => seat,
                Err(ending) => return ending,
            };
            tokio::select! {
                biased;
                _ = seat.until_closed() => {}
                reason = seat.keep_open() => return reason,
            }
        }
    }
}

impl Endpoint for Bridge {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(self.answer(request, caller))
    }
}

impl Remote for Bridge {
    fn closed(&self) -> BoxFuture<'_, Error> {
        Box::pin(self.pool.closed())
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.pool.end();
        Box::pin(self.pool.links.close())
    }
}
