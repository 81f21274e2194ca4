//! `trunkline doctor`: checks a server layer by layer.

use serde_json::{Value, json};
use trunkline_inspect::Status;
use trunkline_inspect::doctor::{self, Call, Check, Options, Report};

use crate::failure::Failure;
use crate::report::counted;
use crate::settings::State;
use crate::signals::Signals;
use crate::target::{Named, Target};
use crate::terminal::colour::{Colour, Page};
use crate::{pins, terminal};

const EXAMPLES: &str = "\
Examples:
  trunkline doctor -- python server.py
  trunkline doctor --url https://mcp.example.com/mcp --call 'add={\"a\": 19, \"b\": 23}'
  trunkline doctor --config ~/.cursor/mcp.json";

/// The column where a check's text starts, after its status and its layer.
const INDENT: usize = 23;
const WIDTH: usize = 100;

#[derive(clap::Args)]
#[command(override_usage = Target::usage("trunkline doctor [OPTIONS] <TARGET>"), after_help = EXAMPLES)]
#[command(mut_arg("config", |it| it.help("Every server of this file, each reached directly")))]
#[command(mut_arg("era", |it| it.help("Try only this era")))]
#[command(mut_arg("timeout", |it| it.help("How long to wait for each answer [default: 30s]")))]
pub(crate) struct Doctor {
    /// Really call this tool, with these arguments or none; may be repeated
    #[arg(long, value_name = "NAME[=JSON]")]
    call: Vec<String>,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Doctor {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        let mut options = Options::default();
        (options.era, options.timeout) = (self.target.era, self.target.timeout);
        options.calls = self.call.iter().map(|it| call(it)).collect::<Result<_, _>>()?;
        let target = self.target.named(state)?;
        let is_of_file = matches!(target, Named::File(_));
        let mut signals = Signals::catch()?;
        if terminal::is_interactive() {
            terminal::status("checking…");
        }
        let examining = async {
            Ok::<_, Failure>(match target {
                Named::Command(command, args) => {
                    vec![doctor::examine_command(command, args, &options).await]
                }
                Named::Address(address) => vec![doctor::examine_address(*address, &options).await],
                Named::File(config) => {
                    let state = state.directory()?;
                    let preview = async |config| pins::preview(config, &state).await;
                    doctor::examine_file(&config, &state, &options, preview).await
                }
            })
        };
        let reports = signals.cancellable(examining).await??;
        if self.json {
            terminal::print_json(json(&reports, is_of_file))?;
        } else {
            text(&reports).print()?;
        }
        if count(&reports, Status::Fail) == 0 { Ok(()) } else { Err(Failure::CHECK_FAILED) }
    }
}

/// The arguments may hold a secret, so unlike clap this never repeats them.
fn call(text: &str) -> Result<Call, Failure> {
    let help = r#"write --call NAME, or --call 'NAME={"key": "value"}'"#;
    text.parse().map_err(|error| Failure::usage(format!("a --call can't be read: {error}"), help))
}

fn json(reports: &[Report], is_of_file: bool) -> Value {
    let mut checks = Vec::new();
    for report in reports {
        for check in &report.checks {
            let detail = [std::slice::from_ref(&check.summary), &check.evidence].concat();
            let mut json = json!({
                "id": check.id(),
                "layer": check.layer.to_string(),
                "status": check.status.to_string(),
                "detail": detail.join("\n"),
                "advice": check.advice,
                "subject": report.subject,
            });
            if is_of_file {
                json["server"] = json!(report.server);
            }
            checks.push(json);
        }
    }
    json!({ "checks": checks })
}

fn text(reports: &[Report]) -> Page {
    let mut page = Page::default();
    for Report { server, subject, checks, .. } in reports {
        match server {
            Some(name) => page.add(Colour::Bold, name).line(format!("  {subject}").trim_end()),
            None => page.add(Colour::Bold, subject).line(""),
        }
        let both_skipped = |a: &Check, b: &Check| [a.status, b.status] == [Status::Skip; 2];
        for run in checks.chunk_by(both_skipped) {
            match run {
                [check] => add_check(&mut page, check),
                _ => {
                    let layers: Vec<_> = run.iter().map(|it| it.layer.to_string()).collect();
                    page.line(&format!("  skip  {}", layers.join(", ")));
                }
            }
        }
        page.line("");
    }
    add_conclusion(&mut page, reports);
    page
}

fn add_check(page: &mut Page, check: &Check) {
    page.add(check.status.into(), &format!("  {}  ", check.status));
    page.add(Colour::Plain, &format!("{:15}", check.layer));
    let is_fault = matches!(check.status, Status::Warn | Status::Fail);
    let id = if is_fault { format!(" [{}]", check.id()) } else { String::new() };
    add_wrapped(page, &(check.summary.clone() + &id), INDENT);
    for line in &check.evidence {
        page.line(&format!("{:INDENT$}| {line}", ""));
    }
    if !check.advice.is_empty() {
        page.add(Colour::Bold, &format!("{:INDENT$}help: ", ""));
        add_wrapped(page, &check.advice, INDENT + "help: ".len());
    }
}

/// The page's last line is already `indent` wide. A command in backticks stays whole, to be pasted.
fn add_wrapped(page: &mut Page, text: &str, indent: usize) {
    let mut line = String::new();
    let mut is_in_command = false;
    let is_break = |c: char| {
        is_in_command ^= c == '`';
        c == ' ' && !is_in_command
    };
    for word in text.split(is_break) {
        if !line.is_empty() && indent + line.chars().count() + word.chars().count() > WIDTH {
            page.line(std::mem::take(&mut line).trim_end());
            page.add(Colour::Plain, &" ".repeat(indent));
        }
        line.extend([word, " "]);
    }
    page.line(line.trim_end());
}

fn add_conclusion(page: &mut Page, reports: &[Report]) {
    let failure = |report: &Report| {
        let layer = report.checks.iter().find(|it| it.status == Status::Fail)?.layer;
        Some(match &report.server {
            Some(name) => format!("{name} fails at the {layer} layer."),
            None => format!("It fails at the {layer} layer."),
        })
    };
    let failures: Vec<_> = reports.iter().filter_map(failure).collect();
    for failure in &failures {
        page.add(Colour::Red, failure).line("");
    }
    if failures.is_empty() {
        let warnings = count(reports, Status::Warn);
        let warnings = (warnings > 0).then(|| format!(" {}.", counted(warnings, "warning")));
        page.add(Colour::Green, "No layer fails.").line(&warnings.unwrap_or_default());
    }
}

fn count(reports: &[Report], status: Status) -> usize {
    reports.iter().flat_map(|it| &it.checks).filter(|it| it.status == status).count()
}
