//! `trunkline call`: runs one tool.

use trunkline::model::{Content, List, Tool};
use trunkline::schema::typed_argument;
use trunkline::wire::{Object, Raw, Request};
use trunkline::{Error, Outcome, Result};

use crate::arguments::{self, RequestArgs};
use crate::failure::Failure;
use crate::report;
use crate::schema;
use crate::session::Session;
use crate::settings::State;
use crate::target::Target;

/// How alike two names must be, from 0 to 1, for one to be offered in place of the other.
const MIN_SIMILARITY: f64 = 0.7;

#[derive(clap::Args)]
#[command(override_usage = Target::usage("trunkline call <NAME> [KEY=VALUE]... [OPTIONS] <TARGET>"))]
#[command(after_help = "Examples:
  trunkline call add a=19 b=23 -- trunkline sample demo
  trunkline call desk__search_kb --args '{\"query\": \"vpn\"}' --config trunkline.toml")]
pub(crate) struct Call {
    /// The tool
    name: String,
    /// Its arguments, each typed by the tool's schema
    #[arg(value_name = "KEY=VALUE")]
    pairs: Vec<String>,
    /// All its arguments as a JSON object, sent as they are
    #[arg(long, value_name = "JSON", conflicts_with = "pairs")]
    args: Option<String>,
    #[command(flatten)]
    common: RequestArgs,
}

impl Call {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        let pairs = arguments::pairs(&self.pairs)?;
        let exact = arguments::json_object("--args", self.args)?;
        let RequestArgs { answer, format, target } = self.common;
        let request = Request::call_tool(&self.name, Object::new());
        let plan = target.plan(state)?.sending(request, answer)?;
        let work = async |session: &Session| call(session, &self.name, &pairs, exact).await;
        format.outcome(plan.run(work).await?, text)
    }
}

/// A tool that isn't listed is still called: whether it exists is for the server to say.
async fn call(
    session: &Session,
    name: &str,
    pairs: &[(&str, &str)],
    exact: Option<Raw>,
) -> Result<Object> {
    let listed = if pairs.is_empty() { None } else { Some(tools(session).await?) };
    let tool = listed.iter().flatten().find(|tool| tool.name() == name);
    let schema = schema::decode(tool.and_then(Tool::input_schema));
    let typed = pairs.iter().map(|(key, text)| (key, typed_argument(&schema, key, text)));
    let arguments = exact.unwrap_or_else(|| Object::from_iter(typed).into());
    match session.client.call(name, &arguments).await.map(Object::from) {
        Err(error) if error.outcome() == Outcome::UnknownTool => {
            let listed = match listed {
                Some(listed) => listed,
                None => tools(session).await.unwrap_or_default(),
            };
            Err(match nearest(name, &listed).filter(|nearest| nearest != name) {
                Some(nearest) => error.with_detail("help", format!("did you mean {nearest:?}?")),
                None => error,
            })
        }
        result => result.and_then(require_content),
    }
}

/// Without this check, a handler that returns a bare value would look like an empty success.
fn require_content(result: Object) -> Result<Object> {
    if result.get("content").or(result.get("structuredContent")).is_some() {
        return Ok(result);
    }
    let help = r#"the tool ran; have it return {"content": [{"type": "text", "text": "…"}]}"#;
    let error = Error::new(Outcome::Protocol, "the result has no `content`");
    Err(error.with_data(result).with_detail("help", help))
}

/// A server whose list is broken may still take calls.
async fn tools(session: &Session) -> Result<Vec<Tool>> {
    match session.list(List::Tools).await {
        Err(error) if error.outcome() == Outcome::Protocol => Ok(Vec::new()),
        listed => Ok(listed?.iter().filter_map(Raw::object).map(Tool::from).collect()),
    }
}

/// The most similar name. The likeliest mistake is a missing gateway prefix, and then a typo.
fn nearest(name: &str, tools: &[Tool]) -> Option<String> {
    let similarity = |listed: &str| match listed.strip_suffix(name) {
        Some(prefix) if prefix.ends_with("__") => 1.0,
        _ => strsim::normalized_damerau_levenshtein(name, listed),
    };
    let scored = tools.iter().map(|tool| (similarity(&tool.name()), tool));
    let (best, tool) = scored.max_by(|(a, _), (b, _)| a.total_cmp(b))?;
    (best >= MIN_SIMILARITY).then(|| tool.name().into_owned())
}

fn text(result: &Object) -> String {
    let blocks: Vec<_> = result.objects::<Content>("content").iter().map(report::content).collect();
    match result.get("structuredContent") {
        Some(value) if blocks.is_empty() => value.to_string(),
        _ => blocks.join("\n"),
    }
}
