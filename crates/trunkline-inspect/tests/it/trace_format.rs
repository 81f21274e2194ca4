use std::sync::mpsc;

use trunkline::trace::{Event, Side, Tracer};
use trunkline::wire::Object;
use trunkline_inspect::trace::{Line, Reader, line};

fn every_kind() -> Vec<String> {
    let (lines, written) = mpsc::channel();
    let tracer = Tracer::new(move |record| lines.send(line(&record)).unwrap());
    let link = tracer.link("client", "desk");
    let (exchange, headers) = (link.exchange(), vec![("accept".to_owned(), "*/*".to_owned())]);
    link.record(Side::Client, Event::Open { transport: "http".into(), target: "desk".into() });
    let (method, path) = ("POST".into(), "/mcp".into());
    exchange.record(Side::Client, Event::Request { method, path, headers: headers.clone() });
    exchange.record_bytes(Side::Client, b"{\r\n\"id\": 123456789012345678901234567890}");
    exchange.record(Side::Server, Event::Response { status: 502, headers });
    exchange.record_bytes(Side::Server, b"<html>\n\xff");
    for event in [Event::Stderr, Event::Unsent, Event::End] {
        link.record(Side::Server, event("why".into()));
    }
    link.record(Side::Server, Event::Step { name: "reply".into(), data: Object::new() });
    written.try_iter().collect()
}

#[test]
fn each_kind_of_record_is_read_as_it_was_written() {
    let written = every_kind();
    let file = format!("\u{feff}{}", written.join("\r\n\r\n"));
    let read = Reader::new(file.as_bytes()).map(|read| match read.unwrap() {
        Line::Record(record) => line(&record),
        other => panic!("{other:?}"),
    });
    assert_eq!(read.collect::<Vec<_>>(), written);
    assert!(file.contains("123456789012345678901234567890"));
}

#[test]
fn other_lines_are_told_apart() {
    let file = format!("starting\n{{\"trace\": 7}}\n{}", &every_kind()[0][..60]);
    let read: Vec<Line> = Reader::new(file.as_bytes()).map(Result::unwrap).collect();
    assert!(matches!(read[..], [Line::Text(_), Line::Json(_), Line::Text(_)]), "{read:?}");
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let file = every_kind()[0].replace("\"trace\":1", "\"trace\":2");
    let error = Reader::new(file.as_bytes()).next().unwrap().unwrap_err();
    assert!(error.to_string().contains("line 1 is of trace format 2"), "{error}");
}
