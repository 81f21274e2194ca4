//! What a listener's own sessions at servers add to a subscription: list changes, and roots.

use std::sync::Arc;

use futures_util::future::{join, join_all};
use trunkline::AskKind;
use trunkline::endpoint::Caller;
use trunkline::model::{Change, Filter};
use trunkline::wire::Request;

use super::{Catalog, Viewer};
use crate::upstream::{SessionChange, Upstream};

impl Catalog {
    /// Tells the caller of list changes in their sessions, and the servers of the caller's roots.
    /// It subscribes at once, and sends nothing until it is polled.
    pub(super) fn follow_sessions<'a>(
        &'a self,
        wanted: Filter,
        request: &Request,
        caller: &'a Caller,
        viewer: &'a Viewer,
    ) -> impl Future<Output = ()> + use<'a> {
        // A legacy client has one subscription to the lists, and another for each resource.
        let has_roots = wanted.tools && request.capabilities().answers(AskKind::Roots);
        let may_ask = |it: &&Arc<Upstream>| {
            has_roots && it.instances.allowed_asks().contains(&AskKind::Roots) && viewer.uses(it)
        };
        let askers = self.view.servers.iter().filter(may_ask);
        let roots =
            join_all(askers.map(|server| server.instances.follow_roots(caller.principal())));
        let mut changes = self.launcher.events.session_changes.subscribe();
        let lists = async move {
            loop {
                let theirs = match changes.recv().await {
                    Ok(it)
                        if wanted.matches(&it.change)
                            && Box::pin(self.concerns(&it, viewer)).await =>
                    {
                        vec![it.change]
                    }
                    Ok(_) => continue,
                    Err(_missed) => vec![Change::Tools, Change::Prompts, Change::Resources],
                };
                for change in theirs.into_iter().filter(|change| wanted.matches(change)) {
                    caller.notify(change.into()).await;
                }
            }
        };
        async { join(lists, roots).await.0 }
    }

    async fn concerns(&self, change: &SessionChange, viewer: &Viewer) -> bool {
        match self.view.server(&change.server).filter(|it| viewer.uses(it)) {
            Some(server) => server.lists.concerns(change, &viewer.principal).await,
            None => false,
        }
    }
}
