//! The environment of one check: its directory, its addresses, and the run's PostgreSQL.

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};

use super::Postgres;
use crate::workspace::{empty_dir, read, source};

/// The prefix of the addresses in `deploy/`.
const DEPLOYED_NETWORK: &str = "10.77.0.";

#[derive(Clone)]
pub(crate) struct CheckEnv {
    pub(crate) dir: PathBuf,
    pub(crate) postgres: Rc<Postgres>,
    /// A loopback subnet that no other run uses, so the ports can stay as they are deployed.
    network: [u8; 2],
}

impl CheckEnv {
    pub(crate) fn new(dir: &Path, postgres: Rc<Postgres>) -> Result<Self> {
        empty_dir(dir)?;
        // An earlier check may have failed with it stopped.
        postgres.start()?;
        let [low, high, ..] = std::process::id().to_le_bytes();
        let env = Self { dir: dir.into(), postgres, network: [high.max(1), low] };
        // Fail now if another program has one of the addresses.
        for address in [env.proxy()].into_iter().chain(env.gateways()).chain(env.desks()) {
            TcpListener::bind(address).with_context(|| format!("{address} must be free"))?;
        }
        Ok(env)
    }

    /// A file of `deploy/`, with this check's addresses.
    pub(super) fn deployed(&self, name: &str) -> Result<String> {
        let [second, third] = self.network;
        let text = read(source("deploy").join(name))?;
        Ok(text.replace(DEPLOYED_NETWORK, &format!("127.{second}.{third}.")))
    }

    pub(super) fn proxy(&self) -> SocketAddr {
        self.address(10, 8080)
    }

    pub(crate) fn gateways(&self) -> [SocketAddr; 3] {
        [11, 12, 13].map(|host| self.address(host, 8750))
    }

    pub(crate) fn metrics(&self) -> [SocketAddr; 3] {
        self.gateways().map(|gateway| (gateway.ip(), 9750).into())
    }

    pub(super) fn desks(&self) -> [SocketAddr; 3] {
        [21, 22, 23].map(|host| self.address(host, 9000))
    }

    pub(super) fn address(&self, host: u8, port: u16) -> SocketAddr {
        ([127, self.network[0], self.network[1], host], port).into()
    }
}
