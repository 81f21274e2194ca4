//! The endpoint of a view, which always leads to the latest configuration.

use std::sync::Arc;

use trunkline::Result;
use trunkline::endpoint::{BoxFuture, Call, Caller, Endpoint, Event};
use trunkline::model::{Change, Filter};
use trunkline::wire::{Reply, Request, method};

use super::Gateway;
use crate::catalog::no_such_server;
use crate::guard::GuardedCatalog;

pub(super) struct ViewEndpoint {
    pub(super) gateway: Gateway,
    pub(super) view: Option<String>,
}

impl Endpoint for ViewEndpoint {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        if request.method() == method::LISTEN {
            return Box::pin(self.listen(request, caller));
        }
        match self.catalog() {
            Ok(catalog) => catalog.answer(request, caller),
            Err(error) => Box::pin(std::future::ready(Err(error))),
        }
    }
}

impl ViewEndpoint {
    fn catalog(&self) -> Result<Arc<GuardedCatalog>> {
        let generation = self.gateway.0.generation.load();
        let missing = || no_such_server(self.view.as_deref().unwrap_or_default());
        generation.views.get(&self.view).cloned().ok_or_else(missing)
    }

    /// A subscription outlasts a reload: it is opened again, and its client is told to list again.
    async fn listen(&self, request: Request, caller: Caller) -> Result<Reply> {
        let mut reloads = self.gateway.0.servers.subscribe();
        let open = |catalog: &Arc<GuardedCatalog>| {
            Call::new(Arc::new(Fixed(catalog.clone())), request.clone(), caller.principal().clone())
        };
        let mut catalog = self.catalog()?;
        let (mut call, mut is_acknowledged) = (open(&catalog), false);
        loop {
            let notification = tokio::select! {
                event = call.next() => match event {
                    Event::Notification(notification) => notification,
                    Event::Done(result) => return result,
                },
                Ok(()) = reloads.changed() => {
                    let latest = self.catalog()?;
                    if !Arc::ptr_eq(&catalog, &latest) {
                        (call, catalog) = (open(&latest), latest);
                    }
                    continue;
                }
            };
            if notification.method() == method::ACKNOWLEDGED
                && std::mem::replace(&mut is_acknowledged, true)
            {
                let agreed = Filter::of(notification.params()).unwrap_or_default();
                let lists = [Change::Tools, Change::Prompts, Change::Resources];
                let lists: Vec<_> = lists.into_iter().filter(|it| agreed.matches(it)).collect();
                for change in lists.into_iter().chain(agreed.uris.into_iter().map(Change::Resource))
                {
                    caller.notify(change.into()).await;
                }
            } else {
                caller.notify(notification).await;
            }
        }
    }
}

/// The view as it is under one configuration.
struct Fixed(Arc<GuardedCatalog>);

impl Endpoint for Fixed {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        self.0.clone().answer(request, caller)
    }
}
