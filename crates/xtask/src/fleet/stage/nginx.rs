//! nginx with `deploy/nginx.conf`, and what its log says of each request.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::programs::{self, Family, is_root, tethered};
use super::site::Site;
use crate::process::{PATIENCE, Process, wait_for};
use crate::workspace::read;

pub(crate) struct Nginx {
    pub(crate) address: SocketAddr,
    gateways: [SocketAddr; 3],
    access_log: PathBuf,
    _server: Family,
}

#[derive(Deserialize)]
struct Entry {
    id: String,
    gateways: String,
}

impl Nginx {
    pub(crate) fn start(site: &Site<'_>) -> Result<Self> {
        let dir = site.dir.join("nginx");
        fs::create_dir(&dir)?;
        let mut config = site.deployed("nginx.conf")?;
        for system_dir in [" /run/", " /var/log/nginx/", " /var/cache/"] {
            config = config.replace(system_dir, " ./");
        }
        fs::write(dir.join("nginx.conf"), config)?;
        // Root's workers would run as `nobody`, who may have no way into the checkout.
        let globals = if is_root() { "daemon off; user root;" } else { "daemon off;" };
        let mut command = tethered(&programs::nginx()?, "TERM", None)?;
        command.arg("-p").arg(&dir).args(["-c", "nginx.conf", "-g", globals]);
        let mut server = Family(Process::start(&mut command, &dir.join("nginx"))?);
        let address = site.proxy();
        server.0.wait_for_listener(address)?;
        let access_log = dir.join("access.log");
        Ok(Self { address, gateways: site.gateways(), access_log, _server: server })
    }

    /// The gateways that gave these requests their answers, by their index.
    pub(crate) fn gateways_of(&self, requests: &[u64]) -> Result<BTreeSet<usize>> {
        // A request is logged a moment after its answer.
        let found = wait_for(PATIENCE, || {
            let log = read(&self.access_log)?;
            let entries = log.lines().flat_map(serde_json::from_str::<Entry>);
            let tried: HashMap<_, _> = entries.map(|it| (it.id, it.gateways)).collect();
            let last = |id: &u64| {
                let tried = tried.get(&id.to_string())?;
                self.gateways.iter().position(|it| tried.ends_with(&it.to_string()))
            };
            Ok(requests.iter().map(last).collect())
        });
        found?.with_context(|| format!("nginx logged no gateway for one of {requests:?}"))
    }
}
