//! `trunkline list`: prints a server's tools, resources or prompts, each with its arguments.

use clap::builder::EnumValueParser;
use serde_json::Value;
use trunkline::model;
use trunkline::schema::Field;
use trunkline::wire::{Object, Raw};

use crate::arguments::WithUsage;
use crate::failure::Failure;
use crate::report::Format;
use crate::session::Session;
use crate::settings::State;
use crate::target::Target;
use crate::terminal::{self, escape};
use crate::{pins, schema};

/// Some descriptions are pages long. `--json` has them whole.
const MAX_SUMMARY_CHARS: usize = 160;
const MAX_CHOICES_BYTES: usize = 50;

#[derive(clap::Args)]
#[command(override_usage = Target::usage("trunkline list [KIND] [OPTIONS] <TARGET>"))]
#[command(after_help = "Examples:
  trunkline list -- trunkline sample demo
  trunkline list resources --url https://mcp.example.com/mcp --json")]
pub(crate) struct List {
    /// What to list; resources come with their templates
    #[arg(default_value = "tools", value_parser = WithUsage(EnumValueParser::<ListKind>::new()))]
    kind: ListKind,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ListKind {
    Tools,
    Resources,
    Prompts,
}

impl List {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        let lists: &[_] = match self.kind {
            ListKind::Tools => &[model::List::Tools],
            ListKind::Resources => &[model::List::Resources, model::List::Templates],
            ListKind::Prompts => &[model::List::Prompts],
        };
        let fetch = async |session: &Session| {
            let mut listed = Vec::new();
            for list in lists {
                listed.push((*list, session.list(*list).await?));
            }
            session.log_warnings();
            Ok((listed, pins::withheld(session.gateway.as_ref()).await))
        };
        let result = self.target.plan(state)?.for_listing().run(fetch).await?;
        self.format.report(
            result,
            |(lists, withheld)| json(lists, withheld),
            |(lists, _)| text(lists),
        )
    }
}

fn json(lists: &[(model::List, Vec<Raw>)], withheld: &[Value]) -> Object {
    let lists = lists.iter().map(|(list, items)| (list.key(), Raw::from_iter(items.clone())));
    let withheld = Some(withheld).filter(|servers| !servers.is_empty());
    lists.chain(withheld.map(|servers| ("withheld", Raw::from_iter(servers)))).collect()
}

fn text(lists: &[(model::List, Vec<Raw>)]) -> String {
    let mut text = String::new();
    for (list, items) in lists {
        text.extend(items.iter().filter_map(Raw::object).map(|item| entry(*list, &item)));
    }
    if let ("", Some((list, _))) = (text.as_str(), lists.first()) {
        terminal::note(&format!("There are no {}.", list.key()));
    }
    text
}

pub(super) fn entry(list: model::List, item: &Object) -> String {
    let mut words = vec![item.text(list.identifier()).unwrap_or_default().into_owned()];
    match list {
        model::List::Tools => words.extend(tool_arguments(item)),
        model::List::Prompts => {
            words.extend(item.objects("arguments").iter().map(|it: &Object| {
                argument(&it.text("name").unwrap_or_default(), "STRING", it.is_true("required"))
            }))
        }
        model::List::Resources | model::List::Templates => {}
    }
    let heading = escape::line(&words.join(" "));
    match summary(item) {
        Some(summary) => format!("{heading}\n    {}\n", escape::line(&summary)),
        None => heading + "\n",
    }
}

fn tool_arguments(tool: &Object) -> Vec<String> {
    let schema = schema::decode(tool.get("inputSchema"));
    Field::all(&schema)
        .iter()
        .map(|it| argument(it.name(), &placeholder(it), it.is_required()))
        .collect()
}

/// The choices where there are few, and otherwise the type.
fn placeholder(field: &Field) -> String {
    let choices: Vec<_> =
        field.choices().iter().filter_map(|choice| choice.value.as_str()).collect();
    let choices = choices.join("|");
    if (1..=MAX_CHOICES_BYTES).contains(&choices.len()) && field.kind() != Some("array") {
        choices
    } else {
        field.kind().unwrap_or("value").to_uppercase()
    }
}

fn argument(name: &str, placeholder: &str, is_required: bool) -> String {
    let argument = format!("{name}={placeholder}");
    if is_required { argument } else { format!("[{argument}]") }
}

fn summary(item: &Object) -> Option<String> {
    let description = item.text("description").or_else(|| item.text("title"))?;
    let description = description.trim();
    let first_line = description.lines().next()?;
    let shown: String = first_line.chars().take(MAX_SUMMARY_CHARS).collect();
    Some(if shown.len() < description.len() { shown + " …" } else { shown })
}
