//! Prints the servers' status: a table at the start, and then a log line for each change.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use tokio::time::Instant;
use trunkline::{Era, work};
use trunkline_gateway::{Gateway, ServerState, ServerStatus};

use crate::report::counted;
use crate::terminal::{self, escape};

/// How long the table waits for servers that are still starting.
const STARTUP_WAIT: Duration = Duration::from_secs(5);
/// A refresh visits every tool, and a hundred starting servers make hundreds of changes.
const REFRESH_INTERVAL: Duration = Duration::from_millis(500);

/// A server that renames its tools without pause has something new to warn of at each refresh.
const MAX_LINES_PER_SERVER: usize = 100;
const LINES_PERIOD: Duration = Duration::from_secs(24 * 3600);

/// The lines that were logged about each server in the current period.
struct LineBudget {
    since: Instant,
    counts: HashMap<String, usize>,
}

/// `instructions` are printed after the table.
pub(super) async fn follow(gateway: &Gateway, instructions: Option<String>) -> Infallible {
    let _still_starting = tokio::time::timeout(STARTUP_WAIT, gateway.settled()).await;
    let mut change = gateway.next_change();
    let (mut servers, mut warnings) = status(gateway).await;
    let config = gateway.config();
    let remarks = config.warnings.iter().chain(&warnings);
    let remarks: String = remarks.map(|remark| format!("warning: {remark}\n")).collect();
    let sections = [table(gateway, &servers), remarks, instructions.unwrap_or_default()];
    let sections: Vec<_> = sections.into_iter().filter(|section| !section.is_empty()).collect();
    terminal::note(&format!("\n{}", sections.join("\n")));

    let mut lines = LineBudget::new();
    loop {
        tokio::join!(change, tokio::time::sleep(REFRESH_INTERVAL));
        change = gateway.next_change();
        let (servers_now, warnings_now) = status(gateway).await;
        for now in &servers_now {
            let before = servers.iter().find(|before| before.name == now.name);
            if is_news(before, now) && lines.take(&format!("server {:?}", now.name)) {
                tracing::info!("server {:?} is {}", now.name, summary(now));
            }
        }
        for warning in warnings_now.iter().filter(|warning| !warnings.contains(warning)) {
            let about = warning.split_once(": ").filter(|_| warning.starts_with("server "));
            if lines.take(about.map_or("the catalog", |(server, _)| server)) {
                tracing::warn!("{warning}");
            }
        }
        (servers, warnings) = (servers_now, warnings_now);
    }
}

async fn status(gateway: &Gateway) -> (Vec<ServerStatus>, Vec<String>) {
    let gateway = gateway.clone();
    work::offload("status", move || (gateway.servers(), gateway.warnings())).await
}

impl LineBudget {
    fn new() -> Self {
        Self { since: Instant::now(), counts: HashMap::new() }
    }

    /// Whether there is room for another line about this subject.
    fn take(&mut self, subject: &str) -> bool {
        if self.since.elapsed() > LINES_PERIOD {
            *self = Self::new();
        }
        let count = self.counts.entry(subject.into()).or_default();
        *count += 1;
        if *count == MAX_LINES_PER_SERVER + 1 {
            tracing::warn!(
                "{subject} keeps changing, so for up to a day its warnings are shown only in the \
                 console and by `trunkline list`"
            );
        }
        *count <= MAX_LINES_PER_SERVER
    }
}

fn table(gateway: &Gateway, servers: &[ServerStatus]) -> String {
    let served = servers.iter().map(|server| (&server.name, summary(server)));
    let config = gateway.config();
    let skipped = config.skipped.iter().map(|it| (&it.name, format!("skipped: {}", it.reason)));
    let rows: Vec<_> =
        served.chain(skipped).map(|(name, state)| (escape::line(name), state)).collect();
    let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or_default();
    rows.iter().map(|(name, state)| format!("  {name:width$}  {}\n", escape::line(state))).collect()
}

fn summary(ServerStatus { name, state, .. }: &ServerStatus) -> String {
    match state {
        ServerState::Ready { era, version, tools, .. } => {
            let era = if *era == Era::Legacy { "legacy" } else { "modern" };
            format!("ready, {era} ({version}), {}", counted(*tools, "tool"))
        }
        ServerState::Down(error) => {
            let cause = error.message().strip_prefix(&format!("server {name:?} "));
            format!("down: {}", cause.unwrap_or(error.message()))
        }
        _ => "starting".to_owned(),
    }
}

/// The gateway itself logs a server that goes down, and its return.
fn is_news(before: Option<&ServerStatus>, now: &ServerStatus) -> bool {
    let is_down = |server: &ServerStatus| matches!(server.state, ServerState::Down(_));
    !is_down(now) && before.is_none_or(|it| !is_down(it) && summary(it) != summary(now))
}
