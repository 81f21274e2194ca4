//! `trunkline trust`: compares the servers' definitions with their pins, and approves changes.

mod print;
mod revoke;

use std::time::Duration;

use trunkline::endpoint::Principal;
use trunkline::{Error, Outcome};
use trunkline_gateway::Gateway;
use trunkline_gateway::admin::{PinStatus, Review, ReviewItem, Selector};

use crate::failure::Failure;
use crate::report::counted;
use crate::session::with_gateway;
use crate::settings::{ConfigFile, State};
use crate::terminal::{self, escape};

#[derive(clap::Args)]
#[command(after_help = "Example:
  trunkline trust status")]
pub(crate) struct Trust {
    #[command(subcommand)]
    task: Task,
    #[command(flatten)]
    config: ConfigFile,
    /// Give the servers this long after they connect, for one that adds its tools late
    #[arg(long, global = true, value_name = "TIME", value_parser = crate::target::timeout)]
    wait: Option<Duration>,
    /// Print one line of JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Compare every item with its pin; exit 1 if any awaits approval
    #[command(after_help = "Example:
  trunkline trust status --config trunkline.toml")]
    Status(Scope),
    /// Show what differs from the pins, and what the scanner found in it
    #[command(after_help = "Example:
  trunkline trust diff desk")]
    Diff(Scope),
    /// Pin what differs. On a terminal it asks first; elsewhere it needs a name
    #[command(after_help = "Example:
  trunkline trust approve desk/search_kb")]
    Approve(Scope),
    /// Take a pin back, so that the item is withheld again. No server is started
    #[command(after_help = "Example:
  trunkline trust revoke desk/search_kb")]
    Revoke {
        /// One item under the server's own name for it, or every item of one server
        #[arg(value_name = "SERVER[/NAME]")]
        target: String,
    },
}

#[derive(clap::Args)]
struct Scope {
    /// One server, or one item under the server's own name for it [default: all]
    #[arg(value_name = "SERVER[/NAME]")]
    target: Option<String>,
}

impl Trust {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        terminal::log::start_for_report()?;
        let mut config = self.config.require(state)?;
        let text = match &self.task {
            Task::Status(scope) | Task::Diff(scope) | Task::Approve(scope) => scope.target.as_ref(),
            Task::Revoke { target } => Some(target),
        };
        let target = text.map(|text| Selector::parse(&config, text));
        // This is reported only if the server has no pins either.
        let unknown =
            text.filter(|_| target.as_ref().is_some_and(|it| !it.is_configured)).map(|text| {
                let servers = Vec::from_iter(config.servers.iter().map(|server| &server.name));
                let help = format!("write SERVER or SERVER/NAME, with one of {servers:?}");
                Failure::usage(format!("{text:?} names no server"), help)
            });
        match &target {
            Some(target) if unknown.is_some() || matches!(self.task, Task::Revoke { .. }) => {
                target.keep_only_pins(&mut config)
            }
            Some(target) => config.keep_only(&target.server).map_err(Failure::setup)?,
            None if matches!(self.task, Task::Approve(_)) && !self.can_ask() => {
                let help = "read `trunkline trust diff`, then name a SERVER or SERVER/NAME";
                return Err(Failure::usage("there is no terminal to ask on", help));
            }
            None => {}
        }
        config.policy = None;
        // A server may have tools only for a client with roots, and the pins must cover those.
        config.for_stdio();
        let work = async |gateway: &Gateway| match (&self.task, &target) {
            (Task::Revoke { .. }, Some(target)) => {
                revoke::run(gateway, target, unknown, self.json).await
            }
            _ => self.review(gateway, target.as_ref(), unknown).await,
        };
        with_gateway(config, state, work).await?
    }

    fn can_ask(&self) -> bool {
        terminal::is_interactive() && !self.json
    }

    async fn review(
        &self,
        gateway: &Gateway,
        target: Option<&Selector>,
        unknown: Option<Failure>,
    ) -> Result<(), Failure> {
        if let Some(wait) = self.wait {
            gateway.settled().await;
            tokio::time::sleep(wait).await;
        }
        let review = Review::of(gateway).await.map_err(Failure::setup)?;
        let is_selected =
            |it: &&ReviewItem| target.is_none_or(|target| target.matches(&it.server, &it.name));
        let mut items: Vec<_> = review.items().iter().filter(is_selected).collect();
        if let Some(Selector { server, name, .. }) = target.filter(|_| items.is_empty()) {
            if let Some(unknown) = unknown {
                return Err(unknown);
            } else if let Some(down) = review.unchecked().first() {
                return Err(Error::new(Outcome::Transport, &*down.reason).into());
            } else if let Some(name) = name {
                let message = format!("server {server:?} has nothing named {name:?}");
                let help = format!("`{}` lists the names", review.command("status", Some(server)));
                return Err(Failure::usage(message, help));
            }
        }
        for server in review.unchecked() {
            let (name, reason) = (&server.server, escape::line(&server.reason));
            terminal::note(&format!("warning: server {name:?} is not checked: {reason}"));
        }
        if let Task::Status(_) = self.task {
            return print::status(&review, &items, self.json);
        }
        items.retain(|item| item.status != PinStatus::Pinned);
        let conclusion = match (&self.task, target) {
            _ if items.is_empty() => "Nothing awaits approval.".into(),
            (Task::Approve(_), _) if self.can_ask() => return ask(&review, &items).await,
            (Task::Approve(_), Some(target)) => {
                review.require_as_shown(&target.server, target.name.as_deref(), &items)?;
                approve(&review, &items).await?
            }
            _ => {
                review.remember(&items).map_err(Failure::setup)?;
                print::how_to_approve(&review, &items, target)
            }
        };
        print::differences(&review, &items, &conclusion, self.json)
    }
}

/// Asks once for each server.
async fn ask(review: &Review, items: &[&ReviewItem]) -> Result<(), Failure> {
    for items in items.chunk_by(|a, b| a.server == b.server) {
        print::diff_page(items).note();
        let question = format!("Approve the above for server {:?}?", items[0].server);
        if terminal::confirm(&question).await {
            terminal::print(&approve(review, items).await?)?;
        } else {
            review.remember(items).map_err(Failure::setup)?;
            terminal::print("Not approved.")?;
        }
    }
    Ok(())
}

/// Returns the message to print.
async fn approve(review: &Review, items: &[&ReviewItem]) -> Result<String, Failure> {
    review.approve(items, &Principal::local()).await.map_err(Failure::setup)?;
    Ok(format!("Approved {} in {}.", counted(items.len(), "item"), review.lock().display()))
}
