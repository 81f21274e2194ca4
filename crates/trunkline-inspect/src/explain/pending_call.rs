//! A call that has no outcome yet, and its conversion into a finished [`Call`].

use std::sync::Arc;

use trunkline::Outcome;
use trunkline::trace::Headers;
use trunkline::wire::{Raw, Request, code, method};

use super::bounded_table::Key;
use super::request_review::RequestReview;
use super::verdict::Verdict;
use super::{Call, Layer, LayerStatus, Position, brief};
use crate::protocol::INITIALIZE;

const MAX_EVIDENCE: usize = 20;

#[derive(Debug)]
pub(super) struct PendingCall {
    pub(super) position: Position,
    pub(super) client: String,
    pub(super) server: String,
    pub(super) link: Key,
    pub(super) peer: Key,
    /// The request of the latest round.
    pub(super) request: Request,
    pub(super) id: Option<Raw>,
    /// The message or batch that held the request.
    pub(super) source: Option<Raw>,
    /// On HTTP, the headers of the request.
    pub(super) headers: Option<Arc<Headers>>,
    pub(super) status: Option<u16>,
    pub(super) rounds: u32,
    pub(super) evidence: Vec<String>,
    /// The verdict to use if no response comes.
    pub(super) fallback: Option<Verdict>,
}

impl PendingCall {
    pub(super) fn note(&mut self, evidence: String) {
        if self.evidence.len() < MAX_EVIDENCE {
            self.evidence.push(evidence);
        }
    }

    pub(super) fn set_fallback(&mut self, outcome: Outcome, detail: impl Into<String>) {
        self.fallback = Some(Verdict::new(outcome, detail));
    }

    /// About how much memory it keeps alive: the line that it came on, and the parsed copy.
    pub(super) fn bytes(&self) -> usize {
        let source = self.source.as_ref().map_or(0, |it| it.json().len());
        2 * source + self.headers.as_deref().map_or(0, |it| header_bytes(it))
    }

    /// Whether it is one of the requests with which a client finds out a server's era.
    pub(super) fn is_handshake(&self) -> bool {
        matches!(self.request.method(), method::DISCOVER | INITIALIZE)
    }

    /// Whether a client may go on from this failure to another era or transport.
    pub(super) fn may_fall_back(&self, verdict: &Verdict) -> bool {
        match (self.request.method(), self.status) {
            _ if verdict.outcome == Outcome::Ok => false,
            (_, Some(401 | 403 | 407 | 408 | 429 | 500..)) => false,
            (method::DISCOVER, _) => true,
            (INITIALIZE, Some(400 | 404 | 405)) => true,
            (INITIALIZE, _) => verdict.code == Some(code::UNSUPPORTED_VERSION),
            _ => false,
        }
    }

    pub(super) fn end(mut self, verdict: Verdict, ended: Option<Position>) -> Call {
        let Verdict { outcome, layer, detail, evidence, doubt, code } = verdict;
        let layers = self.layers(layer);
        self.evidence.extend(evidence);
        if let Some(status) = self.status.filter(|_| outcome != Outcome::Ok) {
            match (code, outcome) {
                (Some(_), _) if status >= 300 => self.evidence.push(format!(
                    "HTTP {status} held an MCP error, so it is the protocol's and not the infrastructure's"
                )),
                (_, Outcome::Http | Outcome::Auth) => {}
                _ => self.evidence.push(format!("HTTP {status}")),
            }
        }
        if let (Outcome::Protocol | Outcome::Http, Some(headers), Some(body)) =
            (outcome, &self.headers, &self.source)
        {
            let findings = RequestReview::of("POST", headers, body.json()).findings.into_iter();
            let faults = findings.filter(|it| it.is_fault && brief(&it.text) != detail);
            self.evidence
                .extend(faults.take(MAX_EVIDENCE).map(|it| format!("In the request: {}", it.text)));
        }
        let times = ended.and_then(|it| it.time).zip(self.position.time);
        Call {
            position: self.position,
            duration: times.and_then(|(end, start)| end.duration_since(start).ok()),
            client: self.client,
            server: self.server,
            method: brief(self.request.method()),
            name: Some(brief(self.request.name())).filter(|it| !it.is_empty()),
            arguments: self.request.arguments().map(|it| brief(it.json())),
            rounds: self.rounds,
            outcome,
            detail,
            advice: outcome.advice(),
            layers,
            evidence: self.evidence,
            doubt,
        }
    }

    fn layers(&self, (mut last, status): (Layer, LayerStatus)) -> Vec<(Layer, LayerStatus)> {
        let is_stream_cut =
            (last, status) == (Layer::Transport, LayerStatus::Unfinished) && self.status.is_some();
        if is_stream_cut || (last == Layer::Tool && self.request.method() != method::CALL_TOOL) {
            last = Layer::Protocol;
        }
        let on_http = self.headers.is_some();
        let passed = [
            (Layer::Transport, true),
            (Layer::Http, on_http),
            (Layer::Authorization, on_http),
            (Layer::Protocol, true),
        ];
        let passed = passed.into_iter().filter(|(layer, applies)| *applies && *layer < last);
        passed.map(|(layer, _)| (layer, LayerStatus::Ok)).chain([(last, status)]).collect()
    }
}

pub(super) fn header_bytes(headers: &[(String, String)]) -> usize {
    headers
        .iter()
        .map(|(name, value)| name.len() + value.len() + size_of::<(String, String)>())
        .sum()
}
