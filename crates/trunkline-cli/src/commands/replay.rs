//! `trunkline replay`: serves a recording, or sends it to a server again and compares.

use std::fmt::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use bytesize::ByteSize;
use trunkline::wire::{Object, Raw};
use trunkline::{Frontend, Sealer};
use trunkline_inspect::replay::{
    Difference, JsonPath, Player, Recording, Resent, Summary, Verdict,
};

use crate::failure::Failure;
use crate::report::Format;
use crate::session::Session;
use crate::settings::State;
use crate::signals::Signals;
use crate::target::Target;
use crate::terminal::escape;
use crate::{arguments, terminal};

const EXAMPLES: &str = "Examples:
  trunkline replay calls.jsonl --listen 127.0.0.1:9000
  trunkline replay calls.jsonl --call add -- trunkline sample demo";

const ALL_SKIPPED: &str = "error: every call was skipped, so none was compared
  help:    send them with --call NAME or --call-all; one with a redacted value is never sent";

#[derive(clap::Args)]
#[command(override_usage = Target::usage("trunkline replay [OPTIONS] <FILE> [TARGET]"), after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("sending").multiple(true).requires("target")
    .args(["call", "call_all", "ignore", "json", "token", "header", "era", "timeout"]))]
pub(crate) struct Replay {
    /// A trace, as `tap` and `serve --trace` write it
    file: PathBuf,
    /// The link to this server, or with this id [default: the outermost]
    #[arg(long, value_name = "NAME")]
    link: Option<String>,
    /// The most memory that the recorded calls may take
    #[arg(long, value_name = "SIZE", default_value = "256MiB")]
    max_size: ByteSize,
    /// Serve HTTP on this address instead of stdio; port 0 picks a free one
    #[arg(long, value_name = "ADDR", value_parser = arguments::address, conflicts_with = "target")]
    listen: Option<SocketAddr>,
    /// Repeat the calls of this tool, or of this method, although they may have an effect
    #[arg(long, value_name = "NAME")]
    call: Vec<String>,
    /// Repeat every request, whatever its effect
    #[arg(long, conflicts_with = "call")]
    call_all: bool,
    /// Don't compare this part, such as 'result.content[*].text'; may be repeated
    #[arg(long, value_name = "PATH")]
    ignore: Vec<JsonPath>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    target: Target,
}

impl Replay {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        let recording = Recording::read(&self.file, self.link.as_deref(), self.max_size.as_u64());
        let recording = recording.await.map_err(|error| {
            Failure::Usage(format!("can't replay {}: {error}", self.file.display()))
        })?;
        terminal::note(&overview(&recording.summary));
        if self.target.is_named() {
            self.compare(&recording, state).await
        } else {
            serve(recording, self.listen).await
        }
    }

    async fn compare(self, recording: &Recording, state: &State) -> Result<(), Failure> {
        if let Some(name) = self.call.iter().find(|name| !recording.has(name)) {
            let help = "without --call, replay lists the calls that it skips";
            return Err(Failure::usage(format!("the recording has no call of {name:?}"), help));
        }
        let allowed = (!self.call_all).then_some(&self.call[..]);
        let resend = async |session: &Session| {
            Ok(recording.resend(session.client.connection(), allowed, &self.ignore).await)
        };
        let plan = self.target.plan(state)?.declaring(recording.capabilities());
        let report = plan.run(resend).await?;
        let differs = report.as_ref().is_ok_and(|report| count(report, "differs") > 0);
        let all_skipped = report.as_ref().is_ok_and(|report| Resent::are_all_skipped(report));
        self.format.report(report, |it| json(it, &recording.summary), |it| text(it))?;
        if all_skipped {
            terminal::note(ALL_SKIPPED);
        }
        if differs || all_skipped { Err(Failure::CHECK_FAILED) } else { Ok(()) }
    }
}

