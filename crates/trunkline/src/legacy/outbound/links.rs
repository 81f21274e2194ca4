//! Every link to one legacy server, from before its process starts until that is gone.
//!
//! A session knows only its current link. One that was evicted, replaced or abandoned in its
//! handshake may still run, so `legacy_sessions` is enforced here too.

use std::sync::Arc;

use antidote::Mutex;
use futures_util::future::{join_all, select_all};
use tokio::sync::oneshot;

use crate::Result;
use crate::client::ConnectOptions;
use crate::task::Task;
use crate::transport::link::{Dialer, Label, Link};
use crate::transport::multiplexer::Multiplexer;
use crate::work;

pub(super) struct Links {
    dialer: Arc<dyn Dialer>,
    label: Label,
    limit: usize,
    /// Held from the search for room until the new link is among the live ones.
    turn: Arc<tokio::sync::Mutex<()>>,
    opened: Mutex<Opened>,
}

#[derive(Default)]
struct Opened {
    live: Vec<Arc<Multiplexer>>,
    /// Sessions that the server has ended. Calls may still be finishing on them.
    forgotten: Vec<Arc<Multiplexer>>,
    is_closed: bool,
}

impl Links {
    pub(super) fn new(
        dialer: Arc<dyn Dialer>,
        first: &dyn Link,
        options: &ConnectOptions,
    ) -> Arc<Self> {
        let opened =
            Mutex::new(Opened { live: vec![first.multiplexer().clone()], ..Opened::default() });
        let (label, limit) = (options.label.clone(), options.limits.legacy_sessions.max(1));
        Arc::new(Self { dialer, label, limit, turn: Arc::default(), opened })
    }

    pub(super) async fn dial(self: &Arc<Self>) -> Result<Arc<dyn Link>> {
        let (links, (sender, dialed)) = (self.clone(), oneshot::channel());
        // In a task, since a call that isn't being polled would keep the turn from all others.
        let _dialing = Task::spawn(async move { drop(sender.send(links.dial_in_turn().await)) });
        dialed.await.map_err(|_| self.label.closed())?
    }

    /// Stops counting a session that the server no longer knows.
    pub(super) fn forget(&self, link: &dyn Link) {
        let Opened { live, forgotten, .. } = &mut *self.opened.lock();
        forgotten.retain(|it| it.ending().is_none());
        forgotten.extend(live.extract_if(.., |it| Arc::ptr_eq(it, link.multiplexer())));
    }

    /// Closes every link at once. The future completes when the last has ended.
    pub(super) fn close(&self) -> impl Future<Output = ()> {
        self.begin_closing();
        async {
            // A process may be starting.
            drop(self.turn.lock().await);
            join_all(self.begin_closing().iter().map(|it| it.reason())).await;
        }
    }

    fn begin_closing(&self) -> Vec<Arc<Multiplexer>> {
        let mut opened = self.opened.lock();
        opened.is_closed = true;
        let all = opened.live.iter().chain(&opened.forgotten);
        all.inspect(|it| it.begin_closing()).cloned().collect()
    }

    async fn dial_in_turn(self: Arc<Self>) -> Result<Arc<dyn Link>> {
        // A closing process may hold a lock or a port that the new one needs.
        let mut closing = self.live();
        let is_full = closing.len() >= self.limit;
        closing.retain(|it| *it.closing.borrow());
        join_all(closing.iter().map(|it| until_gone(it, is_full))).await;

        let turn = self.turn.clone().lock_owned().await;
        while let Some(live) = Some(self.live()).filter(|live| live.len() >= self.limit) {
            select_all(live.iter().map(|it| Box::pin(until_gone(it, true)))).await;
        }
        if self.opened.lock().is_closed {
            return Err(self.label.closed());
        }
        let links = self.clone();
        let count = move |link: &dyn Link| {
            links.opened.lock().live.push(link.multiplexer().clone());
            drop(turn);
        };
        dial(self.dialer.clone(), &self.label, count).await
    }

    fn live(&self) -> Vec<Arc<Multiplexer>> {
        let live = &mut self.opened.lock().live;
        live.retain(|it| it.ending().is_none());
        live.clone()
    }
}

/// Opens a link. Starting a process takes milliseconds, so another thread does that. `on_open` gets
/// the link even if the future is dropped meanwhile.
pub(super) async fn dial(
    dialer: Arc<dyn Dialer>,
    label: &Label,
    on_open: impl FnOnce(&dyn Link) + Send + 'static,
) -> Result<Arc<dyn Link>> {
    let is_process = dialer.is_stream();
    let dial = move || dialer.dial().inspect(|link| on_open(&**link));
    if is_process { work::offload_start(&format!("starts of {label}"), dial).await } else { dial() }
}

async fn until_gone(link: &Multiplexer, is_in_the_way: bool) {
    if is_in_the_way {
        let mut closing = link.closing.subscribe();
        tokio::select! {
            _ = link.reason() => {}
            () = async { drop(closing.wait_for(|it| *it).await) } => link.hurry(),
        }
    }
    link.reason().await;
}
