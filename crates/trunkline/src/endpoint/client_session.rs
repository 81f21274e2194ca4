//! A legacy client's session, as the endpoints behind it see it: whether its client is still there,
//! and what its roots are.

use std::sync::Arc;
use std::time::Duration;

use antidote::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::ClientId;
use crate::wire::Raw;

/// How long a client whose stream has closed has to open another.
const RECONNECT_GRACE: Duration = Duration::from_secs(30);

/// Clones are the same session.
#[derive(Debug, Clone)]
pub(crate) struct ClientSession(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    id: ClientId,
    opened: Instant,
    state: Mutex<ActivityState>,
    roots: watch::Sender<RootsState>,
}

#[derive(Debug)]
struct ActivityState {
    /// The number of running requests and open streams.
    active: usize,
    last_active: Instant,
    /// Whether the last activity to end was a stream.
    has_disconnected: bool,
    has_had_stream: bool,
    calls: usize,
    ended: Option<Instant>,
}

#[derive(Debug, Default)]
struct RootsState {
    list: Option<Raw>,
    changes: u64,
    /// Whether a server waits for them outside any call.
    are_wanted: bool,
}

/// A running request or an open stream.
pub(crate) struct Activity {
    session: ClientSession,
    is_stream: bool,
}

impl ClientSession {
    pub(crate) fn new() -> Self {
        let opened = Instant::now();
        let state = ActivityState {
            active: 0,
            last_active: opened,
            has_disconnected: false,
            has_had_stream: false,
            calls: 0,
            ended: None,
        };
        let id = ClientId::new();
        Self(Arc::new(Inner { id, opened, state: Mutex::new(state), roots: Default::default() }))
    }

    pub(crate) fn id(&self) -> ClientId {
        self.0.id
    }

    /// `is_call` is false for a list, a ping and the like.
    pub(crate) fn begin_request(&self, is_call: bool) -> Activity {
        let mut state = self.0.state.lock();
        state.active += 1;
        state.calls += usize::from(is_call);
        Activity { session: self.clone(), is_stream: false }
    }

    pub(crate) fn begin_stream(&self) -> Activity {
        let mut state = self.0.state.lock();
        state.active += 1;
        state.has_had_stream = true;
        Activity { session: self.clone(), is_stream: true }
    }

    pub(crate) fn end(&self) {
        self.0.state.lock().ended.get_or_insert_with(Instant::now);
    }

    /// Whether the client itself has ended it.
    #[cfg(feature = "http")]
    pub(crate) fn is_deleted(&self) -> bool {
        self.0.state.lock().ended.is_some()
    }

    /// When the client ended the session or went idle. An idle client may still return.
    pub(crate) fn ended_at(&self, idle: Duration) -> Option<Instant> {
        let state = self.0.state.lock();
        let limit = if state.has_disconnected { idle.min(RECONNECT_GRACE) } else { idle };
        let is_silent = state.active == 0 && state.last_active.elapsed() >= limit;
        state.ended.or_else(|| is_silent.then(|| state.last_active + limit))
    }

    pub(crate) fn is_active(&self) -> bool {
        self.0.state.lock().active > 0
    }

    pub(crate) fn has_had_stream(&self) -> bool {
        self.0.state.lock().has_had_stream
    }

    /// Whether it made at most one call, and has been idle since `next` was opened. That is the
    /// only sign of a client that opens a session for each call and never ends one.
    pub(crate) fn looks_abandoned_for(&self, next: &Self) -> bool {
        let state = self.0.state.lock();
        state.active == 0 && state.calls <= 1 && state.last_active <= next.0.opened
    }

    /// The client's roots, unless it hasn't been asked yet or they have changed since.
    pub(crate) fn roots(&self) -> Option<Raw> {
        self.0.roots.borrow().list.clone()
    }

    /// The client's roots, asking for them on its stream if necessary.
    pub(crate) async fn fetch_roots(&self) -> Raw {
        self.0.roots.send_modify(|roots| roots.are_wanted = true);
        let mut changes = self.0.roots.subscribe();
        loop {
            if let Some(roots) = self.roots() {
                return roots;
            }
            let _never_closed = changes.changed().await;
        }
    }

    /// Completes when the client should be asked for its roots on its stream.
    pub(crate) async fn roots_wanted(&self) {
        let is_due = |roots: &RootsState| roots.are_wanted && roots.list.is_none();
        let _never_closed = self.0.roots.subscribe().wait_for(is_due).await.map(drop);
    }

    /// Completes at the first change of the roots after this call.
    pub(crate) fn next_roots_change(&self) -> impl Future<Output = ()> {
        let mut roots = self.0.roots.subscribe();
        let before = roots.borrow().changes;
        async move { drop(roots.wait_for(|roots| roots.changes != before).await) }
    }

    /// Call this before asking the client, and pass the answer to the closure. The answer is
    /// discarded if a change or another answer came first.
    pub(crate) fn expect_roots(&self) -> impl FnOnce(Raw) {
        let changes = self.0.roots.borrow().changes;
        move |list| {
            self.0.roots.send_modify(|roots| {
                if roots.changes == changes {
                    roots.list.get_or_insert(list);
                }
            });
        }
    }

    /// Stores an answer that arrived after its timeout.
    pub(crate) fn replace_roots(&self, list: Raw) {
        self.0.roots.send_modify(|it| (it.list, it.changes) = (Some(list), it.changes + 1));
    }

    pub(crate) fn forget_roots(&self) {
        self.0.roots.send_modify(|it| {
            *it = RootsState { changes: it.changes + 1, ..RootsState::default() }
        });
    }
}

impl PartialEq for ClientSession {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        let mut state = self.session.0.state.lock();
        state.active -= 1;
        (state.last_active, state.has_disconnected) = (Instant::now(), self.is_stream);
    }
}