async fn serve(recording: Recording, address: Option<SocketAddr>) -> Result<(), Failure> {
    terminal::log::start_for_server()?;
    let frontend = Frontend::new(Arc::new(Player::new(recording)), Sealer::random()?);
    let Some(address) = address else { return Ok(frontend.serve_stdio().await?) };
    let mut signals = Signals::catch()?;
    let listener = super::bind(address).await?.threads(1);
    if !address.ip().is_loopback() {
        tracing::warn!("a replay has no authentication: whoever can reach {address} can read it");
    }
    Ok(signals.serving(|stop| listener.serve_mcp(frontend.into_http(), stop)).await?)
}

fn overview(summary: &Summary) -> String {
    let Summary { link, other_links, calls, incomplete, skipped_lines, .. } = summary;
    let parts = [
        Some(format!("Recorded calls to {link:?}: {calls}")),
        (*incomplete > 0).then(|| format!("incomplete, and left out: {incomplete}")),
        (*skipped_lines > 0).then(|| format!("skipped lines: {skipped_lines}")),
        (!other_links.is_empty()).then(|| format!("also there, for --link: {other_links:?}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn status(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Sent(differences) if differences.is_empty() => "same",
        Verdict::Sent(_) => "differs",
        Verdict::Skipped(_) => "skipped",
    }
}

fn count(report: &[Resent], wanted: &str) -> usize {
    report.iter().filter(|it| status(&it.verdict) == wanted).count()
}

fn text(report: &[Resent]) -> String {
    let mut text = String::new();
    for Resent { description, verdict, .. } in report {
        let (why, differences) = match verdict {
            Verdict::Sent(differences) => (String::new(), &differences[..]),
            Verdict::Skipped(reason) => (format!(" ({reason})"), &[][..]),
        };
        let _ = writeln!(text, "{:8} {}{why}", status(verdict), escape::line(description));
        for Difference { path, recorded, now, .. } in differences {
            let (old, new) = (recorded.as_ref().map(Raw::json), now.as_ref().map(Raw::json));
            let pairs = old.unwrap_or_default().bytes().zip(new.unwrap_or_default().bytes());
            let shared = pairs.take_while(|(old, new)| old == new).count();
            let _ = writeln!(text, "  {}", escape::line(&path.to_string()));
            let _ = writeln!(text, "    recorded: {}", excerpt(old, shared));
            let _ = writeln!(text, "    now:      {}", excerpt(new, shared));
        }
    }
    let [same, differ, skipped] = ["same", "differs", "skipped"].map(|it| count(report, it));
    text + &format!("{same} the same, {differ} different, {skipped} skipped")
}

/// A long value is shown from just before byte `at`, where the two values first differ.
fn excerpt(json: Option<&str>, at: usize) -> String {
    const MAX_BYTES: usize = 160;
    let Some(json) = json else { return "(absent)".into() };
    let start = if at < MAX_BYTES / 2 { 0 } else { json.floor_char_boundary(at - MAX_BYTES / 4) };
    let end = json.floor_char_boundary(start + MAX_BYTES);
    let dots = |is_cut| if is_cut { "…" } else { "" };
    [dots(start > 0), &escape::line(&json[start..end]), dots(end < json.len())].concat()
}

fn json(report: &[Resent], summary: &Summary) -> Object {
    let difference = |Difference { path, recorded, now, .. }: &Difference| -> Object {
        let members =
            [("path", &Some(path.to_string().into())), ("recorded", recorded), ("now", now)];
        members.into_iter().filter_map(|(key, value)| Some((key, value.clone()?))).collect()
    };
    let call = |Resent { method, name, verdict, .. }: &Resent| {
        let call = Object::new().with("method", &**method).with("name", &**name);
        let call = call.with("status", status(verdict));
        match verdict {
            Verdict::Skipped(reason) => call.with("reason", *reason),
            Verdict::Sent(found) => {
                call.with("differences", Raw::from_iter(found.iter().map(difference)))
            }
        }
    };
    Object::new()
        .with("link", &*summary.link)
        .with("calls", Raw::from_iter(report.iter().map(call)))
        .with("same", count(report, "same"))
        .with("different", count(report, "differs"))
        .with("skipped", count(report, "skipped"))
        .with("incomplete", summary.incomplete)
        .with("skipped_lines", summary.skipped_lines)
}
