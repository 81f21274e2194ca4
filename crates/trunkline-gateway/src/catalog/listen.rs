//! `subscriptions/listen`.
//!
//! List changes come from the gateway itself, which gets each once and invalidates its cache
//! before it tells anyone. The rest of a filter goes to its server, as the principal who asked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all, join3};
use tokio::sync::broadcast::error::TryRecvError;
use trunkline::endpoint::{BoxFuture, Caller, Principal};
use trunkline::model::{Change, Filter, List};
use trunkline::time::timeout;
use trunkline::wire::{Notification, Object, Reply, Request, method};
use trunkline::{AskKind, Error, Outcome, Result, Share};

use super::{Catalog, Viewer, uri};
use crate::upstream::{SessionChange, Subscription, Upstream};

/// How long an acknowledgement waits for a server. A slower one is subscribed to afterwards.
const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(5);
/// The size of a request to subscribe. Its filter is held several times, for as long as it lasts.
const MAX_REQUEST: usize = 256 << 10;
pub(super) const MAX_ALL_FILTERS: usize = 8 << 20;
/// What a filter's every URI counts beside its text.
const BYTES_PER_URI: usize = 64;
/// So much of a filter is part of what any subscription costs, and those are limited in number.
const FREE_BYTES: usize = 512;
const LIST_KEYS: [&str; 3] = ["toolsListChanged", "promptsListChanged", "resourcesListChanged"];

/// The resources of one server that a client wants: the server's URI, and the client's for it.
struct ServerUris {
    server: Arc<Upstream>,
    uris: BTreeSet<(String, String)>,
}

impl Catalog {
    /// Counts a subscription's filter against the principal's share, until the result is dropped.
    pub(crate) fn admit_subscription(
        &self,
        request: &Request,
        principal: &Principal,
    ) -> Result<Option<Share>> {
        if request.size() > MAX_REQUEST {
            return Err(Error::invalid_params(format!(
                "This subscription is past the gateway's limit of {} KiB. Split it, or subscribe to \
                 a URI above the others.",
                MAX_REQUEST >> 10
            )));
        }
        let filter = request.params().get("notifications").map_or("", |it| it.json());
        let bytes = filter.len() + BYTES_PER_URI * filter.matches(',').count();
        let Some(bytes) = bytes.checked_sub(FREE_BYTES) else { return Ok(None) };
        self.caches.filters.take(principal, bytes).map(Some).map_err(|_| {
            let message = format!(
                "This subscription is past the caller's share of the gateway's {} MiB for the URIs \
                 of all subscriptions. Close another, or subscribe to fewer.",
                MAX_ALL_FILTERS >> 20
            );
            Error::invalid_params(message).with_outcome(Outcome::Denied)
        })
    }

