//! Builds calls from a trace's records, by pairing each request with its response.

mod channel;
mod message;
mod rounds;

use std::collections::{BTreeMap, HashMap, VecDeque};

use tokio::sync::OnceCell;
use trunkline::model::Capabilities;
use trunkline::trace::{Event, Record, Side};
use trunkline::wire::{Notification, Object, Raw, Reply, Request, code, method};
use trunkline::{Era, Result};

use self::channel::{Channel, Sessions, push_bounded};
use self::message::{ClientRequest, Message};
use self::rounds::{OpenAsk, RetryKey};
use super::legacy::LegacyTranslator;
use super::recording::{Call, Round};
use crate::protocol::{INITIALIZE, unbatch};

/// About what a kept message takes besides its text.
const OVERHEAD: usize = 1024;

#[derive(Default)]
pub(super) struct Pairing {
    translator: OnceCell<LegacyTranslator>,
    sessions: Sessions,
    /// By the order in which they began.
    calls: BTreeMap<usize, Call>,
    begun: usize,
    open: VecDeque<OpenRequest>,
    /// A legacy server's requests that the client hasn't answered yet.
    asked: VecDeque<OpenAsk>,
    /// Calls whose retry is to come.
    waiting: HashMap<RetryKey, Vec<usize>>,
    /// The client's capabilities, from the last `initialize`.
    capabilities: Capabilities,
    last_tool_call: Option<usize>,
    incomplete: usize,
    /// About how many bytes it holds.
    pub(super) size: usize,
}

struct OpenRequest {
    call: usize,
    id: Raw,
    channel: Channel,
    /// Its progress token.
    token: Option<Raw>,
    may_ask: bool,
    status: Option<u16>,
    notifications: Vec<Notification>,
    /// The bytes that are freed if it is never answered.
    size: usize,
}

impl Pairing {
    pub(super) async fn take(&mut self, record: Record) {
        let channel = self.sessions.of(&record);
        match record.event {
            Event::Message(json) => {
                for json in unbatch(&json) {
                    let Some(message) = Message::read(&json) else { continue };
                    let size = json.json().len() + OVERHEAD;
                    self.on_message(message, record.from, &channel, size).await;
                }
            }
            Event::Response { status, .. } => {
                let here = self.open.iter_mut().filter(|it| it.channel.shares_exchange(&channel));
                here.for_each(|open| open.status = Some(status));
            }
            Event::Unsent(_) => self.abandon_where(|open| channel.contains(&open.channel)),
            // In a session the answer may still come, on a stream that is resumed.
            Event::End(_) if channel.is_in_session() => {}
            // A client that has closed its side of a stream may still get its answers.
            Event::End(_) if record.from == Side::Server || record.exchange.is_some() => {
                self.abandon_where(|open| channel.contains(&open.channel));
            }
            _ => {}
        }
    }

    /// The calls, and how many requests were left out.
    pub(super) fn finish(mut self) -> (Vec<Call>, usize) {
        self.abandon_where(|_| true);
        (self.calls.into_values().collect(), self.incomplete)
    }

    async fn on_message(&mut self, message: Message, from: Side, channel: &Channel, size: usize) {
        match (from, message) {
            (Side::Client, Message::Request { id, method, params }) => {
                self.on_request(id, ClientRequest::new(&method, params), channel, size);
            }
            (Side::Client, Message::Notification(it)) if it.method() == method::CANCELLED => {
                let id = it.params().get("requestId");
                self.abandon_where(|open| {
                    Some(&open.id) == id && open.channel.shares_session(channel)
                });
            }
            (Side::Client, Message::Response { id: Some(id), response: Ok(answer) }) => {
                self.on_answer(&id, answer, channel, size);
            }
            (Side::Client, _) => {}
            (Side::Server, Message::Request { id, method, params }) => {
                self.on_ask(id, &method, params, channel, size);
            }
            (Side::Server, Message::Notification(it)) => self.on_notification(it, channel, size),
            (Side::Server, Message::Response { id, response }) => {
                let is_its = |open: &OpenRequest| match &id {
                    Some(id) => open.id == *id,
                    None => open.channel.shares_exchange(channel),
                };
                if let Some(open) = self.find(channel, is_its).and_then(|at| self.open.remove(at)) {
                    self.on_response(open, response, size).await;
                }
            }
        }
    }

