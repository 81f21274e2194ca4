//! One HTTP request as people paste it, and perhaps its response.
//!
//! Pasting changes line ends and spacing, so the value of `Content-Length` is ignored.

use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use trunkline::Outcome;
use trunkline::trace::{Event, Headers, Link, Record, Side};
use trunkline::wire::Raw;

use super::log_line::{RECORD_START, leading_json};
use super::request_review::RequestReview;
use super::{Call, Explainer, Layer, LayerStatus, Position, TimelineEntry, brief};
use crate::Status;
use crate::protocol::header;
use crate::trace::EventRedactor;

const VERBS: [&str; 6] = ["POST", "GET", "DELETE", "PUT", "PATCH", "OPTIONS"];
const USUAL_HEADERS: [&str; 4] = ["host:", "content-type:", "accept:", "mcp-"];

/// The index of the request line, if the file is a pasted request and not a log.
pub(super) fn start(lead: &str) -> Option<usize> {
    let lines: Vec<_> = lead.lines().map(unquoted).collect();
    let start = lines.iter().position(|line| is_request_line(line))?;
    let is_first = lines[..start].iter().all(|line| line.is_empty() || is_comment(line));
    let has_headers = lines[start..].iter().any(|line| {
        let line = line.to_lowercase();
        USUAL_HEADERS.iter().any(|name| line.starts_with(name))
    });
    ((is_first || has_headers) && !lead.contains(RECORD_START)).then_some(start)
}

/// Strips indentation, and a leading `>` or `<` from a quotation or from curl.
fn unquoted(line: &str) -> &str {
    let line = line.trim_start_matches('\u{feff}').trim();
    let marked = line.strip_prefix(['>', '<']).filter(|it| it.is_empty() || it.starts_with(' '));
    marked.map_or(line, str::trim_start)
}

/// The fence of a code block, a comment of an `.http` file, or a remark of curl's.
fn is_comment(line: &str) -> bool {
    ["#", "```", "* "].iter().any(|marker| line.starts_with(marker))
}

/// Whether this is the first line of a request, unlike the line that an access log has for one.
fn is_request_line(line: &str) -> bool {
    let is_target = |it: &str| ["/", "http", "{{"].iter().any(|start| it.starts_with(start));
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        [verb, target] => VERBS.contains(&verb) && is_target(target),
        [verb, _, version] => VERBS.contains(&verb) && version.starts_with("HTTP/"),
        _ => false,
    }
}

struct HttpMessage<'a> {
    start: Vec<&'a str>,
    headers: Headers,
    body: &'a str,
}

/// Returns the number of lines left over. `start` is the index of the request line.
pub(super) fn explain(file: &str, start: usize, explainer: &mut Explainer) -> io::Result<u64> {
    let (mut text, mut skipped, mut requests) = (String::new(), 0, 0);
    for line in file.lines().map(unquoted).filter(|line| !is_comment(line)) {
        // A response that follows a second request isn't the first one's.
        requests += usize::from(is_request_line(line));
        if requests == 1 {
            text.extend([line, "\n"]);
        } else if !line.is_empty() {
            skipped += 1;
        }
    }
    let (request, mut rest) = parse_message(&text);
    let verb = request.start.first().copied().unwrap_or_default();
    let is_announced = header(&request.headers, "content-length").is_some_and(|it| it != "0");
    if is_announced && request.body.is_empty() {
        return Err(io::Error::other(
            "its request has a Content-Length but no body: paste the body below the headers",
        ));
    }
    let checks = RequestReview::of(verb, &request.headers, request.body).checks();
    explainer.ready.extend(checks.iter().cloned().map(TimelineEntry::Check));

    let position = Position { line: start as u64 + 1, time: None };
    let (link, redactor) = (Arc::new(Link::new("", "client", "server")), EventRedactor::default());
    let mut push = |from, event| {
        let mut record =
            Record::new(SystemTime::UNIX_EPOCH, link.clone(), from, redactor.redact(event));
        record.exchange = Some(1);
        explainer.push_at(&record, position);
    };
    let (method, headers) = (verb.into(), request.headers);
    push(Side::Client, Event::Request { method, path: String::new(), headers });
    body(request.body).into_iter().for_each(|event| push(Side::Client, event));
    let mut status = None;
    while status.is_none() && rest.trim_start().starts_with("HTTP/") {
        let response;
        (response, rest) = parse_message(rest.trim_start());
        status = response.start.get(1).and_then(|it| it.parse().ok()).filter(|it| *it >= 200);
        if let Some(status) = status {
            let bodies = bodies(&response);
            push(Side::Server, Event::Response { status, headers: response.headers });
            bodies.iter().filter_map(|it| body(it)).for_each(|event| push(Side::Server, event));
        }
    }
    explainer.finish();

    let entries = &mut explainer.ready;
    if !entries.iter().any(|it| matches!(it, TimelineEntry::Call(_))) {
        entries
            .push_back(TimelineEntry::Call(without_request(verb, request.body, position).into()));
    }
    let found = |status| checks.iter().filter(move |it| it.status == status).map(|it| &*it.detail);
    let faults: Vec<_> = found(Status::Fail).collect();
    for entry in entries {
        if let TimelineEntry::Call(call) = entry
            && (status.is_none() || call.layers.is_empty())
        {
            use_checks(call, &faults, found(Status::Warn));
        }
    }
    Ok(skipped + rest.lines().filter(|it| !it.trim().is_empty()).count() as u64)
}

