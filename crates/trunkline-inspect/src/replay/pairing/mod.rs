//! Records to calls: each request with its notifications and its answer, and the rounds of an ask
//! joined into one call.

mod message;
mod place;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::mem::take;

use trunkline::model::{Answer, Capabilities, Change};
use trunkline::trace::{Event, Record, Side};
use trunkline::wire::{Notification, Object, Raw, Reply, Request, code, method};
use trunkline::{Era, Result};

use self::message::{Message, Sent};
use self::place::{Place, Places, push_bounded};
use super::matching::{canonical, subject};
use super::modernise::Moderniser;
use super::recording::{Call, Round};

const INITIALIZE: &str = "initialize";
/// About what a kept message takes besides its text.
const OVERHEAD: usize = 1024;

pub(super) struct Pairing {
    moderniser: Moderniser,
    places: Places,
    /// By the order in which they began.
    calls: BTreeMap<usize, Call>,
    begun: usize,
    open: VecDeque<Open>,
    /// A legacy server's requests that the client hasn't answered yet.
    asked: VecDeque<Asked>,
    /// Calls whose retry is to come.
    waiting: HashMap<Retry, Vec<usize>>,
    /// Those of the last `initialize`.
    capabilities: Capabilities,
    last_tool_call: Option<usize>,
    incomplete: usize,
    size: usize,
}

/// A request that has no answer yet.
struct Open {
    call: usize,
    id: Raw,
    place: Place,
    progress_token: Option<Raw>,
    may_ask: bool,
    status: Option<u16>,
    notifications: Vec<Notification>,
    /// What is freed if it never gets one.
    size: usize,
}

/// What a retry is known by.
#[derive(PartialEq, Eq, Hash)]
struct Retry {
    subject: String,
    state: Option<Raw>,
    is_legacy: bool,
}

impl Retry {
    fn of(request: &Request, state: Option<&Raw>, era: Era) -> Self {
        let state = state.and_then(Raw::text).map(|it| Raw::from(&*it));
        Self { subject: canonical(&subject(request)), state, is_legacy: era == Era::Legacy }
    }
}

struct Asked {
    id: Raw,
    place: Place,
    call: usize,
    round: usize,
}

impl Pairing {
    pub(super) async fn new() -> Result<Self> {
        Ok(Self {
            moderniser: Moderniser::new().await?,
            places: Places::default(),
            calls: BTreeMap::new(),
            begun: 0,
            open: VecDeque::new(),
            asked: VecDeque::new(),
            waiting: HashMap::new(),
            capabilities: Capabilities::default(),
            last_tool_call: None,
            incomplete: 0,
            size: 0,
        })
    }

