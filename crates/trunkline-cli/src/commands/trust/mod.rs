//! `trunkline trust`: what the servers say now, beside what is pinned.

mod diff;
mod revoke;

use std::time::Duration;

use serde_json::{Value, json};
use trunkline::endpoint::Principal;
use trunkline::wire::{Object, Raw};
use trunkline::{Error, Outcome};
use trunkline_config::Config;
use trunkline_gateway::Gateway;
use trunkline_gateway::admin::{PinStatus, Review, ReviewItem};
use trunkline_policy::id_prefix;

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
    /// Compare every item with its pin; exit 1 if any awaits approval
    #[command(after_help = "Example:
  trunkline trust status --config trunkline.toml")]
    PinStatus(Scope),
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
            Task::PinStatus(scope) | Task::Diff(scope) | Task::Approve(scope) => {
                scope.target.as_ref()
            }
            Task::Revoke { target } => Some(target),
        };
        let (target, unknown) = target.map(|target| split(&config, target)).unzip();
        let unknown = unknown.flatten();
        match &target {
            Some((server, _)) if unknown.is_some() || matches!(self.task, Task::Revoke { .. }) => {
                let own_mode = config.servers.iter().find(|it| it.name == *server);
                if let Some((trust, mode)) =
                    config.trust.as_mut().zip(own_mode.and_then(|it| it.trust))
                {
                    trust.mode = mode;
                }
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
        // A server may have tools for roots alone, and the pins must cover those.
        config.for_stdio();
        let mut signals = Signals::catch()?;
        let gateway = settings::start_gateway(config, &state.directory()?).await?;
        let work = async {
            match (&self.task, target) {
                (Task::Revoke { .. }, Some(target)) => {
                    revoke::run(&gateway, target, unknown, self.json).await
                }
                (_, target) => self.review(&gateway, target, unknown).await,
            }
        };
        let result = signals.interrupting(work).await;
        signals.interrupting(gateway.shutdown()).await;
        result.ok_or_else(|| Error::new(Outcome::Cancelled, "interrupted"))?
    }

    fn can_ask(&self) -> bool {
        terminal::is_interactive() && !self.json
    }

    async fn review(
        &self,
        gateway: &Gateway,
        target: Option<Target<'_>>,
        unknown: Option<Failure>,
    ) -> Result<(), Failure> {
        if let Some(wait) = self.wait {
            gateway.settled().await;
            tokio::time::sleep(wait).await;
        }
        let review = Review::of(gateway).await.map_err(Failure::setup)?;
        let name = target.as_ref().and_then(|(_, name)| *name);
        let is_meant = |item: &&ReviewItem| {
            target.as_ref().is_none_or(|(server, _)| item.server == *server)
                && name.is_none_or(|name| item.name == name)
        };
        let mut items: Vec<_> = review.items().iter().filter(is_meant).collect();
        if let Some((server, _)) = target.as_ref().filter(|_| items.is_empty()) {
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
        if let Task::PinStatus(_) = self.task {
            return self.status(&review, &items);
        }
        items.retain(|item| item.status != PinStatus::Pinned);
        match (&self.task, &target) {
            (Task::Approve(_), _) if self.can_ask() && !items.is_empty() => {
                ask(&review, &items).await
            }
            (Task::Approve(_), Some((server, name))) if !items.is_empty() => {
                review.require_as_shown(server, *name, &items)?;
                review.approve(&items, &Principal::local()).await.map_err(Failure::setup)?;
                self.show(&review, &items, &approved(&review, &items))
            }
            _ if items.is_empty() => self.show(&review, &items, "Nothing awaits approval."),
            _ => {
                review.remember(&items).map_err(Failure::setup)?;
                self.show(&review, &items, &how_to_approve(&review, &items, target.as_ref()))
            }
        }
    }

    fn status(&self, review: &Review, items: &[&ReviewItem]) -> Result<(), Failure> {
        let withheld = items.iter().filter(|item| item.is_withheld).count();
        let kept = items.iter().filter(|item| item.is_kept).count();
        if self.json {
            print_json(review, items.iter().map(|item| describe(item)))?;
        } else {
            let mut page = Page::default();
            for item @ ReviewItem { server, kind, name, status, .. } in items {
                page.add(diff::colour_of(*status), &format!("{status:7}"));
                page.line(&format!("  {kind:12}  {server}/{name}{}", diff::remark(item)));
            }
            let counts = [(withheld, "withheld"), (kept, "served as pinned")];
            let counts = counts.iter().filter(|it| it.0 > 0).map(|(n, what)| format!("{n} {what}"));
            page.line(&match counts.reduce(|all, count| format!("{all}, {count}")) {
                Some(counts) => format!("{counts}. `{}` shows why.", review.command("diff", None)),
                None if !review.unchecked().is_empty() => "Not every server was checked.".into(),
                None => {
                    format!("Nothing is withheld. The pins are in {}.", review.lock().display())
                }
            });
            page.print()?;
        }
        // A check that finds a fault exits with 1, and one that couldn't look never with 0.
        match (withheld + kept, review.unchecked()) {
            (0, []) => Ok(()),
            (0, _) => Err(Failure::Reported(Outcome::Transport)),
            _ => Err(Failure::Reported(Outcome::ToolFailed)),
        }
    }

    fn show(
        &self,
        review: &Review,
        items: &[&ReviewItem],
        last_lines: &str,
    ) -> Result<(), Failure> {
        if self.json {
            let with_texts = |item: &&ReviewItem| {
                let [pinned, offered] = [&item.pinned, &item.offered].map(|text| {
                    let definition = text.as_deref().and_then(|text| Raw::parse(text).ok());
                    definition.unwrap_or_else(|| Value::Null.into())
                });
                describe(item).with("pinned", pinned).with("offered", offered)
            };
            return print_json(review, items.iter().map(with_texts));
        }
        let mut page = differences(items);
        last_lines.lines().for_each(|line| page.line(line));
        page.print()
    }
}

/// One question for each server.
async fn ask(review: &Review, items: &[&ReviewItem]) -> Result<(), Failure> {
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

fn how_to_approve(review: &Review, items: &[&ReviewItem], target: Option<&Target<'_>>) -> String {
    let targets = items.chunk_by(|a, b| a.server == b.server).map(|items| match target {
        Some((server, Some(name))) => id_prefix(server) + name,
        _ => items[0].server.clone(),
    });
    let advise = |target: String| {
        format!("To approve this, run `{}`.\n", review.command("approve", Some(&target)))
    };
    targets.map(advise).collect()
}

fn approved(review: &Review, items: &[&ReviewItem]) -> String {
    let plural = if items.len() == 1 { "" } else { "s" };
    format!("Approved {} item{plural} in {}.", items.len(), review.lock().display())
}

fn differences(items: &[&ReviewItem]) -> Page {
    let mut page = Page::default();
    items.iter().for_each(|item| diff::show(item, &mut page));
    page
}

fn describe(item: &ReviewItem) -> Object {
    let findings = item.findings.iter().map(
        |it| json!({ "severity": it.severity.to_string(), "rule": it.rule, "excerpt": it.excerpt }),
    );
    Object::new()
        .with("server", &*item.server)
        .with("name", &*item.name)
        .with("status", item.status.to_string())
        .with("kind", item.kind.to_string())
        .with("withheld", item.is_withheld)
        .with("kept", item.is_kept)
        .with("findings", Raw::from_iter(findings))
}

fn print_json(review: &Review, items: impl Iterator<Item = Object>) -> Result<(), Failure> {
    let unchecked = review.unchecked().iter();
    let unchecked = unchecked.map(|it| json!({ "server": it.server, "reason": it.reason }));
    let report = Object::new().with("items", Raw::from_iter(items));
    terminal::print_json(report.with("unchecked", Raw::from_iter(unchecked)))
}

/// As in a policy, a `/` in a server's name is written `%2F` where a name follows it.
///
/// A server that the configuration doesn't name here comes with the failure for when it isn't known
/// from elsewhere either: a client's file has other servers in another project.
fn split<'a>(config: &Config, target: &'a str) -> (Target<'a>, Option<Failure>) {
    let servers = config.servers.iter().map(|server| &server.name);
    let whole = servers.clone().find(|server| *server == target).map(|it| (it.clone(), None));
    let item =
        |server: &String| Some((server.clone(), Some(target.strip_prefix(&id_prefix(server))?)));
    if let Some(known) = whole.or_else(|| servers.clone().find_map(item)) {
        return (known, None);
    }
    let help = format!("write SERVER or SERVER/NAME, with one of {:?}", Vec::from_iter(servers));
    let unknown = Failure::usage(format!("{target:?} names no server"), help);
    let (server, name) = target.split_once('/').map_or((target, None), |(a, b)| (a, Some(b)));
    ((server.into(), name), Some(unknown))
}
