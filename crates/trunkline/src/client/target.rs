//! [`Target`]: the kinds of server that a client can connect to.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use antidote::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::SetOnce;

use super::ConnectOptions;
use crate::endpoint::{BoxFuture, Caller, Endpoint, Principal};
use crate::legacy::outbound::{self, Established};
use crate::trace::{Recorder, Side};
use crate::transport::link::{Dialer, Label, Link, Remote};
use crate::transport::over_streams;
use crate::wire::{Message, Object, Reply, Request, method};
use crate::{Error, Limits, Program, Result};

/// A server to connect to: a [`Program`], an HTTP address, an endpoint in this process, or a pair
/// of streams. Each converts into it.
#[derive(Clone)]
pub struct Target {
    pub(super) shown: String,
    pub(crate) is_http: bool,
    transport: Transport,
}

type MakeDialer = dyn Fn(Label, Limits) -> Result<Arc<dyn Dialer>> + Send + Sync;

#[derive(Clone)]
enum Transport {
    Dial(Arc<MakeDialer>),
    InProcess(Arc<dyn Endpoint>),
}

impl Target {
    /// A server at the other end of these streams, with stdio's framing. It can be connected to once.
    pub fn streams(
        input: impl AsyncRead + Unpin + Send + 'static,
        output: impl AsyncWrite + Unpin + Send + 'static,
    ) -> Self {
        let unused = Mutex::new(Some((input, output)));
        Self::of_stream(String::new(), move |label, limit| {
            let used =
                || Error::transport(format!("{label} is on streams that carry one session only"));
            let (input, output) = unused.lock().take().ok_or_else(used)?;
            Ok(over_streams(input, output, label.clone(), limit))
        })
    }

    /// `shown` is the server's default name in messages.
    pub(crate) fn dialing(
        shown: String,
        make: impl Fn(Label, Limits) -> Result<Arc<dyn Dialer>> + Send + Sync + 'static,
    ) -> Self {
        Self { shown, is_http: false, transport: Transport::Dial(Arc::new(make)) }
    }

    pub(super) async fn establish(
        &self,
        options: &ConnectOptions,
        stop: impl Future<Output = Error>,
    ) -> Result<Established> {
        match &self.transport {
            Transport::Dial(make) => {
                outbound::establish(make(options.label.clone(), options.limits)?, options, stop)
                    .await
            }
            Transport::InProcess(endpoint) => tokio::select! {
                established = connect_in_process(endpoint.clone(), options) => established,
                error = stop => Err(error),
            },
        }
    }

    fn of_stream(
        shown: String,
        open: impl Fn(&Label, usize) -> Result<Arc<dyn Link>> + Send + Sync + 'static,
    ) -> Self {
        let open = Arc::new(open);
        Self::dialing(shown, move |label, limits| {
            let open = open.clone();
            Ok(Arc::new(move || open(&label, limits.message_size)))
        })
    }
}

impl From<Program> for Target {
    fn from(program: Program) -> Self {
        Self::of_stream(program.name(), move |label, limit| program.spawn(label, limit))
    }
}

impl From<Arc<dyn Endpoint>> for Target {
    fn from(endpoint: Arc<dyn Endpoint>) -> Self {
        Self { shown: String::new(), is_http: false, transport: Transport::InProcess(endpoint) }
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Target").field(&self.shown).finish()
    }
}

/// An endpoint in this process. A tracer gets the messages that a wire would carry.
struct InProcess {
    endpoint: Arc<dyn Endpoint>,
    recorder: Option<Recorder>,
    next_id: AtomicU64,
    closed: SetOnce<()>,
}

async fn connect_in_process(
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