    /// About how many bytes it holds.
    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) async fn take(&mut self, record: Record) {
        let place = self.places.of(&record);
        match record.event {
            Event::Message(json) => {
                for json in json.items().unwrap_or_else(|| vec![json]) {
                    let Some(message) = Message::read(&json) else { continue };
                    self.hear(message, record.from, &place, json.json().len() + OVERHEAD).await;
                }
            }
            Event::Response { status, .. } => {
                let here = self.open.iter_mut().filter(|it| it.place.shares_exchange(&place));
                here.for_each(|open| open.status = Some(status));
            }
            Event::Unsent(_) => self.abandon_where(|open| place.holds(&open.place)),
            // In a session the answer may still come, on a stream that is resumed.
            Event::End(_) if place.is_in_session() => {}
            // A client that has closed its side of a stream may still get its answers.
            Event::End(_) if record.from == Side::Server || record.exchange.is_some() => {
                self.abandon_where(|open| place.holds(&open.place));
            }
            _ => {}
        }
    }

    /// The calls, and how many requests were left out.
    pub(super) fn finish(mut self) -> (Vec<Call>, usize) {
        self.abandon_where(|_| true);
        (self.calls.into_values().collect(), self.incomplete)
    }

    async fn hear(&mut self, message: Message, from: Side, place: &Place, size: usize) {
        match (from, message) {
            (Side::Client, Message::Request { id, method, params }) => {
                self.request(id, Sent::new(&method, params), place, size);
            }
            (Side::Client, Message::Notification(it)) if it.method() == method::CANCELLED => {
                let id = it.params().get("requestId");
                self.abandon_where(|open| Some(&open.id) == id && open.place.shares_session(place));
            }
            (Side::Client, Message::Response { id: Some(id), ending: Ok(answer) }) => {
                self.answer(&id, answer, place, size);
            }
            (Side::Client, _) => {}
            (Side::Server, Message::Request { id, method, params }) => {
                self.ask(id, &method, params, place, size);
            }
            (Side::Server, Message::Notification(it)) => self.notification(it, place, size),
            (Side::Server, Message::Response { id, ending }) => {
                let is_its = |open: &Open| match &id {
                    Some(id) => open.id == *id,
                    None => open.place.shares_exchange(place),
                };
                if let Some(open) = self.find(place, is_its).and_then(|at| self.open.remove(at)) {
                    self.response(open, ending, size).await;
                }
            }
        }
    }

    fn request(&mut self, id: Raw, sent: Sent, place: &Place, size: usize) {
        let Sent { mut request, era, progress_token } = sent;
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
        // The subject is kept a second time, to find the call by.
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
        let (place, notifications) = (place.clone(), Vec::new());
        let open =
            Open { call, id, place, progress_token, may_ask, status: None, notifications, size };
        if let Some(oldest) = push_bounded(&mut self.open, open) {
            self.abandon(oldest);
        }
    }

    fn begin(&mut self, request: Request, era: Era) -> usize {
        self.begun += 1;
        if request.method() == method::CALL_TOOL {
            self.last_tool_call = Some(self.begun);
        }
        self.calls
            .insert(self.begun, Call { request, era, rounds: Vec::new(), changes: Vec::new() });
        self.begun
    }

    /// The call that this request is the retry of, which now has its answers.
    fn resume(&mut self, request: &Request, era: Era) -> Option<usize> {
        if self.waiting.is_empty() || (era == Era::Modern && !request.is_retry()) {
            return None;
        }
        let retry = Retry::of(request, request.params().get("requestState"), era);
        let call = self.waiting.get_mut(&retry)?.pop()?;
        let round = self.calls.get_mut(&call)?.rounds.last_mut()?;
        round.answers = Some(match era {
            Era::Modern => request.answers().unwrap_or_default(),
            // A legacy client says that the user has visited the pages by calling again.
            _ => round.asks().iter().map(|(key, _)| (key, Answer::accept())).collect(),
        });
        Some(call)
    }

    async fn response(&mut self, open: Open, ending: Result<Reply>, size: usize) {
        let Some(call) = self.calls.get_mut(&open.call) else { return };
        let is_opening = matches!(call.request.method(), INITIALIZE | method::DISCOVER);
        let is_refusal = ending.as_ref().is_err_and(|error| {
            matches!(error.code(), Some(code::HEADER_MISMATCH | code::UNSUPPORTED_VERSION))
                || open.status.is_some_and(|it| it == 401 || (it >= 400 && call.era == Era::Legacy))
        });
        let ending = match ending {
            _ if is_refusal && !is_opening => return self.abandon(open),
            Ok(greeting) if call.request.method() == INITIALIZE => {
                let capabilities = call.request.capabilities();
                call.request = Request::new(method::DISCOVER, Object::new());
                call.request.set_capabilities(capabilities);
                Moderniser::discovery(greeting).await
            }
            ending if is_opening || call.era == Era::Modern => ending,
            ending => self.moderniser.ending(&call.request, ending).await,
        };
        if is_opening && ending.is_err() {
            // That is how a client learns the server's era.
            return self.forget(&open);
        }
        let round = Round { notifications: open.notifications, ending, answers: None };
        if let Some(reply) = round.asking() {
            let retry = Retry::of(&call.request, reply.get("requestState"), call.era);
            self.waiting.entry(retry).or_default().push(open.call);
        }
        call.rounds.push(round);
        self.size += size;
    }

    /// A legacy server's request ends a round of the call that it belongs to.
    fn ask(&mut self, id: Raw, method: &str, mut params: Object, place: &Place, size: usize) {
        let is_ask = matches!(method, method::ELICIT | method::SAMPLE | method::LIST_ROOTS);
        let Some(at) = self.find(place, |open| is_ask && open.may_ask) else { return };
        let open = &mut self.open[at];
        let Some(call) = self.calls.get_mut(&open.call) else { return };
        params.remove("elicitationId");
        let ask = Object::new().with("method", method).with("params", params);
        let asking = Object::new()
            .with("resultType", "input_required")
            .with("inputRequests", Object::new().with("ask", ask));
        let asked = Asked { id, place: place.clone(), call: open.call, round: call.rounds.len() };
        push_bounded(&mut self.asked, asked);
        let notifications = take(&mut open.notifications);
        call.rounds.push(Round {
            notifications,
            ending: Ok(Reply::complete(asking)),
            answers: None,
        });
        self.size += size;
    }

    fn answer(&mut self, id: &Raw, mut answer: Reply, place: &Place, size: usize) {
        let at = self.asked.iter().rposition(|it| it.id == *id && it.place.shares_session(place));
        if let Some(Asked { call, round, .. }) = at.and_then(|at| self.asked.remove(at))
            && let Some(round) = self.calls.get_mut(&call).and_then(|it| it.rounds.get_mut(round))
        {
            answer.remove("resultType");
            round.answers = Some(Object::new().with("ask", Object::from(answer)));
            self.size += size;
        }
    }

    fn notification(&mut self, mut notification: Notification, place: &Place, size: usize) {
        if let Some(change) = Change::of(&notification) {
            if let Some(call) = self.last_tool_call.and_then(|it| self.calls.get_mut(&it))
                && call.changes.len() < place::MOST_OPEN
                && !call.changes.contains(&change)
            {
                call.changes.push(change);
                self.size += size;
            }
            return;
        }
        let token = notification.params_mut().remove("progressToken");
        let at = match notification.method() {
            method::PROGRESS => {
                self.find(place, |it| token.is_some() && it.progress_token == token)
            }
            method::LOG => self.find(place, |open| open.may_ask),
            _ => None,
        };
        if let Some(open) = at.and_then(|at| self.open.get_mut(at)) {
            open.notifications.push(notification);
            open.size += size;
            self.size += size;
        }
    }

    /// The open request that a server's message belongs to: one in its own exchange, or else the
    /// oldest in its session that may still be answered elsewhere.
    fn find(&self, place: &Place, fits: impl Fn(&Open) -> bool) -> Option<usize> {
        let here = |open: &Open| open.place.shares_exchange(place) && fits(open);
        let elsewhere = |open: &Open| {
            fits(open) && open.place.shares_session(place) && open.status.is_none_or(|it| it < 300)
        };
        self.open.iter().rposition(here).or_else(|| self.open.iter().position(elsewhere))
    }

    fn abandon_where(&mut self, is_over: impl Fn(&Open) -> bool) {
        while let Some(open) =
            self.open.iter().position(&is_over).and_then(|it| self.open.remove(it))
        {
            self.abandon(open);
        }
    }

    fn abandon(&mut self, open: Open) {
        // A legacy server may meet the probe for its era with silence.
        let call = self.calls.get(&open.call);
        self.incomplete +=
            usize::from(call.is_some_and(|it| it.request.method() != method::DISCOVER));
        self.forget(&open);
    }

    /// The rounds that its call has had already are kept.
    fn forget(&mut self, open: &Open) {
        if self.calls.get(&open.call).is_some_and(|call| call.rounds.is_empty()) {
            self.calls.remove(&open.call);
            self.size -= open.size;
        }
    }
}
