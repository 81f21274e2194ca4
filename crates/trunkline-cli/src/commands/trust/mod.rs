//! `trunkline trust`: what the servers say now, beside what is pinned.

mod diff;
mod revoke;

use std::time::Duration;

use serde_json::{Value, json};
use trunkline::endpoint::Principal;
use trunkline::wire::{Object, Raw};
use trunkline::{Error, Outcome};
use trunkline_gateway::Gateway;
use trunkline_gateway::config::Config;
use trunkline_gateway::policy::id_prefix;
use trunkline_gateway::trust::{Item, Review, Status};

use crate::failure::Failure;
use crate::settings::{self, ConfigFile, State};
use crate::signals::Signals;
use crate::terminal::colour::Page;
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
    /// Compare every item with its pin; exit 1 if any is withheld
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

/// A server, and perhaps one name at it.
type Target<'a> = (String, Option<&'a str>);

impl Trust {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        terminal::log::start_for_report()?;
        let mut config = self.config.require(state)?;
        let target = match &self.task {
            Task::Status(scope) | Task::Diff(scope) | Task::Approve(scope) => scope.target.as_ref(),
            Task::Revoke { target } => Some(target),
        };
        let target = target.map(|target| split(&config, target)).transpose()?;
        match &target {
            Some(_) if matches!(self.task, Task::Revoke { .. }) => {
                config.servers.clear();
                config.skipped.clear();
            }
            Some((server, _)) => settings::keep_only(&mut config, server)?,
            None if matches!(self.task, Task::Approve(_)) && !self.can_ask() => {
                let help = "read `trunkline trust diff`, then name a SERVER or SERVER/NAME";
                return Err(Failure::usage("there is no terminal to ask on", help));
            }
            None => {}
        }
        config.policy = None;
        let mut signals = Signals::catch()?;
        let gateway = settings::start_gateway(config, &state.directory()?).await?;
        let work = async {
            match (&self.task, target) {
                (Task::Revoke { .. }, Some(target)) => {
                    revoke::run(&gateway, target, self.json).await
                }
                (_, target) => self.review(&gateway, target).await,
            }
        };
        let result = signals.interrupting(work).await;
        signals.interrupting(gateway.shutdown()).await;
        result.ok_or_else(|| Error::new(Outcome::Cancelled, "interrupted"))?
    }

    fn can_ask(&self) -> bool {
        terminal::is_attended() && !self.json
    }

    async fn review(&self, gateway: &Gateway, target: Option<Target<'_>>) -> Result<(), Failure> {
        if let Some(wait) = self.wait {
            gateway.settled().await;
            tokio::time::sleep(wait).await;
        }
        let review = Review::of(gateway).await.map_err(Failure::setup)?;
        let name = target.as_ref().and_then(|(_, name)| *name);
        let items = review.items().iter().filter(|item| name.is_none_or(|name| item.name == name));
        let mut items: Vec<_> = items.collect();
        if let Some((server, _)) = target.as_ref().filter(|_| items.is_empty()) {
            if let Some(down) = review.unchecked().first() {
                return Err(Error::new(Outcome::Transport, &*down.reason).into());
            } else if let Some(name) = name {
                let message = format!("server {server:?} has nothing named {name:?}");
                return Err(Failure::usage(message, "`trunkline trust status` lists the names"));
            }
        }
        for server in review.unchecked() {
            let (name, reason) = (&server.server, escape::line(&server.reason));
            terminal::note(&format!("warning: server {name:?} is not checked: {reason}"));
        }
        if let Task::Status(_) = self.task {
            return self.status(&review, &items);
        }
        items.retain(|item| item.status != Status::Pinned);
        match (&self.task, target) {
            (Task::Approve(_), _) if self.can_ask() && !items.is_empty() => {
                ask(&review, &items).await
            }
            (Task::Approve(_), Some((server, name))) if !items.is_empty() => {
                review.require_as_shown(&server, name, &items)?;
                review.approve(&items, &Principal::local()).await.map_err(Failure::setup)?;
                self.show(&review, &items, &approved(&review, &items))
            }
            _ if items.is_empty() => self.show(&review, &items, "Nothing awaits approval."),
            _ => {
                review.remember(&items).map_err(Failure::setup)?;
                let next = "To serve any of this, run `trunkline trust approve SERVER[/NAME]`.";
                self.show(&review, &items, next)
            }
        }
    }

    fn status(&self, review: &Review, items: &[&Item]) -> Result<(), Failure> {
        let withheld = items.iter().filter(|item| item.is_withheld).count();
        if self.json {
            print_json(review, items.iter().map(|item| describe(item)))?;
        } else {
            let mut page = Page::default();
            for Item { server, kind, name, status, .. } in items {
                page.add(diff::colour_of(*status), &format!("{status:7}"));
                page.line(&format!("  {kind:12}  {server}/{name}"));
            }
            page.line(&match withheld {
                0 if !review.unchecked().is_empty() => "Not every server was checked.".into(),
                0 => format!("Nothing is withheld. The pins are in {}.", review.lock().display()),
                _ => format!("{withheld} withheld. `trunkline trust diff` shows why."),
            });
            page.print()?;
        }
        // A check that finds a fault exits with 1, and one that couldn't look never with 0.
        match (withheld, review.unchecked()) {
            (0, []) => Ok(()),
            (0, _) => Err(Failure::Reported(Outcome::Transport)),
            _ => Err(Failure::Reported(Outcome::ToolFailed)),
        }
    }

    fn show(&self, review: &Review, items: &[&Item], last_line: &str) -> Result<(), Failure> {
        if self.json {
            let with_texts = |item: &&Item| {
                let [pinned, offered] = [&item.pinned, &item.offered].map(|text| {
                    let definition = text.as_deref().and_then(|text| Raw::parse(text).ok());
                    definition.unwrap_or_else(|| Value::Null.into())
                });
                describe(item).with("pinned", pinned).with("offered", offered)
            };
            return print_json(review, items.iter().map(with_texts));
        }
        let mut page = differences(items);
        page.line(last_line);
        page.print()
    }
}

