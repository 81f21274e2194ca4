//! Calls to an endpoint in this process, recorded as the messages that they would be on a wire.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Result;
use crate::endpoint::{BoxFuture, Caller, Endpoint};
use crate::trace::{Parties, Recorder, Side};
use crate::wire::{Message, Reply, Request};

pub(super) struct Recorded {
    endpoint: Arc<dyn Endpoint>,
    link: Recorder,
    next_id: AtomicU64,
}

impl Recorded {
    pub(super) fn new(endpoint: Arc<dyn Endpoint>, parties: &Parties) -> Self {
        Self { endpoint, link: parties.open("in-process", ""), next_id: AtomicU64::new(1) }
    }
}

impl Endpoint for Recorded {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move {
            let id = self.next_id.fetch_add(1, Ordering::Relaxed);
            self.link.record_message(Side::Client, &Message::Request(id.into(), request.clone()));
            let result = self.endpoint.call(request, caller).await;
            let response = Message::Response(Some(id.into()), result.clone());
            self.link.record_message(Side::Server, &response);
            result
        })
    }
}
