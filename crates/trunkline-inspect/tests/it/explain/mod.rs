mod files;
mod layers;
mod pasted;
mod rounds;
mod wordings;

use std::sync::mpsc;

use serde_json::{Value, json};
use trunkline::Outcome;
use trunkline::trace::{Event, Recorder, Side, Tracer};
use trunkline_inspect::explain::{Call, Explanation, TimelineEntry};
use trunkline_inspect::trace::line;

fn entries(file: &str) -> Vec<TimelineEntry> {
    Explanation::new(file.as_bytes()).unwrap().map(Result::unwrap).collect()
}

fn calls(file: &str) -> Vec<Call> {
    let call = |entry| if let TimelineEntry::Call(call) = entry { Some(*call) } else { None };
    entries(file).into_iter().filter_map(call).collect()
}

fn outcomes(file: &str) -> Vec<Outcome> {
    calls(file).iter().map(|call| call.outcome).collect()
}

fn lines(messages: &[Value]) -> String {
    messages.iter().map(|message| format!("{message}\n")).collect()
}

fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

fn call(id: u64, tool: &str) -> Value {
    request(id, "tools/call", json!({"name": tool, "arguments": {"a": 1}}))
}

fn result(id: u64, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

fn tool_result(id: u64, text: &str, is_error: bool) -> Value {
    result(id, json!({"content": [{"type": "text", "text": text}], "isError": is_error}))
}

fn error(id: u64, code: i64, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

/// The trace of one link.
fn trace(script: impl FnOnce(&Recorder)) -> String {
    let (lines, written) = mpsc::channel();
    let link = Tracer::new(move |it| lines.send(line(&it) + "\n").unwrap()).link("client", "desk");
    link.record(Side::Client, Event::Open { transport: "any".into(), target: "desk".into() });
    script(&link);
    written.try_iter().collect()
}

fn send(link: &Recorder, from: Side, message: &Value) {
    link.record_bytes(from, message.to_string().as_bytes());
}

fn headers(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

fn begin(link: &Recorder, method: &str, pairs: &[(&str, &str)]) -> Recorder {
    let (exchange, method, path) = (link.exchange(), method.into(), "/mcp".into());
    exchange.record(Side::Client, Event::Request { method, path, headers: headers(pairs) });
    exchange
}

fn post(link: &Recorder, pairs: &[(&str, &str)], message: &Value) -> Recorder {
    let exchange = begin(link, "POST", pairs);
    send(&exchange, Side::Client, message);
    exchange
}

fn respond(exchange: &Recorder, status: u16, media_type: &str, body: impl ToString) {
    let headers = headers(&[("content-type", media_type)]);
    exchange.record(Side::Server, Event::Response { status, headers });
    if !body.to_string().is_empty() {
        exchange.record_bytes(Side::Server, body.to_string().as_bytes());
    }
}
