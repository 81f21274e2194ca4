//! `trunkline console`: prints the address of a running gateway's console.

use std::fmt;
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

pub(super) struct ConsoleLink {
    url: String,
    is_one_time: bool,
    has_operators: bool,
}

impl Console {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        terminal::log::start_for_client()?;
        let mut config = self.config.load(state)?;
        self.listen.into_iter().for_each(|address| config.set_listen(address));
        let state = state.open(&config).await?;
        let link = Identity::new(&config, &state).and_then(|it| link(&config, &state, &it));
        let json =
            |it: &ConsoleLink| Object::new().with("url", &*it.url).with("one_time", it.is_one_time);
        self.format.report(link, json, |it| it.url.clone())
    }
}

pub(super) fn link(
    config: &Config,
    state: &trunkline_gateway::State,
    identity: &Identity,
) -> trunkline::Result<ConsoleLink> {
    let is_one_time = !config.auth.is_required();
    let url = match is_one_time {
        true => trunkline_console::one_time_link(state, identity)?,
        false => [identity.base_url(), CONSOLE_PATH].concat(),
    };
    Ok(ConsoleLink { url, is_one_time, has_operators: config.console.operators.is_some() })
}

impl fmt::Display for ConsoleLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "The console is at {}", self.url)?;
        f.write_str(match (self.is_one_time, self.has_operators) {
            (true, _) => {
                "\n  That link works once, within an hour. `trunkline console` prints another."
            }
            (_, false) => {
                "\n  To let a group see everything there, name it as `operators` under [console]."
            }
            _ => "",
        })
    }
}
