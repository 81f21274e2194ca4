//! `trunkline sample`: servers to try clients and the gateway on.

use std::net::SocketAddr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use trunkline::Era;
use trunkline_samples::Fault;

use crate::failure::Failure;
use crate::settings::State;
use crate::signals::Signals;
use crate::{arguments, terminal};

#[derive(clap::Args)]
#[command(subcommand_value_name = "NAME", subcommand_help_heading = "Samples")]
#[command(disable_help_subcommand = true)]
#[command(after_help = "Examples:
  trunkline sample demo
  trunkline sample desk --listen 127.0.0.1:9000")]
pub(crate) struct Sample {
    #[command(subcommand)]
    name: Name,
    /// Serve HTTP on this address; port 0 picks a free one
    #[arg(long, global = true, value_name = "ADDR", value_parser = arguments::address)]
    listen: Option<SocketAddr>,
    /// Answer only the clients of one era
    #[arg(long, global = true, default_value = "auto", value_parser = arguments::era())]
    era: Era,
}

#[derive(clap::Subcommand)]
enum Name {
    /// The tools `echo` and `add`, a resource and a prompt
    #[command(after_help = "Example:
  trunkline sample demo --extra-tools 500")]
    Demo {
        /// Add this many generated tools, to try a client on a large catalog
        #[arg(long, value_name = "N", default_value_t = 0)]
        #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(..=100_000))]
        extra_tools: usize,
    },
    /// A service desk that keeps its data in the state directory, and asks before it acts
    #[command(after_help = "Example:
  trunkline sample desk --listen 127.0.0.1:9000")]
    Desk,
    /// A catalog of workshops, to tell an empty answer from a failure
    #[command(after_help = "Example:
  trunkline sample workshops --fault backend-timeout")]
    Workshops {
        /// Make both tools fail
        #[arg(long)]
        #[arg(value_parser = PossibleValuesParser::new(["backend-timeout"]).map(|_| Fault::BackendTimeout))]
        fault: Option<Fault>,
    },
}

impl Sample {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        terminal::log::start_for_server()?;
        let server = match self.name {
            Name::Demo { extra_tools } => trunkline_samples::demo(extra_tools),
            // With the shared secret, any instance can take the retry of another's ask.
            Name::Desk => trunkline_samples::desk(&state.directory()?)
                .map_err(Failure::setup)?
                .sealer(state.sealer()?),
            Name::Workshops { fault } => trunkline_samples::workshops(fault),
        };
        let frontend = server.into_frontend()?.era(self.era);
        let Some(address) = self.listen else { return Ok(frontend.serve_stdio().await?) };
        let mut signals = Signals::catch()?;
        let listener = super::bind(address).await?;
        if !address.ip().is_loopback() {
            tracing::warn!(
                "a sample has no authentication: whoever can reach {address} can call it"
            );
        }
        Ok(signals.serving(|stop| listener.serve_mcp(frontend.into_http(), stop)).await?)
    }
}
