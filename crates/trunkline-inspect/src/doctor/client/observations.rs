//! What HTTP responses showed besides their messages, and the checks that follow from it.

use http::StatusCode;
use http::header::{CONTENT_ENCODING, SET_COOKIE};
use http::response::Parts;

use super::message::quote;
use crate::doctor::report::{Check, Findings, Layer};

#[derive(Default)]
pub(super) struct Observations {
    pub(super) last_status: Option<u16>,
    pub(super) is_reached: bool,
    pub(super) is_mcp: bool,
    pub(super) is_old_sse: bool,
    pub(super) has_needless_session: bool,
    coding: Option<String>,
    has_set_cookie: bool,
    is_lost_without_cookie: bool,
}

impl Observations {
    pub(super) fn note_headers(&mut self, head: &Parts, is_in_session: bool) {
        let codings = head.headers.get_all(CONTENT_ENCODING).iter().map(|it| quote(it.as_bytes()));
        let mut codings = codings.filter(|it| !it.eq_ignore_ascii_case("identity"));
        self.coding = codings.next().or(self.coding.take());
        let is_lost = matches!(head.status, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND);
        self.is_lost_without_cookie |= self.has_set_cookie && is_in_session && is_lost;
        self.has_set_cookie |= head.headers.contains_key(SET_COOKIE);
    }

    pub(super) fn timed_out(&self, summary: String) -> Check {
        match self.is_reached {
            true => Layer::Http.fail("silent", summary).advice(
                "Read the server's log, and turn off buffering in any proxy before it. If it is \
                 only slow, raise --timeout.",
            ),
            false => Layer::Connection.fail("silent", summary).advice(
                "Check the host and port, and any firewall, VPN or proxy on the way. If the \
                 server is waking up, raise --timeout.",
            ),
        }
    }

    pub(super) fn report(&self, findings: &mut Findings) {
        if self.is_reached {
            findings.add(Layer::Connection.pass("Connected"));
            findings.add(Layer::Tls.pass("The certificate is trusted, and fits the host's name"));
        }
        if findings.failed() == Some(Layer::Authorization) {
            findings.add(Layer::Http.pass("The server answers HTTP"));
        }
        if self.is_mcp {
            findings.add(Layer::Http.pass("Streamable HTTP"));
            findings.add(Layer::Authorization.pass("Requests are let in"));
        }
        if findings.failed().is_some() && self.is_lost_without_cookie {
            let summary = "It set a cookie, and then refused a request of the session without it";
            let advice = "Route by Mcp-Session-Id, or share sessions between the instances. \
                Trunkline's gateway returns cookies, but doctor and many clients don't.";
            findings.add(Layer::Http.warn("cookie", summary).advice(advice));
        }
        if let Some(coding) = &self.coding {
            let summary = "It names a Content-Encoding, although it was asked for none";
            let advice = "Honour Accept-Encoding in the server and in any proxy. Not every client \
                decodes what it didn't ask for.";
            let check = Layer::Http.warn("compressed", summary).advice(advice);
            findings.add(check.evidence([format!("Content-Encoding: {coding}")]));
        }
        if self.is_old_sse {
            let summary = "It uses the old HTTP+SSE transport, which is deprecated. That shuts out \
                clients that speak only Streamable HTTP";
            let advice = "Serve Streamable HTTP, usually at /mcp. Until then choose the `sse` \
                transport in the client, or put `trunkline serve` in front.";
            let evidence = ["POST is refused, and GET opens a stream with an `endpoint` event"];
            findings.add(Layer::Http.warn("old-sse", summary).evidence(evidence).advice(advice));
        }
        if self.has_needless_session && findings.failed().is_none() {
            let summary = "It gives an Mcp-Session-Id to modern clients, which never send it back";
            let advice = "Drop the header, and keep state behind a handle that a tool returns.";
            findings.add(Layer::Era.warn("session-id", summary).advice(advice));
        }
    }
}
