//! What the gateway keeps between runs, and shares with the other processes of its directory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use trunkline::{Error, Outcome, Result, Sealer};

use crate::store::{Released, Reserve, Store};
use trunkline_config::{Config, Secrets};

/// An open state directory: its secrets and its store. Clones share them.
#[derive(Debug, Clone)]
pub struct State(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    dir: PathBuf,
    secrets: Secrets,
    sealer: Sealer,
    store: Store,
    reserve: Reserve,
    _released: Option<Released>,
}

impl State {
    /// Opens a directory that exists, such as [`state_dir`](trunkline_config::state_dir) returns, and
    /// creates what is missing in it. Any number of processes may do so at once. The store is in
    /// the directory too, unless `config` names a PostgreSQL database.
    pub async fn open(dir: &Path, config: &Config) -> Result<Self> {
        Self::open_as(dir, config, false).await
    }

    /// [`State::open`] for revoking tokens. On a full disk it frees the room that is reserved for
    /// that, until the last clone is dropped.
    pub async fn open_to_revoke(dir: &Path, config: &Config) -> Result<Self> {
        Self::open_as(dir, config, true).await
    }

    async fn open_as(dir: &Path, config: &Config, may_use_reserve: bool) -> Result<Self> {
        let unusable = |error: std::io::Error| Error::new(Outcome::Denied, error.to_string());
        let dir = std::path::absolute(dir).map_err(unusable)?;
        let mut reserve = Reserve::of(&dir);
        let _released = may_use_reserve.then(|| reserve.release_if_full().ok()?).flatten();
        let secrets = Secrets::load(&dir).map_err(unusable)?;
        let sealer = Sealer::new(secrets.iter())?;
        let store = Store::open(&dir, config.store.as_ref()).await?;
        if config.auth.tokens {
            let _the_audit_log_reports_a_full_disk = reserve.create();
        }
        Ok(Self(Arc::new(Inner { dir, secrets, sealer, store, reserve, _released })))
    }

    /// The directory, as an absolute path.
    pub fn dir(&self) -> &Path {
        &self.0.dir
    }

    /// The current secret and the retired ones.
    pub(crate) fn secrets(&self) -> &Secrets {
        &self.0.secrets
    }

    pub(crate) fn reserve(&self) -> &Reserve {
        &self.0.reserve
    }

    /// Encrypts and authenticates values for a client to bring back to any instance. It seals with
    /// the current secret, and opens with the retired ones too.
    pub fn sealer(&self) -> &Sealer {
        &self.0.sealer
    }

    /// Tokens, approvals, and whatever must happen only once.
    pub fn store(&self) -> &Store {
        &self.0.store
    }
}
