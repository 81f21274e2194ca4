//! `trunkline console`: prints the address of a running gateway's console.

use std::net::SocketAddr;

use trunkline::wire::Object;
use trunkline_config::Config;
use trunkline_gateway::{CONSOLE_PATH, Identity};

use crate::failure::Failure;
use crate::report::Format;
use crate::settings::{ConfigFile, State};
use crate::{arguments, terminal};

#[derive(clap::Args)]
#[command(after_help = "Example:
  trunkline console --config trunkline.toml")]
pub(crate) struct Console {
    #[command(flatten)]
    config: ConfigFile,
    /// The --listen that the gateway was given
    #[arg(long, value_name = "ADDR", value_parser = arguments::address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    format: Format,
}

impl Console {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        terminal::log::start_for_client()?;
        let mut config = self.config.load(state)?;
        self.listen.into_iter().for_each(|address| config.set_listen(address));
        let state = state.open(&config).await?;
        let url = Identity::new(&config, &state).and_then(|it| url(&config, &state, &it));
        let is_one_time = !config.auth.is_required();
        let json = |url: &String| Object::new().with("url", &**url).with("one_time", is_one_time);
        self.format.report(url, json, String::clone)
    }
}

pub(super) fn url(
    config: &Config,
    state: &trunkline_gateway::State,
    identity: &Identity,
) -> trunkline::Result<String> {
    match config.auth.is_required() {
        true => Ok([identity.base_url(), CONSOLE_PATH].concat()),
        false => trunkline_console::one_time_link(state, identity),
    }
}

/// What `serve` prints after the console's address.
pub(super) fn hint(config: &Config) -> &'static str {
    if !config.auth.is_required() {
        "\n  That link works once, within an hour. `trunkline console` prints another."
    } else if config.console.operators.is_none() {
        "\n  To let a group see everything there, name it as `operators` under [console]."
    } else {
        ""
    }
}
