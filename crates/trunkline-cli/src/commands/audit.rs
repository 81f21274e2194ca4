//! `trunkline audit`: prints the audit log's records, or verifies its chains.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use trunkline::Outcome;
use trunkline::wire::Raw;
use trunkline_gateway::audit::{Log, LogEntry, Verification};

use crate::failure::Failure;
use crate::settings::{ConfigFile, State};
use crate::terminal::{self, escape};

const COLUMNS: [&str; 8] =
    ["chain", "seq", "time", "principal", "server", "method", "name", "outcome"];

#[derive(clap::Args)]
#[command(after_help = "Example:
  trunkline audit show --principal ada")]
pub(crate) struct Audit {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    config: ConfigFile,
    /// Also read the files that were moved to this directory
    #[arg(long, global = true, value_name = "DIR")]
    archive: Vec<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print one line for each call, the oldest first
    #[command(after_help = "Example:
  trunkline audit show --server desk --outcome denied --since 2026-07-28")]
    Show {
        #[command(flatten)]
        logs: Logs,
        #[command(flatten)]
        filter: Filter,
    },
    /// Check that no record was edited, removed or moved
    #[command(after_help = "Example:
  trunkline audit verify")]
    Verify(Logs),
}

#[derive(clap::Args)]
struct Logs {
    /// State directories, audit directories or files, read as one log [default: the state directory]
    #[arg(value_name = "LOG")]
    paths: Vec<PathBuf>,
}

#[derive(clap::Args)]
struct Filter {
    /// Only this caller's
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// Only those for this server
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Only this tool, prompt or URI, as its server names it
    #[arg(long)]
    name: Option<String>,
    /// Only those that ended this way, such as ok, tool_failed or denied
    #[arg(long, value_parser = outcome)]
    outcome: Option<Outcome>,
    /// From a time (2026-07-28 or 2026-07-28T09:30:00Z, in UTC), or from this long ago (2h)
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<SystemTime>,
    /// Before a time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<SystemTime>,
    /// Also what is not a call, such as a change of policy
    #[arg(long)]
    events: bool,
}

impl Audit {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        let config = self.config.load(state)?;
        let (Action::Show { logs, .. } | Action::Verify(logs)) = &self.action;
        let paths =
            if logs.paths.is_empty() { vec![state.directory()?] } else { logs.paths.clone() };
        let log = Log::at(self.archive.iter().rev().chain(&paths));
        match self.action {
            // This doesn't open the store, so it works while that is down.
            Action::Show { filter, .. } => show(&log, &filter, self.json),
            Action::Verify(_) => {
                let report = log.verify(&state.open(&config).await?).await;
                print_verification(&report.map_err(Failure::setup)?, &paths, self.json)
            }
        }
    }
}

fn show(log: &Log, filter: &Filter, json: bool) -> Result<(), Failure> {
    let (mut is_damaged, mut is_empty) = (false, true);
    for entry in log.entries_since(filter.since.unwrap_or(UNIX_EPOCH)).map_err(Failure::setup)? {
        match entry {
            Ok(entry) if !filter.matches(&entry) => continue,
            Ok(entry) if json => terminal::print_json(entry.fields)?,
            Ok(entry) => terminal::print(&line(&entry))?,
            Err(error) => {
                terminal::note(&format!("error: {error:#}"));
                is_damaged = true;
            }
        }
        is_empty = false;
    }
    if is_empty && !json {
        terminal::note("The audit log has no such calls.");
    }
    if is_damaged { Err(Failure::CHECK_FAILED) } else { Ok(()) }
}

fn line(LogEntry { time, fields, .. }: &LogEntry) -> String {
    let time = humantime::format_rfc3339_millis(*time);
    let mut line = if fields.get("event").is_some() {
        time.to_string()
    } else {
        let [outcome, principal, server, method, name] =
            ["outcome", "principal", "server", "method", "name"].map(|it| column(fields.get(it)));
        format!("{time}  {outcome:<17}  {principal}  {server}  {method}  {name}")
    };
    for (name, value) in fields.iter().filter(|(name, _)| !COLUMNS.contains(name)) {
        line += &format!("  {}={}", escape::line(name), column(Some(value)));
    }
    line
}

/// Text that could be mistaken for several columns keeps its quotes.
fn column(value: Option<&Raw>) -> String {
    let Some(value) = value.filter(|it| !matches!(it.json(), "null" | "\"\"")) else {
        return "-".into();
    };
    match value.text() {
        Some(text) if text.bytes().all(|it| it.is_ascii_graphic() && it != b'"') => text.into(),
        _ => escape::json(value.json()),
    }
}

fn print_verification(report: &Verification, paths: &[PathBuf], json: bool) -> Result<(), Failure> {
    let is_intact = report.problems.is_empty();
    for path in paths.iter().filter(|_| report.chains == 0) {
        let help = "Is it the gateway's --state?";
        terminal::note(&format!("warning: {path:?} has no audit log. {help}"));
    }

    if json {
        let fields = Raw::of(report).ok().and_then(|it| it.object());
        terminal::print_json(fields.unwrap_or_default().with("ok", is_intact))?;
    } else {
        note_unchecked(report);
        if report.chains > 0 {
            for problem in &report.problems {
                terminal::print(&escape::line(&problem.to_string()))?;
            }
            for chain in &report.without_checkpoint {
                let chain = escape::line(chain);
                terminal::note(&format!(
                    "warning: chain {chain} has no checkpoint to prove its end"
                ));
            }
            let verdict = if is_intact { "verifies" } else { "does not verify" };
            let (chains, records) = (report.chains, report.records);
            terminal::print(&format!(
                "The audit log {verdict}. Chains: {chains}, proven records: {records}."
            ))?;
        }
    }
    if is_intact { Ok(()) } else { Err(Failure::CHECK_FAILED) }
}

fn note_unchecked(report: &Verification) {
    let mut by_origin = BTreeMap::<_, Vec<&str>>::new();
    for it in &report.elsewhere {
        by_origin.entry(&it.origin).or_default().push(&it.chain);
    }
    for (origin, chains) in by_origin {
        let (named, rest) = chains.split_at(chains.len().min(3));
        let mut chains = named.join(", ");
        if !rest.is_empty() {
            chains += &format!(" and {} more chains, which --json lists", rest.len());
        }
        terminal::note(&escape::line(&format!(
            "Not among the logs given, from {} on {}: {chains}",
            origin.directory, origin.host
        )));
    }
}

impl Filter {
    fn matches(&self, LogEntry { time, fields, .. }: &LogEntry) -> bool {
        let wanted = [
            ("principal", self.principal.as_deref()),
            ("server", self.server.as_deref()),
            ("name", self.name.as_deref()),
            ("outcome", self.outcome.map(Outcome::as_str)),
        ];
        (self.events || fields.get("event").is_none())
            && wanted.iter().all(|(name, it)| it.is_none() || fields.text(name).as_deref() == *it)
            && self.until.is_none_or(|until| *time < until)
    }
}

fn outcome(text: &str) -> Result<Outcome, String> {
    serde_json::from_value(text.into()).map_err(|error| error.to_string())
}

fn time(text: &str) -> Result<SystemTime, &'static str> {
    if let Ok(ago) = humantime::parse_duration(text) {
        return Ok(SystemTime::now().checked_sub(ago).unwrap_or(UNIX_EPOCH));
    }
    humantime::parse_rfc3339_weak(text)
        .or_else(|_| humantime::parse_rfc3339_weak(&format!("{text}T00:00:00")))
        .map_err(|_| "write 2026-07-28, 2026-07-28T09:30:00Z, or how long ago, such as 2h")
}