/// A request or a response, and the text after it.
fn parse_message(text: &str) -> (HttpMessage<'_>, &str) {
    let (start, mut rest) = text.split_once('\n').unwrap_or((text, ""));
    let mut headers = Headers::new();
    while !rest.trim_start().starts_with(['{', '[']) && !rest.starts_with("HTTP/") {
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        let Some((name, value)) = line.split_once(':') else { break };
        headers.push((name.trim().to_lowercase(), value.trim().into()));
        rest = after;
    }
    let mut rest = rest.trim_start();
    if header(&headers, "transfer-encoding").is_some()
        && let Some((size, after)) = rest.split_once('\n')
        && usize::from_str_radix(size.trim(), 16).is_ok()
    {
        rest = after;
    }
    let response = if rest.starts_with("HTTP/") { Some(0) } else { rest.find("\nHTTP/") };
    let (body, after) = rest.split_at(response.unwrap_or(rest.len()));
    let (body, after) = match leading_json(body).filter(|_| body.starts_with(['{', '['])) {
        // Ignore any text between the body and the response.
        Some((json, _)) if response.is_some() => (json, after),
        Some(split) => split,
        None => (body.trim(), after),
    };
    (HttpMessage { start: start.split_whitespace().collect(), headers, body }, after)
}

/// The data of each event of a stream, or else the one body.
fn bodies(response: &HttpMessage<'_>) -> Vec<String> {
    if !response.body.lines().any(|line| line.starts_with("data:")) {
        return vec![response.body.into()];
    }
    let lines: Vec<_> = response.body.lines().collect();
    let data = |event: &[&str]| {
        event.iter().filter_map(|line| line.strip_prefix("data:")).collect::<Vec<_>>().join("\n")
    };
    lines.split(|line| line.trim().is_empty()).map(data).collect()
}

fn body(text: &str) -> Option<Event> {
    let other = || (!text.is_empty()).then(|| Event::Text(text.into()));
    Raw::parse(text).ok().map(Event::Message).or_else(other)
}

/// A placeholder call for a notification, a GET or an unreadable body, so that it gets an outcome.
fn without_request(verb: &str, body: &str, position: Position) -> Call {
    let envelope = Raw::parse(body).ok().and_then(|it| it.object()).unwrap_or_default();
    Call {
        position,
        duration: None,
        client: "client".into(),
        server: "server".into(),
        method: brief(&envelope.text("method").unwrap_or(verb.into())),
        name: None,
        arguments: None,
        rounds: 1,
        outcome: Outcome::Ok,
        detail: String::new(),
        advice: "",
        layers: Vec::new(),
        evidence: Vec::new(),
        doubt: None,
    }
}

/// Without a response, the checks decide the outcome.
fn use_checks<'a>(call: &mut Call, faults: &[&'a str], warnings: impl Iterator<Item = &'a str>) {
    let (outcome, status, advice, first) = match faults {
        [] => (
            Outcome::Ok,
            LayerStatus::Ok,
            "If the request fails all the same, paste its response below it.",
            &["The request is well formed"][..],
        ),
        _ => (Outcome::Protocol, LayerStatus::Failed, Outcome::Protocol.advice(), faults),
    };
    call.detail = first.iter().copied().chain(warnings).collect::<Vec<_>>().join(". ");
    (call.outcome, call.advice, call.layers) = (outcome, advice, vec![(Layer::Protocol, status)]);
    call.evidence.clear();
}
