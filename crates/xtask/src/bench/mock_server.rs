//! `xtask mock-server KIND`: the legacy stdio servers of the `scale-` cases, each with one vice.

use std::io::{BufRead, Write, stderr, stdin, stdout};
use std::os::unix::process::parent_id;
use std::thread::{sleep, spawn};
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::testbed::lower_priority;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Incoming {
    id: Option<Value>,
    method: Option<String>,
    params: Option<Params>,
}

/// The arguments are skipped, since they may be 15 MiB.
#[derive(Deserialize)]
struct Params {
    name: Option<String>,
}

pub(crate) fn run(kind: &str) -> Result<()> {
    lower_priority()?;
    let (parent, mut listed) = (parent_id(), 0);
    for line in stdin().lock().lines() {
        let Incoming { id: Some(id), method: Some(method), params } = serde_json::from_str(&line?)?
        else {
            continue;
        };
        let member = match (&*method, params.and_then(|it| it.name).as_deref()) {
            ("initialize", _) => r#""result":{"protocolVersion":"2025-11-25","serverInfo":{"name":"mock","version":"1"},"capabilities":{"logging":{},"tools":{"listChanged":true}}}"#.into(),
            ("tools/list", _) => {
                listed += 1;
                format!(r#""result":{{"tools":[{}]}}"#, tools(kind, listed)?.join(","))
            }
            ("tools/call", Some("wait")) => continue,
            ("tools/call", name) => {
                if name == Some("in_a_second") {
                    sleep(SECOND);
                }
                r#""result":{"content":[{"type":"text","text":"done"}]}"#.into()
            }
            ("ping" | "logging/setLevel", _) => r#""result":{}"#.into(),
            _ => r#""error":{"code":-32601,"message":"Method not found"}"#.into(),
        };
        send(&format!(r#"{{"jsonrpc":"2.0","id":{id},{member}}}"#))?;
        if method == "tools/list" && listed == 1 {
            misbehave(kind)?;
        }
    }
    while kind == "ignores-eof" && parent_id() == parent {
        sleep(SECOND);
    }
    Ok(())
}

/// Starts what a server of this kind does once it has been listed.
fn misbehave(kind: &str) -> Result<()> {
    let repeat = |pause, step: fn() -> Result<()>| {
        spawn(move || {
            sleep(pause);
            while step().is_ok() {
                sleep(pause);
            }
        });
    };
    let announce = || send(r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#);
    match kind {
        "renames" => repeat(SECOND / 20, announce),
        "patterns" => repeat(SECOND * 3, announce),
        "many-tools" | "long-description" => repeat(SECOND * 10, announce),
        "floods-log" => {
            repeat(Duration::ZERO, || {
                let params = json!({ "level": "error", "data": "x".repeat(1000) });
                send(&json!({ "jsonrpc": "2.0", "method": "notifications/message", "params": params }).to_string())
            })
        }
        "floods-stderr" => {
            repeat(Duration::ZERO, || Ok(writeln!(stderr(), "{}", "x".repeat(1000))?))
        }
        "never-reads" => {
            for id in 0_u64.. {
                send(&format!(r#"{{"jsonrpc":"2.0","id":"{id:01000}","method":"ping"}}"#))?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// The tools of the `listed`th list.
fn tools(kind: &str, listed: usize) -> Result<Vec<String>> {
    let simple = |name: &str| tool(name, json!({}));
    let mut tools = ["quick", "in_a_second", "wait"].map(simple).to_vec();
    match kind {
        "plain" | "ignores-eof" | "floods-log" | "floods-stderr" | "never-reads" => {}
        "patterns" => {
            tools.push(with_patterns("pinned", 150));
            tools.extend((listed > 1).then(|| with_patterns("added", 150 + listed)));
        }
        "costly-schemas" => {
            let choice =
                |number| json!({ "const": format!("choice-{number}"), "title": "A choice" });
            let choices = json!({ "oneOf": Vec::from_iter((0..250).map(choice)) });
            tools.push(tool("choose", json!({ "items": { "type": "array", "items": choices } })));
            let row = json!({ "type": "object", "properties": { "a": { "type": "integer" } } });
            let name = json!({ "type": "string", "pattern": "^[a-z]+$" });
            tools.push(tool("import", json!({ "name": name, "rows": { "items": row } })));
        }
        "renames" => tools.extend((0..50).map(|number| typical(&format!("t{listed}_{number}")))),
        "many-tools" if listed > 1 => {
            tools.extend((3..50_000).map(|number| simple(&format!("t{}_{number}", listed % 2))));
        }
        "long-description" if listed > 1 => {
            let description = format!("This is version {listed}. ").repeat(750_000);
            let schema = json!({ "type": "object" });
            tools.push(
                json!({ "name": "long", "description": description, "inputSchema": schema })
                    .to_string(),
            );
        }
        "many-tools" | "long-description" => {}
        _ => match kind.strip_prefix("tools-") {
            Some(count) => {
                tools.extend((3..count.parse()?).map(|it: usize| typical(&format!("t{it}"))))
            }
            None => bail!("there is no mock server of the kind {kind:?}"),
        },
    }
    Ok(tools)
}

fn tool(name: &str, properties: Value) -> String {
    let schema = json!({ "type": "object", "properties": properties });
    json!({ "name": name, "description": "Does one thing.", "inputSchema": schema }).to_string()
}

/// About 800 bytes, as public servers' tools are, and with a schema of its own.
fn typical(name: &str) -> String {
    let about =
        |what: &str| format!("The {what} for {name}, as the service's own reference describes it.");
    let properties = json!({
        "path": { "type": "string", "description": about("path of the file") },
        "count": { "type": "integer", "minimum": 0, "description": about("number of results") },
        "order": { "enum": ["newest", "oldest", "name"], "description": about("order of results") },
        "owner": { "type": "string", "pattern": "^[a-z0-9-]{1,39}$", "description": about("owner") },
        "labels": {
            "anyOf": [{ "type": "array", "items": { "type": "string" } }, { "type": "null" }],
            "description": about("labels to match"),
        },
    });
    tool(name, properties)
}

fn with_patterns(name: &str, longest: usize) -> String {
    let property = |number: usize| {
        let pattern = format!(r"^\p{{L}}[\p{{L}}\p{{N}} ]{{0,{}}}$", longest + number);
        (format!("p{number}"), json!({ "pattern": pattern }))
    };
    tool(name, Value::from_iter((0..100).map(property)))
}

fn send(line: &str) -> Result<()> {
    Ok(writeln!(stdout(), "{line}")?)
}
