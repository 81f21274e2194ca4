//! One configuration at work, and the endpoints that always lead to the latest.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::watch;
use trunkline::Result;
use trunkline::endpoint::{BoxFuture, Call, Caller, Endpoint, Event};
use trunkline::model::{Change, Filter};
use trunkline::wire::{Reply, Request, method};

use super::Stop;
use crate::catalog::{Catalog, Naming, no_such_server};
use crate::config::Config;
use crate::guard::{Guard, Rules};
use crate::upstream::Upstream;

pub(crate) type Servers = Arc<[Arc<Upstream>]>;

pub(super) struct Generation {
    pub(super) config: Arc<Config>,
    pub(super) merged: Arc<Guard>,
    pub(super) alone: HashMap<String, Arc<Guard>>,
}

pub(super) struct Current {
    pub(super) generation: ArcSwap<Generation>,
    /// Sent after `generation` has changed.
    pub(super) servers: watch::Sender<Servers>,
}

impl Generation {
    /// What hasn't changed since the one `before` is taken over, so its subscribers notice nothing.
    pub(super) fn new(
        config: Config,
        servers: &[Arc<Upstream>],
        rules: &Arc<Rules>,
        stop: &Arc<Stop>,
        before: Option<&Self>,
    ) -> Self {
        let guard = |servers: &[Arc<Upstream>], naming, old: Option<&Arc<Guard>>| {
            let has_them = |old: &&Arc<Guard>| {
                old.catalog.servers().iter().map(Arc::as_ptr).eq(servers.iter().map(Arc::as_ptr))
            };
            if let Some(old) = old.filter(has_them).filter(|old| Arc::ptr_eq(&old.rules, rules)) {
                return old.clone();
            }
            let catalog = Arc::new(Catalog::new(servers.to_vec(), naming, stop.clone()));
            Arc::new(Guard { catalog, rules: rules.clone() })
        };
        let alone = |server: &Arc<Upstream>| {
            let old = before.and_then(|before| before.alone.get(server.name()));
            (server.name().to_owned(), guard(std::slice::from_ref(server), Naming::Own, old))
        };
        Self {
            config: Arc::new(config),
            alone: servers.iter().map(alone).collect(),
            merged: guard(servers, Naming::Merged, before.map(|before| &before.merged)),
        }
    }
}

/// The catalog, or one server, under whichever configuration is in force when a request comes.
pub(super) struct Latest {
    pub(super) current: Arc<Current>,
    pub(super) server: Option<String>,
}

impl Endpoint for Latest {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        if request.method() == method::LISTEN {
            return Box::pin(self.listen(request, caller));
        }
        match self.guard() {
            Ok(guard) => guard.answer(request, caller),
            Err(error) => Box::pin(std::future::ready(Err(error))),
        }
    }
}

impl Latest {
    fn guard(&self) -> Result<Arc<Guard>> {
        let generation = self.current.generation.load();
        match &self.server {
            None => Ok(generation.merged.clone()),
            Some(name) => generation.alone.get(name).cloned().ok_or_else(|| no_such_server(name)),
        }
    }

    /// A subscription outlasts a reload: it is made again, and its client told to look again.
    async fn listen(&self, request: Request, caller: Caller) -> Result<Reply> {
        let mut reloads = self.current.servers.subscribe();
        let open = |guard: &Arc<Guard>| {
            Call::new(Arc::new(Fixed(guard.clone())), request.clone(), caller.principal().clone())
        };
        let mut guard = self.guard()?;
        let (mut call, mut is_acknowledged) = (open(&guard), false);
        loop {
            let notification = tokio::select! {
                event = call.next() => match event {
                    Event::Notification(notification) => notification,
                    Event::Done(result) => return result,
                },
                Ok(()) = reloads.changed() => {
                    let latest = self.guard()?;
                    if !Arc::ptr_eq(&guard, &latest) {
                        (call, guard) = (open(&latest), latest);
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

/// One configuration's guard.
struct Fixed(Arc<Guard>);

impl Endpoint for Fixed {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        self.0.clone().answer(request, caller)
    }
}
