//! Builds calls from a trace's records, by pairing each request with its response.

mod channel;
mod rounds;

use std::collections::{BTreeMap, HashMap, VecDeque};

use tokio::sync::OnceCell;
use trunkline::model::Capabilities;
use trunkline::trace::{Event, Record, Side};
use trunkline::wire::{Notification, Object, Raw, Reply, Request, VERSION, code, method};
use trunkline::{Era, Error, Result};

use self::channel::{Channel, Sessions, push_bounded};
use self::rounds::{OpenAsk, RetryKey, retry_key};
use super::compare::RESERVED;
use super::legacy::LegacyTranslator;
use super::recording::{Call, Round};
use crate::protocol::{INITIALIZE, filter_members, unbatch};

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
                    let Some(message) = json.object() else { continue };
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

    /// Reads more leniently than `Message::parse`, since the recorded peer may have accepted it.
    async fn on_message(&mut self, message: Object, from: Side, channel: &Channel, size: usize) {
        let id = message.get("id").filter(|id| id.json() != "null").cloned();
        let params = message.object("params").unwrap_or_default();
        match (from, message.text("method").as_deref(), id) {
            (Side::Client, Some(name), Some(id)) => {
                self.on_request(id, name, params, channel, size)
            }
            (Side::Client, Some(method::CANCELLED), None) => self.abandon_where(|open| {
                Some(&open.id) == params.get("requestId") && open.channel.shares_session(channel)
            }),
            (Side::Client, None, Some(id)) => {
                if let Some(answer) = message.object("result") {
                    self.on_answer(&id, answer, channel, size);
                }
            }
            (Side::Client, ..) => {}
            (Side::Server, Some(name), Some(id)) => self.on_ask(id, name, params, channel, size),
            (Side::Server, Some(name), None) => {
                self.on_notification(Notification::new(name, params), channel, size);
            }
            (Side::Server, None, id) => {
                let Some(response) = response(&message) else { return };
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

    fn on_request(&mut self, id: Raw, name: &str, params: Object, channel: &Channel, size: usize) {
        let mut request = Request::new(name, filter_members(&params, |_, it| it.json() != "null"));
        let (era, token) = take_hop_meta(&mut request);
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
            let retry = retry_key(&call.request, reply.get("requestState"), call.era);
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

/// `None` if it isn't well formed.
fn response(message: &Object) -> Option<Result<Reply>> {
    if let Some(result) = message.object("result") {
        return Some(Ok(Reply::complete(result)));
    }
    let object = message.object("error")?;
    let error = Error::rpc(object.get("code")?.decode().ok()?, object.text("message")?);
    Some(Err(object.get("data").cloned().into_iter().fold(error, Error::with_data)))
}

/// Removes the `_meta` keys that applied only to the recorded hop. Returns the era that they show,
/// and the progress token.
fn take_hop_meta(request: &mut Request) -> (Era, Option<Raw>) {
    let mut meta = std::mem::take(request.meta_mut());
    let token = meta.remove("progressToken");
    if token.is_some() {
        request.want_progress();
    }
    if let Some(declared) = meta.object(&format!("{RESERVED}clientCapabilities")) {
        request.set_capabilities(declared.into());
    }
    let version = meta.text(&format!("{RESERVED}protocolVersion"));
    let era = if version.is_some_and(|it| *it >= *VERSION) { Era::Modern } else { Era::Legacy };
    *request.meta_mut() = filter_members(&meta, |key, _| !key.starts_with(RESERVED));
    (era, token)
}
