//! One client's subscription at one server, opened again whenever the server comes back.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use trunkline::endpoint::{Call, Event, Principal};
use trunkline::model::{Change, Filter};
use trunkline::wire::{Notification, Object, Request, method};
use trunkline::{Error, Result};

use super::{Backoff, Instances, Placement, Retry};

pub(crate) struct Subscription {
    server: Arc<Instances>,
    request: Request,
    principal: Principal,
    /// With the instance that it is at.
    open: Option<(usize, Call)>,
}

impl Subscription {
    pub(crate) fn new(server: &Arc<Instances>, asked: &Request, principal: &Principal) -> Self {
        let request = server.request_like(asked, method::LISTEN, asked.params().clone());
        Self { server: server.clone(), request, principal: principal.clone(), open: None }
    }

    /// Returns the filter that the server agreed to.
    pub(crate) async fn open(&mut self) -> Result<Object> {
        self.server.settled().await;
        let (request, principal) = (&self.request, &self.principal);
        let opened = self.server.with_failover(Placement::Subscription(principal), Retry::Once, |chosen| {
            let endpoint = Arc::new(chosen.connection);
            let mut call = Call::new(endpoint, request.clone(), principal.clone());
            async move { Ok::<_, Error>((call.acknowledgement().await?, (chosen.instance, call))) }
        });
        let (acknowledgement, open) = opened.await?;
        self.open = Some(open);
        Ok(acknowledgement.params().object("notifications").unwrap_or_default())
    }

    /// Delivers every notification, for as long as it is polled.
    pub(crate) async fn relay<F: Future<Output = ()>>(
        mut self,
        deliver: impl Fn(Notification) -> F,
    ) {
        let mut backoff = Backoff::default();
        loop {
            let since = Instant::now();
            if let Some((instance, mut call)) = self.open.take() {
                let relaying = async {
                    while let Event::Notification(notification) = call.next().await {
                        deliver(notification).await;
                    }
                };
                // A session would wait for its own instance to return.
                tokio::select! {
                    () = relaying => {}
                    () = self.server.replaced(instance) => {}
                }
            }
            Self::wait_to_retry(&self.server, backoff.after(since.elapsed())).await;
            if self.open().await.is_ok() {
                // Any of them may have changed while nobody was listening.
                for uri in Filter::of(self.request.params()).unwrap_or_default().uris {
                    deliver(Change::Resource(uri).into()).await;
                }
            }
        }
    }

    /// Waits out `delay`, or less if the server comes back sooner, or longer while it is down.
    async fn wait_to_retry(server: &Instances, delay: Duration) {
        let mut health = server.health.subscribe();
        tokio::select! {
            () = sleep(delay) => {}
            _ = async { health.wait_for(|health| !health.is_ready()).await.map(drop) } => {}
        }
        let _never_closed = health.wait_for(super::Health::is_ready).await.map(drop);
    }
}