    pub(crate) async fn listen(
        &self,
        request: Request,
        caller: Caller,
        viewer: &Viewer,
    ) -> Result<Reply> {
        let wanted = Filter::of(request.params())?;
        let mut lists = wanted.clone();
        lists.uris.clear();
        // A legacy client has one subscription to the lists, and another for each resource.
        let has_roots = lists.tools && request.capabilities().answers(AskKind::Roots);
        let askers =
            if has_roots { Box::pin(self.may_ask_for_roots(viewer)).await } else { Vec::new() };
        let sessions = Box::pin(self.follow_sessions(lists, &askers, &caller, viewer));
        let listening: BoxFuture<'_, ()> = match self.view.only_server() {
            Some(server) => {
                Box::pin(listen_to_only_server(server, wanted, request, &caller, sessions))
            }
            None => Box::pin(self.listen_to_all(wanted, request, &caller, viewer, sessions)),
        };
        tokio::select! {
            () = listening => {}
            () = self.launcher.events.shutdown.cancelled() => {}
        }
        Ok(Reply::complete(Object::new()))
    }

    async fn listen_to_all(
        &self,
        mut agreed: Filter,
        request: Request,
        caller: &Caller,
        viewer: &Viewer,
        sessions: impl Future<Output = ()>,
    ) {
        let uris = std::mem::take(&mut agreed.uris);
        let mut lists = self.launcher.events.list_changes.watch(agreed.clone());
        let groups = Box::pin(self.group_by_server(uris, viewer)).await;
        let opened = join_all(groups.values().map(|it| it.subscribe(&request, caller))).await;
        let mut relays = Vec::new();
        for (group, (subscription, uris)) in groups.values().zip(opened) {
            if !uris.is_empty() {
                agreed.uris.extend(uris);
                relays.push(subscription.relay(|it| group.deliver(it, caller)));
            }
        }
        caller.notify(agreed.acknowledgement()).await;
        join3(sessions, lists.relay::<()>(caller), join_all(relays)).await;
    }

    /// A URI that leads to no server is left out, as the acknowledgement will show.
    async fn group_by_server(
        &self,
        uris: BTreeSet<String>,
        viewer: &Viewer,
    ) -> BTreeMap<String, ServerUris> {
        let mut groups = BTreeMap::new();
        for asked in uris {
            tokio::task::yield_now().await;
            let located = self.locate(&[List::Resources], &asked, viewer).await;
            if let Ok((server, original)) = located {
                let group = groups.entry(server.name().to_owned());
                let group = group.or_insert(ServerUris { server, uris: BTreeSet::new() });
                group.uris.insert((original, asked));
            }
        }
        groups
    }

    async fn may_ask_for_roots(&self, viewer: &Viewer) -> Vec<Arc<Upstream>> {
        let may_ask = |it: &&Arc<Upstream>| it.instances.allowed_asks().contains(&AskKind::Roots);
        viewer.used(self.view.servers.iter().filter(may_ask).cloned().collect()).await
    }

    /// Tells the caller of list changes in their sessions, and the `askers` of the caller's roots.
    /// It subscribes at once, and sends nothing until it is polled.
    fn follow_sessions<'a>(
        &'a self,
        wanted: Filter,
        askers: &'a [Arc<Upstream>],
        caller: &'a Caller,
        viewer: &'a Viewer,
    ) -> impl Future<Output = ()> + use<'a> {
        let roots =
            join_all(askers.iter().map(|server| server.instances.follow_roots(caller.principal())));
        let mut changes = self.launcher.events.session_changes.subscribe();
        let mut signals = self.launcher.events.session_signals.watch(wanted.clone());
        let lists = async move {
            loop {
                let theirs = match changes.try_recv() {
                    Err(TryRecvError::Empty | TryRecvError::Closed) => {
                        signals.next().await;
                        continue;
                    }
                    Ok(it) if !wanted.matches(&it.change) => continue,
                    Ok(it) if Box::pin(self.concerns(&it, viewer)).await => vec![it.change],
                    Ok(_) => continue,
                    Err(TryRecvError::Lagged(_)) => {
                        vec![Change::Tools, Change::Prompts, Change::Resources]
                    }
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

impl ServerUris {
    /// Also returns the client's URIs that it may count on.
    async fn subscribe(&self, request: &Request, caller: &Caller) -> (Subscription, Vec<String>) {
        let mut wanted = Filter::default();
        wanted.uris.extend(self.uris.iter().map(|(original, _)| original.clone()));
        let mut request = request.clone();
        *request.params_mut() = wanted.request().params().clone();
        let (subscription, agreed) = open(&self.server, request, caller).await;
        let agreed = Filter::of(&Object::new().with("notifications", agreed)).unwrap_or_default();
        let uris = self.uris.iter().filter(|(original, _)| agreed.uris.contains(original));
        (subscription, uris.map(|(_, asked)| asked.clone()).collect())
    }

    /// An update has the URI as the client spelt it. One for a resource below that is qualified.
    async fn deliver(&self, notification: Notification, caller: &Caller) {
        let Some(Change::Resource(updated)) = Change::of(&notification) else { return };
        let from_here = self.uris.range((updated.clone(), String::new())..);
        let exact = from_here.take_while(|(original, _)| *original == updated);
        let mut spellings: Vec<_> = exact.map(|(_, asked)| asked.clone()).collect();
        if spellings.is_empty() {
            spellings.push(uri::qualify(self.server.name(), &updated));
        }
        for spelling in spellings {
            let mut notification = notification.clone();
            notification.params_mut().insert("uri", spelling);
            caller.notify(notification).await;
        }
    }
}

/// Keys of the filter that the gateway doesn't know pass too, and so does what they bring.
async fn listen_to_only_server(
    server: &Arc<Upstream>,
    mut wanted: Filter,
    mut request: Request,
    caller: &Caller,
    sessions: impl Future<Output = ()>,
) {
    server.instances.settled().await;
    wanted.uris.clear();
    let discovery = server.instances.discovery();
    let lists = discovery.map(|it| it.supported_changes(&wanted)).unwrap_or(wanted);
    let mut agreed = lists.acknowledgement().params().object("notifications").unwrap_or_default();
    let mut lists = server.lists.changes.watch(lists);

    let mut rest = request.params().object("notifications").unwrap_or_default();
    for key in LIST_KEYS {
        rest.remove(key);
    }
    let mut relay = None;
    if !rest.is_empty() {
        request.params_mut().insert("notifications", rest);
        let (subscription, theirs) = Box::pin(open(server, request, caller)).await;
        relay = (!theirs.is_empty()).then(|| subscription.relay(|it| caller.notify(it)));
        let theirs = theirs.iter().filter(|(key, _)| !LIST_KEYS.contains(key));
        theirs.for_each(|(key, value)| agreed.insert(key.to_owned(), value.clone()));
    }
    let params = Object::new().with("notifications", agreed);
    caller.notify(Notification::new(method::ACKNOWLEDGED, params)).await;
    join3(sessions, lists.relay::<()>(caller), join_all(relay)).await;
}

/// Also returns the filter that the client may count on: what the server agreed to, nothing if it
/// refused, and everything if it can't answer now.
async fn open(server: &Arc<Upstream>, request: Request, caller: &Caller) -> (Subscription, Object) {
    let wanted = request.params().object("notifications").unwrap_or_default();
    let mut subscription = Subscription::new(&server.instances, &request, caller.principal());
    let agreed = match timeout(SUBSCRIBE_TIMEOUT, subscription.open()).await {
        Ok(Ok(agreed)) => agreed,
        Ok(Err(error)) if error.code().is_some() => Object::new(),
        Ok(Err(_)) | Err(_) => wanted,
    };
    (subscription, agreed)
}
