//! `trunkline ask`: one question for a model that may use the servers' tools.

use trunkline_host::Host;

use crate::failure::Failure;
use crate::hosting::{HostArgs, Output};
use crate::settings::State;
use crate::signals::Signals;
use crate::target::Target;
use crate::terminal::input;

const EXAMPLES: &str = "\
Examples:
  trunkline ask 'What is 19 plus 23?' --model ollama:qwen3 -- trunkline sample demo
  trunkline ask - --model openai:gpt-5 --allow 'desk__*' --config trunkline.toml < question.txt";

#[derive(clap::Args)]
#[command(override_usage = Target::usage("trunkline ask <PROMPT> --model <PROVIDER:NAME> [OPTIONS] <TARGET>"))]
#[command(after_help = EXAMPLES)]
pub(crate) struct Ask {
    /// The question; - reads it from standard input
    prompt: String,
    #[command(flatten)]
    args: HostArgs,
}

impl Ask {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        let prompt = if self.prompt == "-" { input::read_to_end()? } else { self.prompt };
        if prompt.trim().is_empty() {
            return Err(Failure::usage("the question is empty", "give its text as PROMPT"));
        }
        let work = async |host: &mut Host, output: &Output, signals: &mut Signals| {
            let interrupt = async {
                signals.next().await;
                output.mark_interrupt();
            };
            output.finish_turn(host.ask_until(&prompt, interrupt).await)
        };
        self.args.run(state, work).await
    }
}
