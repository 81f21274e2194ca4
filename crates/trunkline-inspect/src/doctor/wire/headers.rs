//! What a server's responses show besides their messages, which only some clients cope with.

use http::StatusCode;
use http::header::{CONTENT_ENCODING, SET_COOKIE};
use http::response::Parts;

use super::message::quote;
use crate::doctor::report::{Findings, Layer};

#[derive(Default)]
pub(super) struct ResponseHeaders {
    coding: Option<String>,
    has_set_cookie: bool,
    is_lost_without_cookie: bool,
}

impl ResponseHeaders {
    pub(super) fn note(&mut self, head: &Parts, is_in_session: bool) {
        let codings = head.headers.get_all(CONTENT_ENCODING).iter().map(|it| quote(it.as_bytes()));
        let mut codings = codings.filter(|it| !it.eq_ignore_ascii_case("identity"));
        self.coding = codings.next().or(self.coding.take());
        let is_lost = matches!(head.status, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND);
        self.is_lost_without_cookie |= self.has_set_cookie && is_in_session && is_lost;
        self.has_set_cookie |= head.headers.contains_key(SET_COOKIE);
    }

    pub(super) fn report(&self, findings: &mut Findings) {
        if findings.failed().is_some() && self.is_lost_without_cookie {
            let summary = "It set a cookie, and then refused a request of the session without it";
            let advice = "Route by Mcp-Session-Id, or share sessions between the instances. \
                Trunkline's gateway returns cookies, but doctor and many clients don't.";
            findings.add(Layer::Http.warn("cookie", summary).advising(advice));
        }
        if let Some(coding) = &self.coding {
            let summary = "It names a Content-Encoding, although it was asked for none";
            let advice = "Honour Accept-Encoding in the server and in any proxy. Not every client \
                decodes what it didn't ask for.";
            let check = Layer::Http.warn("compressed", summary).advising(advice);
            findings.add(check.showing([format!("Content-Encoding: {coding}")]));
        }
    }
}