/// One question for each server.
async fn ask(review: &Review, items: &[&Item]) -> Result<(), Failure> {
    for items in items.chunk_by(|a, b| a.server == b.server) {
        differences(items).note();
        let question = format!("Approve the above for server {:?}?", items[0].server);
        if terminal::confirm(&question).await {
            review.approve(items, &Principal::local()).await.map_err(Failure::setup)?;
            terminal::print(&approved(review, items))?;
        } else {
            review.remember(items).map_err(Failure::setup)?;
            terminal::print("Not approved.")?;
        }
    }
    Ok(())
}

fn approved(review: &Review, items: &[&Item]) -> String {
    let plural = if items.len() == 1 { "" } else { "s" };
    format!("Approved {} item{plural} in {}.", items.len(), review.lock().display())
}

fn differences(items: &[&Item]) -> Page {
    let mut page = Page::default();
    items.iter().for_each(|item| diff::show(item, &mut page));
    page
}

fn describe(item: &Item) -> Object {
    let findings = item.findings.iter().map(
        |it| json!({ "severity": it.severity.to_string(), "rule": it.rule, "excerpt": it.excerpt }),
    );
    Object::new()
        .with("server", &*item.server)
        .with("name", &*item.name)
        .with("status", item.status.to_string())
        .with("kind", item.kind.to_string())
        .with("withheld", item.is_withheld)
        .with("findings", Raw::from_iter(findings))
}

fn print_json(review: &Review, items: impl Iterator<Item = Object>) -> Result<(), Failure> {
    let unchecked = review.unchecked().iter();
    let unchecked = unchecked.map(|it| json!({ "server": it.server, "reason": it.reason }));
    let report = Object::new().with("items", Raw::from_iter(items));
    terminal::print_json(report.with("unchecked", Raw::from_iter(unchecked)))
}

/// As in a policy, a `/` in a server's name is written `%2F` where a name follows it.
fn split<'a>(config: &Config, target: &'a str) -> Result<Target<'a>, Failure> {
    let servers = config.servers.iter().map(|server| &server.name);
    let whole = servers.clone().find(|server| *server == target).map(|it| (it.clone(), None));
    let item =
        |server: &String| Some((server.clone(), Some(target.strip_prefix(&id_prefix(server))?)));
    whole.or_else(|| servers.clone().find_map(item)).ok_or_else(|| {
        let help =
            format!("write SERVER or SERVER/NAME, with one of {:?}", Vec::from_iter(servers));
        Failure::usage(format!("{target:?} names no server"), help)
    })
}
