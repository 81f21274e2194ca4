//! Every link to one legacy server, so that closing the connection leaves no process behind.
//!
//! A session knows only its current link. One that was evicted, replaced or abandoned during its
//! handshake may still be a running process.

use std::sync::Arc;

use antidote::Mutex;
use futures_util::future::join_all;

use crate::Result;
use crate::transport::link::{Dialer, Label, Link};
use crate::transport::multiplexer::Multiplexer;

pub(super) struct Links {
    dialer: Arc<dyn Dialer>,
    label: Label,
    opened: Mutex<LiveLinks>,
}

struct LiveLinks {
    live: Vec<Arc<Multiplexer>>,
    is_closed: bool,
}

impl Links {
    pub(super) fn new(dialer: Arc<dyn Dialer>, first: &dyn Link, label: Label) -> Self {
        let opened = LiveLinks { live: vec![first.multiplexer().clone()], is_closed: false };
        Self { dialer, label, opened: Mutex::new(opened) }
    }

    /// First waits for links that are closing, since one may hold a lock or a port that the new one
    /// needs.
    pub(super) async fn dial(&self) -> Result<Arc<dyn Link>> {
        let mut closing = self.opened.lock().live.clone();
        closing.retain(|it| *it.closing.borrow());
        join_all(closing.iter().map(|it| it.reason())).await;
        let mut opened = self.opened.lock();
        if opened.is_closed {
            return Err(self.label.closed());
        }
        let link = self.dialer.dial()?;
        opened.live.retain(|it| it.ending().is_none());
        opened.live.push(link.multiplexer().clone());
        Ok(link)
    }

    /// Closes every link at once. The future completes when the last has ended.
    pub(super) fn close(&self) -> impl Future<Output = ()> + use<> {
        let mut opened = self.opened.lock();
        opened.is_closed = true;
        let live = opened.live.clone();
        live.iter().for_each(|it| it.begin_closing());
        async move { drop(join_all(live.iter().map(|it| it.reason())).await) }
    }
}
