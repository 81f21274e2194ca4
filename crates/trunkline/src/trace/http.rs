//! Recording one HTTP exchange, at either end of it.

use http::{HeaderMap, Method, StatusCode, Uri, header};

use super::{Event, Framing, Headers, REDACTED, Recorder, Side, Transcript};

/// An HTTP exchange being recorded. Dropping it early records that the client left.
#[derive(Debug)]
pub(crate) struct HttpRecording {
    recorder: Recorder,
    body: Option<Transcript>,
    is_over: bool,
}

impl HttpRecording {
    /// Records a request's head. The bytes fed next are its body.
    pub(crate) fn begin(link: &Recorder, method: &Method, uri: &Uri, headers: &HeaderMap) -> Self {
        let recorder = link.exchange();
        let path = uri.path_and_query().map_or("", |it| it.as_str()).to_owned();
        let (method, headers) = (method.to_string(), listed(headers));
        recorder.record(Side::Client, Event::Request { method, path, headers });
        let body = Some(recorder.transcript(Side::Client, Framing::Whole));
        Self { recorder, body, is_over: false }
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        if let Some(body) = &mut self.body {
            body.feed(bytes);
        }
    }

    pub(crate) fn end_body(&mut self) {
        self.body = None;
    }

    /// Records the response's head. The bytes fed next are its body.
    pub(crate) fn respond(&mut self, status: StatusCode, headers: &HeaderMap) {
        self.end_body();
        let media_type = headers.get(header::CONTENT_TYPE).map_or(&[][..], |it| it.as_bytes());
        let is_stream = media_type.to_ascii_lowercase().starts_with(b"text/event-stream");
        let framing = if is_stream { Framing::Events } else { Framing::Whole };
        let (status, headers) = (status.as_u16(), listed(headers));
        self.recorder.record(Side::Server, Event::Response { status, headers });
        self.body = Some(self.recorder.transcript(Side::Server, framing));
    }

    /// Marks the response as complete.
    pub(crate) fn finish(&mut self) {
        self.end_body();
        self.is_over = true;
    }

    pub(crate) fn fail(&mut self, from: Side, event: Event) {
        self.end_body();
        if !std::mem::replace(&mut self.is_over, true) {
            self.recorder.record(from, event);
        }
    }
}

impl Drop for HttpRecording {
    fn drop(&mut self) {
        self.fail(Side::Client, Event::End("left before the response ended".into()));
    }
}

/// Redacts sensitive headers, which are marked only here. `Authorization` is left for the sink to
/// redact, which learns renewed tokens that way.
fn listed(headers: &HeaderMap) -> Headers {
    let pair = |(name, value): (&header::HeaderName, &header::HeaderValue)| {
        let is_withheld = value.is_sensitive() && name != header::AUTHORIZATION;
        let value = if is_withheld { REDACTED.as_bytes() } else { value.as_bytes() };
        (name.to_string(), String::from_utf8_lossy(value).into_owned())
    };
    headers.iter().map(pair).collect()
}
