//! Subscriptions under a policy: a caller hears only of changes to what they can see.

use std::sync::Arc;

use trunkline::Result;
use trunkline::endpoint::{BoxFuture, Call, Caller, Endpoint, Event, Principal};
use trunkline::model::{Change, Filter, List};
use trunkline::wire::{Reply, Request, method};

use super::GuardedCatalog;
use crate::catalog::{Catalog, Viewer};

impl GuardedCatalog {
    pub(super) async fn listen(
        &self,
        mut request: Request,
        caller: Caller,
        viewer: Viewer,
    ) -> Result<Reply> {
        let _share = self.catalog.admit_subscription(&request, &viewer.principal)?;
        // Rarely used futures are boxed, since a stream holds this one for all its life.
        if viewer.policy().is_none() {
            return Box::pin(self.catalog.listen(request, caller, &viewer)).await;
        }
        self.catalog.require_visible(&viewer)?;
        // Rebuilt from what the guard understands, so that no extension's key reaches a server.
        let mut filter = Filter::of(request.params())?;
        for uri in std::mem::take(&mut filter.uris) {
            tokio::task::yield_now().await;
            if Box::pin(self.catalog.locate(&[List::Resources], &uri, &viewer)).await.is_ok() {
                filter.uris.insert(uri);
            }
        }
        *request.params_mut() = filter.request().params().clone();

        let principal = viewer.principal.clone();
        let mut seen = [0; List::ALL.len()];
        for (list, seen) in List::ALL.into_iter().zip(&mut seen) {
            if filter.matches(&list.change()) {
                *seen = Box::pin(self.catalog.digest(list, &viewer, principal.name())).await;
            }
        }
        drop(filter);
        let listener = Arc::new(Listener { catalog: self.catalog.clone(), viewer });
        let mut call = Call::new(listener, request, principal.clone());
        loop {
            let notification = match call.next().await {
                Event::Notification(notification) => notification,
                Event::Done(result) => return result,
            };
            let is_theirs = match Change::of(&notification) {
                Some(change) => Box::pin(self.shows(&change, &principal, &mut seen)).await,
                None => notification.method() == method::ACKNOWLEDGED,
            };
            if is_theirs {
                caller.notify(notification).await;
            }
        }
    }

    /// Judged by the policy in force now, since a subscription outlasts edits.
    async fn shows(
        &self,
        change: &Change,
        principal: &Principal,
        seen: &mut [u64; List::ALL.len()],
    ) -> bool {
        let viewer = self.guard.policy.viewer(principal);
        if let Change::Resource(uri) = change {
            return self.catalog.locate(&[List::Resources], uri, &viewer).await.is_ok();
        }
        let mut differs = false;
        for (list, seen) in
            List::ALL.into_iter().zip(seen).filter(|(list, _)| list.change() == *change)
        {
            let now = self.catalog.fresh_digest(list, &viewer).await;
            differs |= std::mem::replace(seen, now) != now;
        }
        differs
    }
}

struct Listener {
    catalog: Arc<Catalog>,
    viewer: Viewer,
}

impl Endpoint for Listener {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(self.catalog.listen(request, caller, &self.viewer))
    }
}
