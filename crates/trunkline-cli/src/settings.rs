//! The state directory and the configuration, as the command line names them.

use std::io;
use std::path::PathBuf;

use trunkline::Sealer;
use trunkline_gateway::config::{Secrets, state_dir};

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

    pub(crate) fn sealer(&self) -> Result<Sealer, Failure> {
        Sealer::new(Secrets::load(&self.directory()?)?.iter()).map_err(Failure::setup)
    }
}
