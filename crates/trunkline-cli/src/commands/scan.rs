//! `trunkline scan`: looks for suspicious text in servers' definitions and instructions.

use std::fmt::Write;
use std::path::PathBuf;

use serde_json::{Value, json};
use trunkline::Outcome;
use trunkline_gateway::admin::scan_catalog_file;
use trunkline_gateway::admin::{CatalogScan, LocatedFinding};
use trunkline_scan::Severity;

use crate::failure::Failure;
use crate::report::{Format, counted};
use crate::session::Session;
use crate::settings::State;
use crate::target::Target;
use crate::terminal::escape;

#[derive(clap::Args)]
#[command(override_usage = Target::usage("trunkline scan [OPTIONS] <TARGET | --catalog FILE>"))]
#[command(after_help = "Examples:
  trunkline scan --config ~/.cursor/mcp.json
  trunkline scan --catalog tools.json --all")]
pub(crate) struct Scan {
    /// In place of a TARGET: a saved tools/list result, or lines of {"server", "tools"}
    #[arg(long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["target", "token", "header", "server", "era", "timeout"])]
    catalog: Option<PathBuf>,
    /// Show the low findings too, as --json always does
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    target: Target,
}

impl Scan {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        let scan = match &self.catalog {
            Some(path) => Ok(scan_catalog_file(path).map_err(Failure::setup)?),
            None => {
                let name = self.target.name();
                let scan = async |session: &Session| scan(session, &name).await;
                // A scan must not pin the servers, as a first use would.
                self.target.plan(state)?.configure(|config| config.trust = None).run(scan).await?
            }
        };
        let found = scan.as_ref().map(|scan| (scan, scan.findings())).map_err(Clone::clone);
        let verdict = found.as_ref().ok().and_then(|(scan, findings)| {
            let is_high = |it: &LocatedFinding| it.finding.severity == Severity::High;
            // Exit with 1 on a high finding, and never with 0 if a server couldn't be scanned.
            let high = findings.iter().any(is_high).then_some(Outcome::ToolFailed);
            high.or(scan.failures().first().map(|error| error.outcome()))
        });
        self.format.report(
            found,
            |(scan, findings)| json(scan, findings),
            |(scan, findings)| text(scan, findings, self.all),
        )?;
        verdict.map_or(Ok(()), |outcome| Err(Failure::Reported(outcome)))
    }
}

fn json(scan: &CatalogScan, findings: &[LocatedFinding]) -> Value {
    let unscanned: Vec<_> = scan.failures().iter().map(|error| error.message()).collect();
    json!({ "findings": findings, "scanned": scan.definitions(), "unscanned": unscanned })
}

fn text(scan: &CatalogScan, findings: &[LocatedFinding], with_low: bool) -> String {
    let mut text = String::new();
    let shown: Vec<_> =
        findings.iter().filter(|it| with_low || it.finding.severity > Severity::Low).collect();
    for group in shown.chunk_by(|a, b| (a.server, a.kind, a.name) == (b.server, b.kind, b.name)) {
        let LocatedFinding { server, kind, name, .. } = group[0];
        let kind = if kind == name { String::new() } else { format!(" ({kind})") };
        let _ = writeln!(text, "{}", escape::line(&format!("{server}/{name}{kind}")));
        for LocatedFinding { finding, .. } in group {
            let place = if finding.at.is_empty() { "" } else { ", at " };
            let (severity, rule, at) = (finding.severity, finding.rule, escape::line(&finding.at));
            let _ = writeln!(text, "  {severity:7} {rule}{place}{at}");
            let _ = writeln!(text, "          | {}", escape::line(&finding.excerpt));
        }
        text.push('\n');
    }
    for error in scan.failures() {
        let _ = writeln!(text, "Not scanned: {}", escape::line(error.message()));
    }
    let count = |severity| findings.iter().filter(|it| it.finding.severity == severity).count();
    let [high, medium, low] = [Severity::High, Severity::Medium, Severity::Low].map(count);
    let scanned = counted(scan.definitions(), "definition");
    let hint = if low > 0 && !with_low { " (--all shows those)" } else { "" };
    let advice = advice(high, medium);
    text + &format!("Scanned {scanned}: {high} high, {medium} medium, {low} low{hint}.\n{advice}")
}

fn advice(high: usize, medium: usize) -> &'static str {
    match (high, medium) {
        (0, 0) => "A scan can miss a careful attack, so read what you approve.",
        (0, _) => "Read each medium finding, and ask whether the tool's job explains it.",
        _ => {
            "A gateway with a configuration withholds whatever has a high finding. Remove the server \
             unless you are sure\nof it. If you are, read `trunkline trust diff` and then run \
             `trunkline trust approve SERVER/NAME`."
        }
    }
}

/// Scans every definition. `name` is for a server that is reached directly.
async fn scan(session: &Session, name: &str) -> trunkline::Result<CatalogScan> {
    if let Some(gateway) = &session.gateway {
        let scan = CatalogScan::of(gateway).await;
        session.log_warnings();
        return Ok(scan);
    }
    let mut scan = CatalogScan::default();
    scan.add_instructions(name, session.client.discovery());
    for list in CatalogScan::LISTS {
        session.list(list).await?.iter().for_each(|item| scan.add(name, list, item));
    }
    Ok(scan)
}
