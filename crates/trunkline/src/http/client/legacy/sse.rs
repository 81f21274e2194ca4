//! The HTTP+SSE transport of revision 2024-11-05: one stream brings every answer, and its first
//! event says where to post.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::SetOnce;
use url::Url;

use super::{closed, post_queued, receive_all};
use crate::endpoint::{BoxFuture, Caller, Endpoint};
use crate::http::client::cookies::{Cookies, Jar};
use crate::http::client::event_stream::EventStream;
use crate::http::client::http_client::HttpClient;
use crate::http::client::outgoing::Outgoing;
use crate::time::timeout;
use crate::transport::link::{Dialer, Link};
use crate::transport::multiplexer::Multiplexer;
use crate::wire::{Message, Reply, Request};
use crate::{Error, Outcome, Result};

/// A server of a later revision may open a stream too, and stay silent on it.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct SseDialer(pub(crate) Arc<HttpClient>);

impl Dialer for SseDialer {
    fn dial(&self) -> Result<Arc<dyn Link>> {
        let client = self.0.clone();
        let multiplexer = Multiplexer::new(client.label.clone(), client.limits.message_size);
        let (post_url, jar) = (SetOnce::new(), Jar::default());
        let stream = Arc::new(SseConnection { client, multiplexer, post_url, jar });
        tokio::spawn(stream.clone().run());
        Ok(Arc::new(SseTransport(stream)))
    }
}

/// The handle that callers hold. Dropping it closes the stream.
struct SseTransport(Arc<SseConnection>);

struct SseConnection {
    client: Arc<HttpClient>,
    multiplexer: Arc<Multiplexer>,
    /// From the `endpoint` event, once it has come.
    post_url: SetOnce<Url>,
    jar: Jar,
}

impl SseConnection {
    async fn run(self: Arc<Self>) {
        let reason = tokio::select! {
            reason = self.read() => reason,
            () = post_queued(&self.multiplexer, |body| self.deliver(body)) => closed(&self.client),
        };
        self.multiplexer.end(reason);
    }

    async fn read(&self) -> Error {
        let label = &self.client.label;
        let broken = match timeout(ENDPOINT_TIMEOUT, self.open()).await {
            Ok(Ok(mut events)) => receive_all(&mut events, &self.multiplexer).await,
            Ok(Err(error)) => return error,
            Err(_) => return self.no_endpoint(),
        };
        let ended = match broken.outcome() {
            Outcome::OutcomeUnknown => format!("{label} closed the event stream"),
            _ => format!("{broken}, so the event stream was closed"),
        };
        self.client.with_url(Error::transport(ended))
    }

    async fn open(&self) -> Result<EventStream<'_>> {
        let HttpClient { address, label, .. } = &*self.client;
        let response = self.client.send(&self.prepare(Outgoing::get_events(), None)).await;
        let mut events =
            self.client.events(response.map_err(|it| it.with_outcome(Outcome::Transport))?).await?;
        let first = events.next_event().await.ok();
        let named = first.filter(|(kind, _)| kind.as_deref() == Some("endpoint"));
        let post_url = named
            .and_then(|(_, url)| address.url.join(url.trim()).ok())
            .ok_or_else(|| self.no_endpoint())?;
        if post_url.origin() != address.url.origin() {
            let origin = post_url.origin().ascii_serialization();
            let message = format!("{label} wants messages posted to another origin, {origin}");
            let help = "if you trust it, use that origin in the URL";
            return Err(self.client.with_url(Error::protocol(message)).with_detail("help", help));
        }
        let _opened_once = self.post_url.set(post_url);
        Ok(events)
    }

    fn prepare<'a>(&'a self, outgoing: Outgoing<'a>, url: Option<&'a Url>) -> Outgoing<'a> {
        Outgoing { url, cookies: Some(Cookies::OfSession(&self.jar)), ..outgoing }
    }

    fn no_endpoint(&self) -> Error {
        let message = format!("{} didn't say where to post messages", self.client.label);
        self.client.with_url(Error::transport(message))
    }

    async fn post_url(&self) -> Result<&Url> {
        tokio::select! {
            biased;
            reason = self.multiplexer.reason() => Err(reason),
            post_url = self.post_url.wait() => Ok(post_url),
        }
    }

    async fn deliver(&self, body: Bytes) -> Result<()> {
        let post_url = self.post_url().await?;
        self.client.deliver_with_timeout(&self.prepare(Outgoing::post(body), Some(post_url))).await
    }

    async fn call(&self, post_url: &Url, request: Request, caller: Caller) -> Result<Reply> {
        let mut awaited = self.multiplexer.expect(&request, caller.clone());
        let post =
            self.prepare(Outgoing::call(awaited.id, &request, caller.principal()), Some(post_url));
        let result = tokio::select! {
            Err(error) = self.client.deliver(&post) => Err(error),
            result = awaited.answer() => result,
        };
        awaited.settle();
        result
    }
}

impl Endpoint for SseTransport {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move {
            let post_url = self.0.post_url().await?;
            self.0.multiplexer.while_open(pin!(self.0.call(post_url, request, caller))).await
        })
    }
}

impl Link for SseTransport {
    fn multiplexer(&self) -> &Arc<Multiplexer> {
        &self.0.multiplexer
    }

    fn send(&self, message: Message) -> BoxFuture<'_, Result<()>> {
        let mut body = Vec::new();
        message.write(&mut body);
        Box::pin(self.0.deliver(body.into()))
    }
}

impl Drop for SseTransport {
    fn drop(&mut self) {
        self.0.multiplexer.begin_closing();
    }
}
