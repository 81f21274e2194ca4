//! Converts between records and lines. Each line stands alone, so any part of a file can be read.

use std::sync::Arc;

use trunkline::trace::{Event, Headers, Link, Record, Side};
use trunkline::wire::{Object, Raw};

/// The version of the format, which every line has as its member `trace`.
pub(super) const FORMAT: u64 = 1;

/// The record as it stands in a file, without the line break. Nothing is redacted here.
pub fn line(record: &Record) -> String {
    let Record { time, link, from, exchange, event, .. } = record;
    let mut line = Object::new()
        .with("trace", FORMAT)
        .with("time", humantime::format_rfc3339_micros(*time).to_string())
        .with("link", link.id.as_str())
        .with("client", link.client.as_str())
        .with("server", link.server.as_str())
        .with("from", if *from == Side::Client { "client" } else { "server" });
    if let Some(exchange) = exchange {
        line.insert("exchange", *exchange);
    }
    // In valid JSON a line break can only be space between tokens.
    Raw::from(with_event(line, event)).json().replace(['\r', '\n'], " ")
}

fn with_event(line: Object, event: &Event) -> Object {
    let of = |kind: &str| line.with("kind", kind);
    let pairs = |headers: &Headers| -> Raw {
        headers.iter().map(|(name, value)| Raw::from_iter([&**name, &**value])).collect()
    };
    match event {
        Event::Open { transport, target } => {
            of("open").with("transport", &**transport).with("target", &**target)
        }
        Event::Request { method, path, headers } => of("request")
            .with("method", &**method)
            .with("path", &**path)
            .with("headers", pairs(headers)),
        Event::Response { status, headers } => {
            of("response").with("status", u64::from(*status)).with("headers", pairs(headers))
        }
        Event::Message(message) => of("message").with("message", message.clone()),
        Event::Text(text) => of("text").with("text", &**text),
        Event::Stderr(text) => of("stderr").with("text", &**text),
        Event::Unsent(text) => of("unsent").with("text", &**text),
        Event::End(text) => of("end").with("text", &**text),
        Event::Step { name, data } => of("step").with("name", &**name).with("data", data.clone()),
        _ => of("unknown"),
    }
}

/// `None` if a member is missing, or the kind is unknown.
pub(super) fn record(line: &Object) -> Option<Record> {
    let text = |key| line.text(key).map(String::from);
    let headers = || line.get("headers")?.decode().ok();
    let event = match &*line.text("kind")? {
        "open" => Event::Open { transport: text("transport")?, target: text("target")? },
        "request" => {
            Event::Request { method: text("method")?, path: text("path")?, headers: headers()? }
        }
        "response" => {
            Event::Response { status: line.get("status")?.decode().ok()?, headers: headers()? }
        }
        "message" => Event::Message(line.get("message")?.clone()),
        "text" => Event::Text(text("text")?),
        "stderr" => Event::Stderr(text("text")?),
        "unsent" => Event::Unsent(text("text")?),
        "end" => Event::End(text("text")?),
        "step" => Event::Step { name: text("name")?, data: line.object("data")? },
        _ => return None,
    };
    let time = humantime::parse_rfc3339(&line.text("time")?).ok()?;
    let link = Link::new(&line.text("link")?, &line.text("client")?, &line.text("server")?);
    let from = match &*line.text("from")? {
        "client" => Side::Client,
        "server" => Side::Server,
        _ => return None,
    };
    let mut record = Record::new(time, Arc::new(link), from, event);
    record.exchange = line.get("exchange").map(Raw::decode).transpose().ok()?;
    Some(record)
}
