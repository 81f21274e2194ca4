//! Connecting to an endpoint in this process. A tracer gets the messages that a wire would carry.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::SetOnce;

use super::ConnectOptions;
use crate::endpoint::{BoxFuture, Caller, Endpoint, Principal};
use crate::legacy::outbound::Established;
use crate::trace::{Recorder, Side};
use crate::transport::link::Remote;
use crate::wire::{Message, Object, Reply, Request, method};
use crate::{Error, Result};

struct InProcess {
    endpoint: Arc<dyn Endpoint>,
    recorder: Option<Recorder>,
    next_id: AtomicU64,
    closed: SetOnce<()>,
}

pub(super) async fn connect(
    endpoint: Arc<dyn Endpoint>,
    options: &ConnectOptions,
) -> Result<Established> {
    let recorder = options.label.trace.as_ref().map(|it| it.open("in-process", ""));
    let server = InProcess { endpoint, recorder, next_id: 1.into(), closed: SetOnce::new() };
    let discover = options.request(method::DISCOVER, Object::new());
    let discovery = server.send(discover, Caller::new(Principal::local())).await?;
    Ok(Established::modern(Arc::new(server), Object::from(discovery).into()))
}

impl InProcess {
    async fn send(&self, request: Request, caller: Caller) -> Result<Reply> {
        let Some(recorder) = &self.recorder else {
            return self.endpoint.call(request, caller).await;
        };
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        recorder.record_message(Side::Client, &Message::Request(id.into(), request.clone()));
        let result = self.endpoint.call(request, caller).await;
        recorder.record_message(Side::Server, &Message::Response(Some(id.into()), result.clone()));
        result
    }
}

impl Endpoint for InProcess {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move {
            tokio::select! {
                biased;
                reason = self.closed() => Err(reason),
                result = self.send(request, caller) => result,
            }
        })
    }
}

impl Remote for InProcess {
    fn closed(&self) -> BoxFuture<'_, Error> {
        Box::pin(async {
            self.closed.wait().await;
            Error::transport("the connection is closed")
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        let _ = self.closed.set(());
        Box::pin(async {})
    }
}
