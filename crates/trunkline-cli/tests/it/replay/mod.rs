//! `replay`, on what `tap` recorded and on traces that are written out for the case.

mod files;
mod resending;
mod serving;

use serde_json::{Value, json};

use crate::support::{Home, call};

const DEMO: &str = "trunkline sample demo";
const ERAS: [&str; 2] = ["modern", "legacy"];

/// Runs a client command against `server` through `tap`, which adds to `t.jsonl`.
fn record(home: &Home, command: &str, server: &str) -> Value {
    home.run(&format!("trunkline {command} --json -- trunkline tap --trace t.jsonl -- {server}"))
        .json()
}

/// A trace of one link, `client` to `server`.
#[derive(Default)]
struct Trace(Vec<Value>);

impl Trace {
    fn event(mut self, from: &str, mut record: Value) -> Self {
        let link = json!({ "trace": 1, "time": "2026-07-28T12:00:00Z", "link": "a-1",
                           "client": "client", "server": "server", "from": from });
        for (key, value) in link.as_object().unwrap() {
            record.as_object_mut().unwrap().entry(key).or_insert(value.clone());
        }
        self.0.push(record);
        self
    }

    fn says(self, from: &str, message: Value) -> Self {
        self.event(from, json!({ "kind": "message", "message": message }))
    }

    /// Puts the last record in an HTTP exchange.
    fn in_exchange(mut self, exchange: u64) -> Self {
        self.0.last_mut().unwrap()["exchange"] = exchange.into();
        self
    }

    fn answered(self, request: Value, result: Value) -> Self {
        self.says("client", request).says("server", response(result))
    }

    /// A call of the tool `work`, and the text of its result.
    fn tool_call(self, arguments: Value, text: &str) -> Self {
        self.answered(call("work", arguments), output(text))
    }

    fn between(mut self, client: &str, server: &str) -> Self {
        for record in &mut self.0 {
            (record["client"], record["server"]) = (client.into(), server.into());
            record["link"] = format!("{client}-{server}").into();
        }
        self
    }

    fn lines(&self) -> String {
        self.0.iter().map(|record| format!("{record}\n")).collect()
    }

    /// A new home, with this as `t.jsonl`.
    fn saved(&self) -> Home {
        let home = Home::new();
        home.write("t.jsonl", self.lines());
        home
    }
}

fn response(result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "result": result })
}

fn legacy(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
}

fn output(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

#[track_caller]
fn text_of(response: &Value) -> &str {
    response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{response}"))
}