    fn on_request(&mut self, id: Raw, sent: ClientRequest, channel: &Channel, size: usize) {
        let ClientRequest { mut request, era, token } = sent;
        match request.method() {
            INITIALIZE => {
                let declared = request.params().object("capabilities").unwrap_or_default();
                self.capabilities = declared.into();
            }
            // Whoever serves the recording answers these itself.
            other if other == method::LISTEN || method::is_legacy_only(other) => return,
            _ => {}
        }
        if era == Era::Legacy {
            request.set_capabilities(self.capabilities.clone());
        }
        let may_ask = !request.name().is_empty();
        // The request is stored twice: once more as the key that finds the call.
        let size = 2 * size;
        let call = match self.resume(&request, era) {
            Some(call) => call,
            None if request.params().get("requestState").is_some() => {
                self.incomplete += 1;
                return;
            }
            None => self.begin(request, era),
        };
        self.size += size;
        let (channel, notifications) = (channel.clone(), Vec::new());
        let open =
            OpenRequest { call, id, channel, token, may_ask, status: None, notifications, size };
        if let Some(oldest) = push_bounded(&mut self.open, open) {
            self.abandon(oldest);
        }
    }

    fn begin(&mut self, request: Request, era: Era) -> usize {
        self.begun += 1;
        if request.method() == method::CALL_TOOL {
            self.last_tool_call = Some(self.begun);
        }
        let call = Call { request, era, rounds: Vec::new(), changes: Vec::new() };
        self.calls.insert(self.begun, call);
        self.begun
    }

    async fn on_response(&mut self, open: OpenRequest, response: Result<Reply>, size: usize) {
        let Some(call) = self.calls.get_mut(&open.call) else { return };
        let is_handshake = matches!(call.request.method(), INITIALIZE | method::DISCOVER);
        let is_refusal = response.as_ref().is_err_and(|error| {
            matches!(error.code(), Some(code::HEADER_MISMATCH | code::UNSUPPORTED_VERSION))
                || open.status.is_some_and(|it| it == 401 || (it >= 400 && call.era == Era::Legacy))
        });
        let response = match response {
            _ if is_refusal && !is_handshake => return self.abandon(open),
            Ok(initialized) if call.request.method() == INITIALIZE => {
                let capabilities = call.request.capabilities();
                call.request = Request::new(method::DISCOVER, Object::new());
                call.request.set_capabilities(capabilities);
                LegacyTranslator::discovery(initialized).await
            }
            response if is_handshake || call.era == Era::Modern => response,
            response => match self.translator.get_or_try_init(LegacyTranslator::new).await {
                Ok(translator) => translator.translate(&call.request, response).await,
                Err(error) => Err(error),
            },
        };
        if is_handshake && response.is_err() {
            // A refused handshake is only how a client learns the server's era.
            return self.forget(&open);
        }
        let round = Round { notifications: open.notifications, response, answers: None };
        if let Some(reply) = round.input_required() {
            let retry = RetryKey::of(&call.request, reply.get("requestState"), call.era);
            self.waiting.entry(retry).or_default().push(open.call);
        }
        call.rounds.push(round);
        self.size += size;
    }

    /// The open request that a server's message belongs to: one in its own exchange, or else the
    /// oldest in its session that may still be answered elsewhere.
    fn find(&self, channel: &Channel, fits: impl Fn(&OpenRequest) -> bool) -> Option<usize> {
        let here = |open: &OpenRequest| open.channel.shares_exchange(channel) && fits(open);
        let elsewhere = |open: &OpenRequest| {
            fits(open)
                && open.channel.shares_session(channel)
                && open.status.is_none_or(|it| it < 300)
        };
        self.open.iter().rposition(here).or_else(|| self.open.iter().position(elsewhere))
    }

    fn abandon_where(&mut self, is_over: impl Fn(&OpenRequest) -> bool) {
        while let Some(open) =
            self.open.iter().position(&is_over).and_then(|it| self.open.remove(it))
        {
            self.abandon(open);
        }
    }

    fn abandon(&mut self, open: OpenRequest) {
        // A legacy server may ignore `server/discover`, so that doesn't count as incomplete.
        let call = self.calls.get(&open.call);
        self.incomplete +=
            usize::from(call.is_some_and(|it| it.request.method() != method::DISCOVER));
        self.forget(&open);
    }

    /// Drops the call, unless it has completed rounds.
    fn forget(&mut self, open: &OpenRequest) {
        if self.calls.get(&open.call).is_some_and(|call| call.rounds.is_empty()) {
            self.calls.remove(&open.call);
            self.size -= open.size;
        }
    }
}
