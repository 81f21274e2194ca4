//! What `deploy/nginx.conf` forwards, and what it retries. Stubs listen at the gateways' addresses, so
//! that a check can choose each response and inspect each request.

use std::io::{ErrorKind, Write};
use std::net::TcpListener;
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;

use crate::era::Era;
use crate::fleet::client::Client;
use crate::fleet::cluster::{CheckEnv, Fleet, Nginx};
use crate::http::{self, Message};
use crate::process::{TIMEOUT, wait_for};

const SERVED: &str = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 6\r\n\r\nserved";
const REFUSED: &str = "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nRetry-After: 7\r\n\
                       Content-Length: 7\r\n\r\nnot run";
const LOST: &str = "";
const MAX_MESSAGE_BYTES: usize = 16 << 20;

pub(super) fn passes_on_what_was_refused(env: &CheckEnv) -> Result<String> {
    let mut stubs = Stubs::start(env)?;
    // Round robin starts each of three requests at another gateway.
    for size in [100, 100, 100, MAX_MESSAGE_BYTES] {
        let (mut response, receivers) = stubs.post(size, &[REFUSED, SERVED])?;
        ensure!(response.status() == 200 && response.text()? == "served", "a 503 ended it");
        ensure!(matches!(receivers[..], [one, other] if one != other), "it went to {receivers:?}");
    }
    let (mut response, receivers) = stubs.post(100, &[REFUSED, REFUSED])?;
    let last = (response.status(), response.text()?, response.header("Retry-After"));
    ensure!(last == (503, "not run".into(), Some("7")), "the last 503 came as {last:?}");
    ensure!(receivers.len() == 2, "a request that all refuse went to {receivers:?}");

    // One is down and one is draining.
    stubs.gateways.pop();
    for _ in 0..6 {
        let (response, receivers) = stubs.post(100, &[REFUSED, SERVED])?;
        ensure!(
            response.status() == 200 && receivers[0] != receivers[1],
            "it went to {receivers:?}"
        );
    }
    Ok("a 503 goes to another gateway, with up to 16 MiB; the second reaches the client".into())
}

pub(super) fn never_repeats_what_was_sent(env: &CheckEnv) -> Result<String> {
    let stubs = Stubs::start(env)?;
    for answers in [&[LOST][..], &[REFUSED, LOST]] {
        let (response, receivers) = stubs.post(100, answers)?;
        let (status, times) = (response.status(), receivers.len());
        ensure!(status == 502 && times == answers.len(), "got {status}; it went to {receivers:?}");
    }
    Ok("a POST that got no answer is 502, and isn't sent again".into())
}

pub(super) fn passes_every_header(env: &CheckEnv) -> Result<String> {
    const NAMES: [&str; 3] = ["project_id", "a.b", "!#$%&'*+^`|~"];
    let mut stubs = Stubs::start(env)?;
    stubs.headers.extend(NAMES.map(|name| (format!("Mcp-Param-{name}"), "7".into())));
    for size in [9_000, 60_000] {
        stubs.headers[0].1 = format!("Bearer {}", "t".repeat(size));
        // The second gateway is reached by another location.
        let (response, receivers) = stubs.post(100, &[REFUSED, SERVED])?;
        let status = response.status();
        ensure!(status == 200 && receivers.len() == 2, "a token of {size} bytes got {status}");
    }
    Ok("every character of a header's name, and a token of 60 kB".into())
}

/// With real gateways, since the id's length is theirs to choose.
pub(super) fn passes_the_longest_session_id(env: &CheckEnv) -> Result<String> {
    let fleet = Fleet::start(env, Era::Modern)?;
    let token = fleet.token("ada", "helpdesk")?;
    let mut client = Client::new(fleet.nginx.address, Era::Legacy, &token);
    let mut first_request = client.first_request();
    first_request["params"]["capabilities"] = json!({ "experimental": { "x".repeat(4000): {} } });
    let response = client.post(&first_request)?;
    let id = response.header("Mcp-Session-Id");
    let id = id.with_context(|| format!("initialize got {}", response.first_line()))?;
    ensure!(id.len() > 4096, "the id has only {} bytes", id.len());
    client.session = Some(id.into());
    ensure!(!client.tools()?.is_empty(), "the session lists no tools");
    Ok(format!("an id of {} bytes passes both ways", id.len()))
}

struct Stubs {
    nginx: Nginx,
    gateways: Vec<TcpListener>,
    /// Sent with each request, and required to arrive unchanged.
    headers: Vec<(String, String)>,
}

impl Stubs {
    fn start(env: &CheckEnv) -> Result<Self> {
        let gateways =
            env.gateways().iter().map(TcpListener::bind).collect::<Result<Vec<_>, _>>()?;
        gateways.iter().try_for_each(|gateway| gateway.set_nonblocking(true))?;
        let headers = vec![("Authorization".into(), "Bearer it".into())];
        Ok(Self { nginx: Nginx::start(env)?, gateways, headers })
    }

    /// Each stub that gets the request sends the next of `answers`, or 200 once they run out. Returns
    /// the client's response, and the stubs that got the request.
    fn post(&self, size: usize, answers: &[&str]) -> Result<(Message, Vec<usize>)> {
        let (address, body, mut receivers) = (self.nginx.address, "x".repeat(size), Vec::new());
        let headers: Vec<_> =
            self.headers.iter().map(|(name, value)| (&**name, &**value)).collect();
        let response = thread::scope(|scope| {
            let client = scope.spawn(|| http::send(address, "POST /mcp/a%20b", &headers, &body));
            wait_for(TIMEOUT, || {
                for (index, gateway) in self.gateways.iter().enumerate() {
                    let mut request = match gateway.accept() {
                        Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                        accepted => Message::read(accepted?.0)?,
                    };
                    let is_intact = request.first_line() == "POST /mcp/a%20b HTTP/1.1"
                        && request.header("Host") == Some(&address.to_string())
                        && headers.iter().all(|(name, value)| request.header(name) == Some(value))
                        && request.text()? == body;
                    ensure!(is_intact, "nginx changed the request: {}", request.first_line());
                    let answer = answers.get(receivers.len()).unwrap_or(&SERVED);
                    request.body.get_mut().write_all(answer.as_bytes())?;
                    receivers.push(index);
                }
                Ok(client.is_finished().then_some(()))
            })?;
            client.join().map_err(|_| anyhow!("the client panicked"))?
        })?;
        Ok((response, receivers))
    }
}
