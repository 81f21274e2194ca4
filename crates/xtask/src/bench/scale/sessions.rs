//! `scale-sessions`: a legacy client that opens a session for each call, at the public memory server.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::bench::client::Client;
use crate::bench::testbed::{Server, Testbed, Transport};
use crate::install::{self, NODE_PEERS};
use crate::process::server_table;
use crate::workspace::{empty_dir, read};

const SERVER: &str = "mcp-server-memory";
const CALLS: usize = 1_000;
const DIRECT_CALLS: usize = 10;
/// A short run still needs enough calls to spread the cost of the starts.
const MIN_CALLS: usize = 100;
/// For sessions that have no stream and are never deleted.
const MAX_PROCESSES: usize = 16;
/// Text that a correct answer contains.
const GRAPH: &str = "entities";

#[derive(Clone, Copy)]
enum SessionUse {
    OneSession,
    Deletes,
    Abandons,
}

pub(super) fn measure(testbed: &Testbed) -> Result<()> {
    NODE_PEERS.install()?;
    let calls = CALLS.div_ceil(testbed.divisor).max(MIN_CALLS);
    let direct_calls = DIRECT_CALLS.div_ceil(testbed.divisor);
    let direct = mean(direct_calls, || call_directly(testbed))?;
    println!("  directly, a process for each call: {direct:.1?} a call");
    let (long, _) = through_gateway(testbed, SessionUse::OneSession, calls)?;
    println!("  one session: {long:.1?} a call");
    for (usage, label, max) in
        [(SessionUse::Deletes, "with", 1), (SessionUse::Abandons, "without", MAX_PROCESSES)]
    {
        let (each, processes) = through_gateway(testbed, usage, calls)?;
        let (to_long, to_direct) = (each.div_duration_f64(long), each.div_duration_f64(direct));
        println!(
            "  a session for each call, {label} DELETE: {each:.1?} a call, {to_long:.1} times one \
             session and {to_direct:.3} times direct; processes started: {processes}"
        );
        ensure!(processes <= max, "{processes} processes were started, and the bound is {max}");
        ensure!(each < direct, "it is slower than going direct");
    }
    Ok(())
}

/// The mean time of a call, and how many processes were started.
fn through_gateway(
    testbed: &Testbed,
    usage: SessionUse,
    calls: usize,
) -> Result<(Duration, usize)> {
    empty_dir(&testbed.path("gateway"))?;
    let (config, starts) = (testbed.path("gateway/trunkline.toml"), testbed.path("gateway/starts"));
    let mut counted = Command::new("sh");
    counted
        .args(["-c", "echo >> \"$0\"; exec \"$1\""])
        .arg(&starts)
        .arg(NODE_PEERS.program(SERVER));
    fs::write(&config, server_table("memory", &counted) + "prefix = \"\"")?;
    let gateway = testbed.serve(with_node(&mut testbed.both_cores().trunkline()?)?, &config)?;

    let mut kept = None;
    let each = mean(calls, || {
        let session = kept.take().map_or_else(|| open(&gateway), Ok)?;
        send(&gateway, "POST", &session, &call().to_string())?.expect(GRAPH)?;
        match usage {
            SessionUse::OneSession => kept = Some(session),
            SessionUse::Deletes => drop(send(&gateway, "DELETE", &session, "")?.expect(" 200 ")?),
            SessionUse::Abandons => {}
        }
        Ok(())
    })?;
    gateway.process.stop()?;
    Ok((each, read(starts)?.lines().count()))
}

/// Returns the header that names the session.
fn open(gateway: &Server) -> Result<String> {
    let [initialize, initialized] = handshake().map(|message| message.to_string());
    let mut response = send(gateway, "POST", "", &initialize)?;
    response.expect("mcp-session-id: ")?;
    let session = format!("Mcp-Session-Id: {}\r\n", String::from_utf8(response.expect("\r\n")?)?);
    send(gateway, "POST", &session, &initialized)?.expect(" 202 ")?;
    Ok(session)
}

fn send(gateway: &Server, method: &str, session: &str, body: &str) -> Result<Client> {
    let request = format!(
        "{method} /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\
         {session}Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    Client::connect_and_send(gateway, request.as_bytes())
}

fn call_directly(testbed: &Testbed) -> Result<()> {
    let mut command = testbed.both_cores().command(NODE_PEERS.program(SERVER));
    let mut server = testbed.start("memory", with_node(&mut command)?, Transport::Stdio)?;
    let child = &mut server.process.child;
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
    let (mut lines, [initialize, initialized]) = (BufReader::new(output).lines(), handshake());
    writeln!(input, "{initialize}")?;
    lines.next().context("the server didn't answer initialize")??;
    writeln!(input, "{initialized}\n{}", call())?;
    let answer = lines.next().context("the server didn't answer the call")??;
    ensure!(answer.contains(GRAPH), "the server answered {answer}");
    Ok(())
}

fn mean(count: usize, mut work: impl FnMut() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    (0..count).try_for_each(|_| work())?;
    Ok(start.elapsed() / u32::try_from(count)?)
}

fn with_node(command: &mut Command) -> Result<&mut Command> {
    Ok(command.env_clear().env("PATH", install::search_path()?))
}

fn handshake() -> [Value; 2] {
    let client = json!({ "name": "bench", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    [
        json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
    ]
}

fn call() -> Value {
    let params = json!({ "name": "read_graph", "arguments": {} });
    json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params })
}
