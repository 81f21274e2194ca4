//! The HTTP+SSE transport of revision 2024-11-05: one stream brings every answer, and its first
//! event says where to post.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::timeout;
use url::Url;

use super::{deliver_promptly, post_queued, receive_all};
use crate::endpoint::{BoxFuture, Caller, Endpoint};
use crate::http::client::agent::Agent;
use crate::http::client::cookies::{Cookies, Jar};
use crate::http::client::events::Events;
use crate::http::client::outgoing::Outgoing;
use crate::transport::link::{Dialer, Link, Remote, Stray};
use crate::transport::multiplexer::Multiplexer;
use crate::wire::{Message, Reply, Request};
use crate::{Error, Outcome, Result};

/// A server of a later revision may open a stream too, and stay silent on it.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);

pub(in crate::http::client) struct SseDialer(pub(in crate::http::client) Arc<Agent>);

impl Dialer for SseDialer {
    fn dial(&self) -> Result<Arc<dyn Link>> {
        let agent = self.0.clone();
        let multiplexer = Multiplexer::new(agent.label.clone(), agent.limits.message_size);
        let (inbox, jar) = (watch::Sender::new(None), Jar::default());
        let stream = Arc::new(Stream { agent, multiplexer, inbox, jar });
        tokio::spawn(stream.clone().run());
        Ok(Arc::new(SseLink(stream)))
    }
}

/// The handle that callers hold. Dropping it closes the stream.
struct SseLink(Arc<Stream>);

struct Stream {
    agent: Arc<Agent>,
    multiplexer: Arc<Multiplexer>,
    /// Where to post, once the server has said.
    inbox: watch::Sender<Option<Url>>,
    jar: Jar,
}

impl Stream {
    async fn run(self: Arc<Self>) {
        let reason = tokio::select! {
            reason = self.read() => reason,
            () = post_queued(&self.multiplexer, |body| self.deliver(body)) => {
                Error::transport(format!("the connection to {} was closed", self.agent.label))
            }
        };
        self.multiplexer.end(reason);
    }

    async fn read(&self) -> Error {
        let label = &self.agent.label;
        let broken = match timeout(ENDPOINT_TIMEOUT, self.open()).await {
            Ok(Ok(mut events)) => receive_all(&mut events, &self.agent, &self.multiplexer).await,
            Ok(Err(error)) => return error,
            Err(_) => return self.no_endpoint(),
        };
        let ended = match broken.outcome() {
            Outcome::OutcomeUnknown => format!("{label} closed the event stream"),
            _ => format!("{broken}, so the event stream was closed"),
        };
        self.agent.located(Error::transport(ended))
    }

    async fn open(&self) -> Result<Events> {
        let Agent { address, label, .. } = &*self.agent;
        let response = self.agent.send(&Outgoing::get_events().with_cookies(self.cookies())).await;
        let mut events =
            self.agent.events(response.map_err(|it| it.with_outcome(Outcome::Transport))?).await?;
        let first = events.next_event(&self.agent).await.ok();
        let named = first.filter(|(kind, _)| kind.as_deref() == Some("endpoint"));
        let inbox = named
            .and_then(|(_, url)| address.url.join(url.trim()).ok())
            .ok_or_else(|| self.no_endpoint())?;
        if inbox.origin() != address.url.origin() {
            let origin = inbox.origin().ascii_serialization();
            let message = format!("{label} wants messages posted to another origin, {origin}");
            return Err(self
                .agent
                .located(Error::protocol(message))
                .with_detail("help", "if you trust it, use that origin in the URL"));
        }
        self.inbox.send_replace(Some(inbox));
        Ok(events)
    }

    fn cookies(&self) -> Cookies<'_> {
        Cookies::OfSession(&self.jar)
    }

    fn no_endpoint(&self) -> Error {
        self.agent.located(Error::transport(format!(
            "{} didn't say where to post messages",
            self.agent.label
        )))
    }

    async fn inbox(&self) -> Result<Url> {
        let mut inbox = self.inbox.subscribe();
        let named = async { inbox.wait_for(Option::is_some).await.ok()?.clone() };
        tokio::select! {
            biased;
            reason = self.multiplexer.reason() => Err(reason),
            Some(inbox) = named => Ok(inbox),
        }
    }

    async fn deliver(&self, body: Bytes) -> Result<()> {
        let inbox = self.inbox().await?;
        deliver_promptly(&self.agent, &Outgoing::post(body).to(&inbox).with_cookies(self.cookies()))
            .await
    }

    async fn call(&self, inbox: &Url, request: Request, caller: Caller) -> Result<Reply> {
        let mut awaited = self.multiplexer.expect(&request, caller);
        let post = Outgoing::call(awaited.id, &request).to(inbox).with_cookies(self.cookies());
        let result = tokio::select! {
            Err(error) = self.agent.deliver(&post) => Err(error),
            result = awaited.answer() => result,
        };
        awaited.settle();
        result
    }
}

impl Endpoint for SseLink {
    fn call(&self, request: Request, caller: Caller) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move {
            let inbox = self.0.inbox().await?;
            self.0.multiplexer.while_open(pin!(self.0.call(&inbox, request, caller))).await
        })
    }
}

impl Remote for SseLink {
    fn closed(&self) -> BoxFuture<'_, Error> {
        Box::pin(self.0.multiplexer.reason())
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.0.multiplexer.begin_closing();
        Box::pin(async { drop(self.closed().await) })
    }
}

impl Link for SseLink {
    fn multiplexer(&self) -> &Arc<Multiplexer> {
        &self.0.multiplexer
    }

    fn send(&self, message: Message) -> BoxFuture<'_, Result<()>> {
        let mut body = Vec::new();
        message.write(&mut body);
        Box::pin(self.0.deliver(body.into()))
    }

    fn begin_session(&self, _version: &'static str, stray: Stray) {
        self.0.multiplexer.begin_session(stray);
    }
}

impl Drop for SseLink {
    fn drop(&mut self) {
        self.0.multiplexer.begin_closing();
    }
}
