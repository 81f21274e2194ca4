//! Every link that a bridge has opened, so that closing it leaves none behind.
//!
//! A seat knows only its current link. One that was evicted, replaced or given up in the middle of
//! its handshake may still be a running process.

use std::sync::Arc;

use antidote::Mutex;
use futures_util::future::join_all;

use crate::transport::link::{Dialer, Label, Link};
use crate::transport::multiplexer::Multiplexer;
use crate::{Error, Result};

pub(super) struct Links {
    dialer: Arc<dyn Dialer>,
    label: Label,
    opened: Mutex<Opened>,
}

struct Opened {
    unended: Vec<Arc<Multiplexer>>,
    is_closed: bool,
}

impl Links {
    pub(super) fn new(dialer: Arc<dyn Dialer>, first: &dyn Link, label: Label) -> Self {
        let opened = Opened { unended: vec![first.multiplexer().clone()], is_closed: false };
        Self { dialer, label, opened: Mutex::new(opened) }
    }

    pub(super) fn is_stream(&self) -> bool {
        self.dialer.is_stream()
    }

    pub(super) fn closed(&self) -> Error {
        Error::transport(format!("{} is closed", self.label))
    }

    /// Waits first for the links that are closing, since one may hold what the new one needs.
    pub(super) async fn dial(&self) -> Result<Arc<dyn Link>> {
        let mut closing = self.opened.lock().unended.clone();
        closing.retain(|it| *it.closing.borrow());
        join_all(closing.iter().map(|it| it.reason())).await;
        let mut opened = self.opened.lock();
        if opened.is_closed {
            return Err(self.closed());
        }
        let link = self.dialer.dial()?;
        opened.unended.retain(|it| it.ending().is_none());
        opened.unended.push(link.multiplexer().clone());
        Ok(link)
    }

    /// Closes every link at once. The future completes when the last has ended.
    pub(super) fn close(&self) -> impl Future<Output = ()> + use<> {
        let mut opened = self.opened.lock();
        opened.is_closed = true;
        let unended = opened.unended.clone();
        unended.iter().for_each(|it| it.begin_closing());
        async move { drop(join_all(unended.iter().map(|it| it.reason())).await) }
    }
}
