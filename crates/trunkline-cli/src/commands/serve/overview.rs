//! Prints the servers' status: a table at the start, and then a log line for each change.

use std::convert::Infallible;
use std::time::Duration;

use trunkline::Era;
use trunkline_gateway::{Gateway, ServerState, ServerStatus};

use crate::report::counted;
use crate::terminal::{self, escape};

/// How long the table waits for servers that are still starting.
const STARTUP_WAIT: Duration = Duration::from_secs(5);
/// A refresh visits every tool, and a hundred starting servers make hundreds of changes.
const REFRESH_INTERVAL: Duration = Duration::from_millis(500);

/// `instructions` are printed after the table.
pub(super) async fn follow(gateway: &Gateway, instructions: Option<String>) -> Infallible {
    let _still_starting = tokio::time::timeout(STARTUP_WAIT, gateway.settled()).await;
    let mut change = gateway.next_change();
    let (mut servers, mut warnings) = (gateway.servers(), gateway.warnings());
    let config = gateway.config();
    let remarks = config.warnings.iter().chain(&warnings);
    let remarks: String = remarks.map(|remark| format!("warning: {remark}\n")).collect();
    let sections = [table(gateway, &servers), remarks, instructions.unwrap_or_default()];
    let sections: Vec<_> = sections.into_iter().filter(|section| !section.is_empty()).collect();
    terminal::note(&format!("\n{}", sections.join("\n")));

    loop {
        tokio::join!(change, tokio::time::sleep(REFRESH_INTERVAL));
        change = gateway.next_change();
        let earlier = std::mem::replace(&mut servers, gateway.servers());
        for now in &servers {
            log_change(earlier.iter().find(|before| before.name == now.name), now);
        }
        let earlier = std::mem::replace(&mut warnings, gateway.warnings());
        for warning in warnings.iter().filter(|warning| !earlier.contains(warning)) {
            tracing::warn!("{warning}");
        }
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
fn log_change(before: Option<&ServerStatus>, now: &ServerStatus) {
    let is_down = |server: &ServerStatus| matches!(server.state, ServerState::Down(_));
    if !is_down(now) && before.is_none_or(|it| !is_down(it) && summary(it) != summary(now)) {
        tracing::info!("server {:?} is {}", now.name, summary(now));
    }
}
