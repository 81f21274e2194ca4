//! How a command reaches its server: directly, or through a gateway in this process.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use trunkline::client::{ClientBuilder, Target};
use trunkline::trace::Tracer;
use trunkline::{Client, Era};
use trunkline_config::Config;
use trunkline_gateway::Gateway;
use trunkline_redact::Redactor;

use crate::failure::Failure;
use crate::settings;

/// A gateway in this process applies each server's own timeouts, so its client needs none.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// What a trace calls the server that a command talks to directly.
pub(super) const DIRECT_SERVER: &str = "server";

pub(crate) enum Route {
    Direct {
        target: Target,
        label: String,
        era: Era,
        timeout: Option<Duration>,
        redactor: Arc<Redactor>,
    },
    Gateway {
        config: Box<Config>,
        server: Option<String>,
        state: PathBuf,
    },
}

impl Route {
    /// Starts the gateway, if there is one. `trace` has a tracer and this program's name in it, and
    /// records only the messages that reach a server.
    pub(crate) async fn open(
        self,
        trace: Option<(&Tracer, &str)>,
    ) -> Result<(ClientBuilder, Option<Gateway>), Failure> {
        let (client, gateway) = match self {
            Self::Direct { target, era, timeout, redactor, .. } => {
                let mut client =
                    Client::builder(target).era(era).redact(move |it| redactor.line(it));
                if let Some(time) = timeout {
                    client = client.timeout(time).startup_timeout(time).max_time(NO_TIMEOUT);
                }
                if let Some((tracer, name)) = trace {
                    client = client.trace(tracer, name, DIRECT_SERVER);
                }
                (client, None)
            }
            Self::Gateway { mut config, server, state } => {
                // A command reports what the servers say now.
                config.lists_from_pins = false;
                let limits = config.limits;
                let tracer = trace.map(|(tracer, name)| tracer.on_behalf_of(name));
                let gateway = settings::start_gateway(*config, &state, tracer).await?;
                let endpoint = gateway.endpoint(server.as_deref()).map_err(Failure::setup)?;
                let client = Client::builder(endpoint).era(Era::Modern).limits(limits);
                let client =
                    client.timeout(NO_TIMEOUT).max_time(NO_TIMEOUT).startup_timeout(NO_TIMEOUT);
                (client, Some(gateway))
            }
        };
        Ok((client.info("trunkline", env!("CARGO_PKG_VERSION")), gateway))
    }
}
