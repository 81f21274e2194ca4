//! The commands, one to a module. Each is a struct of its arguments, with a `run` method.

mod sample;

use crate::failure::Failure;
use crate::settings::State;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Sample(sample::Sample),
}

impl Command {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        match self {
            Self::Sample(command) => command.run(state).await,
        }
    }
}
