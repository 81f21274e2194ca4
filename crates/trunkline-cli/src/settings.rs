//! The state directory and the configuration, as the command line names them.

use std::path::{Path, PathBuf};
use std::{env, io};

use trunkline::Sealer;
use trunkline::trace::Tracer;
use trunkline_config::{Config, Environment, Secrets, state_dir};
use trunkline_gateway::Gateway;

use crate::failure::Failure;

#[derive(clap::Args)]
pub(crate) struct State {
    /// Keep secrets and data here [default: $TRUNKLINE_STATE, else the platform's state directory]
    #[arg(long = "state", global = true, value_name = "DIR", display_order = 100)]
    directory: Option<PathBuf>,
}

impl State {
    /// The directory, which is created if it is missing.
    pub(crate) fn directory(&self) -> io::Result<PathBuf> {
        state_dir(self.directory.as_deref())
    }

    /// Whether the user named a directory, which another process wouldn't find by itself.
    pub(crate) fn is_chosen(&self) -> bool {
        self.is_flag() || env::var_os("TRUNKLINE_STATE").is_some()
    }

    /// Whether `--state` named it, so that the user's next command needs that too.
    pub(crate) fn is_flag(&self) -> bool {
        self.directory.is_some()
    }

    /// The secrets and the store.
    pub(crate) async fn open(&self, config: &Config) -> Result<trunkline_gateway::State, Failure> {
        trunkline_gateway::State::open(&self.directory()?, config).await.map_err(Failure::setup)
    }

    pub(crate) fn sealer(&self) -> Result<Sealer, Failure> {
        Sealer::new(Secrets::load(&self.directory()?)?.iter()).map_err(Failure::setup)
    }
}

#[derive(clap::Args)]
pub(crate) struct ConfigFile {
    /// The gateway's configuration [default: $TRUNKLINE_CONFIG, ./trunkline.toml, or the one from `init`]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigFile {
    pub(crate) fn load(&self, state: &State) -> Result<Config, Failure> {
        load_or_default(self.config.as_deref(), state)
    }

    /// For a command that has nothing to do without a file.
    pub(crate) fn require(&self, state: &State) -> Result<Config, Failure> {
        let path = find(self.config.as_deref(), state)?.ok_or_else(|| {
            let help = "write a trunkline.toml, run `trunkline init`, or name a file with --config";
            Failure::usage("there is no configuration", help)
        })?;
        load(&path, state)
    }
}

/// The file that `--config` names, else the one that is [found](trunkline_config::find).
pub(crate) fn find(named: Option<&Path>, state: &State) -> Result<Option<PathBuf>, Failure> {
    match named {
        Some(path) => Ok(Some(path.into())),
        None => Ok(trunkline_config::find(state.directory.as_deref(), &Environment::process())?),
    }
}

/// The configuration for a command that starts no server.
pub(crate) fn load_or_default(named: Option<&Path>, state: &State) -> Result<Config, Failure> {
    Ok(find(named, state)?.as_deref().map(Config::load).transpose()?.unwrap_or_default())
}

pub(crate) async fn start_gateway(
    config: Config,
    state: &Path,
    tracer: Option<Tracer>,
) -> Result<Gateway, Failure> {
    let state = trunkline_gateway::State::open(state, &config).await.map_err(Failure::setup)?;
    Gateway::start_traced(config, &state, tracer).await.map_err(Failure::setup)
}

/// Reads a configuration, unless a gateway that serves the same file is above this process.
pub(crate) fn load(path: &Path, state: &State) -> Result<Config, Failure> {
    let mut config = Config::load(path)?;
    let found = find(None, state).ok().flatten();
    let named = config.path.clone().filter(|own| Some(own) != found.as_ref());
    let state_dir = state.is_flag().then(|| state.directory()).transpose()?;
    config.set_login_flags(named.as_deref(), state_dir.as_deref());
    config.check_not_nested().map_err(Failure::setup)?;
    Ok(config)
}
