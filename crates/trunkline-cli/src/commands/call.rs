//! `trunkline call`: runs one tool.

use trunkline::model::{Content, List, Tool};
use trunkline::schema::typed_argument;
use trunkline::wire::{Object, Raw};
use trunkline::{Outcome, Result};

use crate::arguments::{self, Pairs};
use crate::asks::Answers;
use crate::failure::Failure;
use crate::report::{self, Format};
use crate::schema;
use crate::session::Session;
use crate::settings::State;
use crate::target::Target;

/// Call a tool
#[derive(clap::Args)]
#[command(override_usage = "trunkline call <NAME> [KEY=VALUE]... [OPTIONS] <TARGET>")]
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
    answers: Answers,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    target: Target,
}

impl Call {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        let pairs = Pairs::parse(&self.pairs)?;
        let exact = self.args.map(|text| arguments::json_object("--args", &text)).transpose()?;
        let plan = self.target.plan(state)?.for_name(&self.name).answering(&self.answers)?;
        let call = async |session: &Session| {
            let arguments = match exact {
                Some(arguments) => arguments,
                None => typed(session, &self.name, &pairs).await?,
            };
            session.call(&self.name, arguments).await
        };
        self.format.outcome(plan.run(call).await?, text)
    }
}

/// A tool that isn't listed is still called: whether it exists is for the server to say.
async fn typed(session: &Session, name: &str, pairs: &Pairs<'_>) -> Result<Raw> {
    if pairs.is_empty() {
        return Ok(Object::new().into());
    }
    let tools = match session.list(List::Tools).await {
        Err(error) if error.outcome() == Outcome::Protocol => Vec::new(),
        listed => listed?,
    };
    let tool =
        tools.iter().filter_map(Raw::object).map(Tool::from).find(|tool| tool.name() == name);
    let schema = schema::decode(tool.as_ref().and_then(Tool::input_schema));
    Ok(pairs.to_object(|key, text| typed_argument(&schema, key, text)).into())
}

fn text(result: &Object) -> String {
    let blocks: Vec<_> = result.objects::<Content>("content").iter().map(report::content).collect();
    match result.get("structuredContent") {
        Some(value) if blocks.is_empty() => value.to_string(),
        _ => blocks.join("\n"),
    }
}
