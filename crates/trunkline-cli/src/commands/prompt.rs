//! `trunkline prompt`: prints the messages of one prompt.

use trunkline::model::PromptMessage;
use trunkline::wire::{Object, Request};

use crate::arguments::{self, RequestArgs};
use crate::failure::Failure;
use crate::report;
use crate::settings::State;
use crate::target::Target;
use crate::terminal::escape;

#[derive(clap::Args)]
#[command(override_usage = Target::usage("trunkline prompt <NAME> [KEY=VALUE]... [OPTIONS] <TARGET>"))]
#[command(after_help = "Example:
  trunkline prompt greet name=Ada -- trunkline sample demo")]
pub(crate) struct Prompt {
    /// The prompt
    name: String,
    /// Its arguments, which are always text
    #[arg(value_name = "KEY=VALUE")]
    pairs: Vec<String>,
    #[command(flatten)]
    common: RequestArgs,
}

impl Prompt {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        let arguments = Object::from_iter(arguments::pairs(&self.pairs)?);
        let request = Request::get_prompt(&self.name, arguments);
        self.common.send(request, state, text).await
    }
}

fn text(result: &Object) -> String {
    let show = |message: &PromptMessage| {
        format!("{}: {}", escape::line(&message.role()), report::content(&message.content()))
    };
    result.objects("messages").iter().map(show).collect::<Vec<_>>().join("\n\n")
}
