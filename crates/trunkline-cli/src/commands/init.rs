//! `trunkline init`: puts the installed clients' servers behind the gateway, or takes that back.

use std::io;
use std::path::PathBuf;

use trunkline::Outcome;
use trunkline_config::Environment;
use trunkline_config::init::{self, ClientReport, Options, Plan, Report, Status};
use trunkline_gateway::admin::pinned_tools;

use crate::failure::Failure;
use crate::settings::State;
use crate::terminal;
use crate::terminal::colour::{Colour, Page};

const NO_CLIENTS: &str = "Found no file of Claude Desktop, Claude Code, Cursor, VS Code, Gemini CLI, \
    Codex, Cline, Roo Code, Kilo, opencode, Zed, Goose, Continue, Windsurf or Copilot CLI. Add a server \
    to one of them, or see `trunkline serve --help`.";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  trunkline init
  trunkline init --config ~/gateway/trunkline.toml --yes
  trunkline init --undo")]
pub(crate) struct Init {
    /// Give each client its servers back
    #[arg(long, conflicts_with_all = ["config", "dry_run"])]
    undo: bool,
    /// The file to create or add to [default: that of an earlier run, else one in your configuration directory]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Don't ask
    #[arg(long, short)]
    yes: bool,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
}

impl Init {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        let directory = state.directory()?;
        if self.undo {
            let report = init::undo(&directory)?;
            let last_line = match report.config {
                Some(_) => "Restart the clients.",
                None => "There is nothing to undo. If `init` had a --state, give the same one.",
            };
            return self.conclude(&report, last_line);
        }

        let config = self.config.as_deref();
        let options =
            Options { config, state: &directory, pass_state_dir: state.is_chosen(), pinned_tools };
        let plan = Plan::new(options, &Environment::process())?;
        if plan.report().clients.is_empty() {
            return self.conclude(plan.report(), NO_CLIENTS);
        } else if plan.is_empty() || self.dry_run {
            return self.conclude(plan.report(), "Nothing was changed.");
        } else if !self.yes {
            ask(plan.report()).await?;
        }
        let mut report = plan.apply()?;
        if !self.yes && !self.json {
            report.notes.clear();
            report.clients.iter_mut().for_each(|client| client.kept.clear());
        }
        self.conclude(&report, "Restart the clients. `trunkline init --undo` takes this back.")
    }

    fn conclude(&self, report: &Report, last_line: &str) -> Result<(), Failure> {
        if self.json {
            terminal::print_json(serde_json::to_value(report).map_err(io::Error::from)?)?;
        } else {
            let mut page = page(report);
            page.line(last_line);
            page.print()?;
        }
        match report.clients.iter().any(|client| client.status == Status::Failed) {
            true => Err(Failure::Status(1)),
            false => Ok(()),
        }
    }
}

async fn ask(plan: &Report) -> Result<(), Failure> {
    page(plan).note();
    if !terminal::is_interactive() {
        let message = "there is no terminal to ask on, so nothing was changed";
        return Err(Failure::usage(message, "add --yes to make the changes above"));
    }
    terminal::input::discard_typed();
    if terminal::confirm("Make these changes, with a backup of each file?").await {
        return Ok(());
    }
    terminal::note("Nothing was changed.");
    Err(Failure::Reported(Outcome::Denied))
}

fn page(report: &Report) -> Page {
    let mut page = Page::default();
    report.clients.iter().for_each(|client| describe(client, &mut page));
    let is_pointed = |it: &ClientReport| matches!(it.status, Status::Planned | Status::Changed);
    if let Some(config) = report.config.as_ref().filter(|_| report.clients.iter().any(is_pointed)) {
        page.add(Colour::Bold, "The gateway's file").line(&format!("  {}", config.display()));
    }
    report.notes.iter().for_each(|note| page.line(note));
    page
}

fn describe(client: &ClientReport, page: &mut Page) {
    let (colour, status, moved) = match client.status {
        Status::Planned => (Colour::Green, "will start the gateway", "moves"),
        Status::Changed => (Colour::Green, "now starts the gateway", "moved"),
        Status::Restored => (Colour::Green, "restored exactly", "back"),
        Status::Merged => (Colour::Green, "restored, with the changes since `init`", "back"),
        Status::Skipped => (Colour::Yellow, "left alone", ""),
        Status::Failed => (Colour::Red, "failed, and is as it was", ""),
        _ => (Colour::Plain, "needs no change", ""),
    };
    page.add(Colour::Bold, &client.client).line(&format!("  {}", client.file.display()));
    page.add(colour, &format!("  {status}")).line("");
    client.detail.iter().flat_map(|it| it.lines()).for_each(|line| page.line(&format!("  {line}")));
    if !client.moved.is_empty() {
        page.line(&format!("  {moved:7} {}", client.moved.join(", ")));
    }
    for kept in &client.kept {
        page.add(Colour::Yellow, "  stays   ").line(&format!("{}: {}", kept.name, kept.reason));
    }
    client.backup.iter().for_each(|path| page.line(&format!("  backup  {}", path.display())));
    page.line("");
}
