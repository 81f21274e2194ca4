//! A server on the real standard streams, whose handlers print, start programs and panic.
//!
//! This program is the test, and with the argument `--serve` the server that the test starts.
#![allow(clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use trunkline::Server;

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("--serve") => serve(),
        // Elsewhere the standard streams can't be moved out of a handler's reach.
        _ if cfg!(unix) => careless_handlers_cost_only_their_own_calls(),
        _ => {}
    }
}

#[tokio::main]
async fn serve() {
    async fn chatter() -> &'static str {
        println!("a stray line");
        print!("half a line, ");
        std::io::stdout().flush().unwrap();
        Command::new("sh").args(["-c", "cat; echo a child spoke"]).status().unwrap();
        "done"
    }
    async fn crash() -> &'static str {
        panic!("a private reason")
    }
    let server = Server::new("careless", "1").tool("chatter", "Print", chatter);
    server.tool("crash", "Panic", crash).serve_stdio().await.unwrap();
}

fn careless_handlers_cost_only_their_own_calls() {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg("--serve").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut output = BufReader::new(server.stdout.take().unwrap()).lines();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    for (id, tool) in ["chatter", "crash", "chatter"].into_iter().enumerate() {
        let params = json!({"name": tool, "_meta": meta});
        let call = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        writeln!(input, "{call}").unwrap();
        let line = output.next().unwrap().unwrap();
        let answer: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(answer["id"], id);
        assert_eq!(answer["result"]["content"][0]["text"] == "done", tool == "chatter", "{line}");
        assert!(!line.contains("private"), "{line}");
    }
    drop(input);
    assert!(output.next().is_none());

    let ended = server.wait_with_output().unwrap();
    let stderr = String::from_utf8(ended.stderr).unwrap();
    assert!(ended.status.success(), "{stderr}");
    for text in ["a stray line", "half a line", "a child spoke", "a private reason"] {
        assert!(stderr.contains(text), "{stderr}");
    }
}
