//! Finds the layer at fault when an HTTP request brings no MCP message.

use http::header::{CONTENT_TYPE, LOCATION, RETRY_AFTER, SERVER, WWW_AUTHENTICATE};
use http::response::Parts;
use trunkline::{Error, Outcome};

use super::message::quote;
use crate::doctor::report::{Check, Layer};
use crate::text::help_of;

const PROXY_LOGIN: &str = "Put the proxy's user and password in its URL, in HTTPS_PROXY.";
const PATH: &str = "Check the URL's path. It is /mcp on most servers, and /sse on old ones.";

/// For a request that got no response, or one that the SDK's OAuth handled.
pub(in crate::doctor) fn connection_failure(error: &Error) -> Check {
    let help = help_of(error);
    // The SDK tells a TLS failure from others only by the help that it gives.
    let is_tls = help.is_some_and(|it| it.contains("certificate") || it.contains("TLS"));
    let summary = sentence(error.message());
    let summary = summary.trim_end_matches('.');
    let (check, advice) = match error.outcome() {
        Outcome::Auth if error.http_status() == Some(403) => forbidden(summary),
        Outcome::Auth => sign_in(summary),
        Outcome::Http => (Layer::Http.fail("redirect", summary), "Use the URL that it leads to."),
        Outcome::Protocol => (Layer::Http.fail("coding", summary), ""),
        Outcome::OutcomeUnknown => (
            Layer::Http.fail("broken", summary),
            "Read the server's log, and check whether this port wants https:// or isn't HTTP.",
        ),
        _ if is_tls => (Layer::Tls.fail("handshake", summary), ""),
        _ => (Layer::Connection.fail("unreachable", summary), "Check the URL and any proxy."),
    };
    let shown = error.details().filter(|(label, _)| !matches!(*label, "help" | "url"));
    let advice = match help.map(sentence) {
        Some(help) if error.outcome() == Outcome::Auth => format!("Give a valid --token. {help}"),
        Some(help) => help,
        None => advice.into(),
    };
    check.evidence(shown.map(|(label, text)| format!("{label}: {text}"))).advice(advice)
}

pub(super) fn was_sent(error: &Error) -> bool {
    error.http_status().is_some() || error.outcome() == Outcome::OutcomeUnknown
}

pub(super) fn of_response(head: &Parts, body: &[u8]) -> Check {
    let text = quote(body).split_whitespace().collect::<Vec<_>>().join(" ");
    let is_html = media_type(head) == "text/html" || text.starts_with('<');
    let status = format!("HTTP {}", head.status);
    let http =
        |name, what: &str, advice| (Layer::Http.fail(name, format!("{status}: {what}")), advice);
    let (check, advice) = match head.status.as_u16() {
        401 => sign_in(&format!("{status}: it needs a sign-in, or another credential")),
        403 => forbidden(&format!("{status}: it refuses access")),
        407 => http("gateway", "a proxy wants a sign-in", PROXY_LOGIN),
        404 | 405 | 410 => http("path", "no MCP server takes requests at this path", PATH),
        429 => http("busy", "it is limiting requests", "Wait, and check again."),
        502..=504 => http(
            "gateway",
            "a proxy answered, and the server behind it didn't",
            "Check that the server is running, and that the proxy has its address and port.",
        ),
        500.. => http("server-error", "the server failed", "Read the server's log."),
        300..=399 => http(
            "redirect",
            "it redirects",
            "Use that URL if you trust it. A sign-in page there means a proxy wants a browser.",
        ),
        200..=299 if is_html => http(
            "html",
            "an HTML page came in place of an MCP message",
            "This is a web site or a sign-in page. Check the path, which is /mcp on most servers.",
        ),
        200..=299 => http("not-mcp", "the body is no JSON-RPC answer", PATH),
        _ => http("status", "it refuses the request", "Read what it says, and check the URL."),
    };
    let headers =
        [WWW_AUTHENTICATE, LOCATION, RETRY_AFTER, SERVER].into_iter().filter_map(|name| {
            let value = quote(head.headers.get(&name)?.as_bytes());
            // A redirect's query may hold a code or a ticket.
            let value = if name == LOCATION { value.split(['?', '#']).next()? } else { &value };
            Some(format!("{name}: {value}"))
        });
    let body = (!text.is_empty()).then(|| format!("body: {text}"));
    check.evidence(headers).evidence(body).advice(advice)
}

fn sign_in(summary: &str) -> (Check, &'static str) {
    let advice = "Sign in with `trunkline login`, or give a valid --token or --header.";
    (Layer::Authorization.fail("sign-in", summary), advice)
}

fn forbidden(summary: &str) -> (Check, &'static str) {
    let advice = "Ask for the scope or role that it names, and check the hosts that it allows.";
    (Layer::Authorization.fail("forbidden", summary), advice)
}

pub(super) fn media_type(head: &Parts) -> String {
    let declared =
        head.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()?.split(';').next());
    declared.unwrap_or_default().trim().to_ascii_lowercase()
}

/// The SDK's messages start in lower case and have no full stop.
pub(super) fn sentence(text: &str) -> String {
    let mut characters = text.chars();
    let first = characters.next().map(|it| it.to_ascii_uppercase());
    first.into_iter().chain(characters).chain(['.']).collect()
}
