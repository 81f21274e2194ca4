//! Runs nginx with `deploy/nginx.conf`, and reads from its log where each request went.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::check_env::CheckEnv;
use super::programs::{NGINX, ProcessTree, child_command, find, is_root};
use crate::process::{Process, TIMEOUT, wait_for};
use crate::workspace::read;

pub(crate) struct Nginx {
    pub(crate) address: SocketAddr,
    gateways: [SocketAddr; 3],
    access_log: PathBuf,
    _server: ProcessTree,
}

#[derive(Deserialize)]
struct AccessLogLine {
    id: String,
    gateways: String,
}

impl Nginx {
    pub(crate) fn start(env: &CheckEnv) -> Result<Self> {
        let dir = env.dir.join("nginx");
        fs::create_dir(&dir)?;
        let mut config = env.deployed("nginx.conf")?;
        for system_dir in [" /run/", " /var/log/nginx/", " /var/cache/"] {
            config = config.replace(system_dir, " ./");
        }
        fs::write(dir.join("nginx.conf"), config)?;
        // Root's workers would run as `nobody`, who may not be able to read the checkout.
        let globals = if is_root() { "daemon off; user root;" } else { "daemon off;" };
        let mut command = child_command(&find(NGINX)?, "TERM", None)?;
        command.arg("-p").arg(&dir).args(["-c", "nginx.conf", "-g", globals]);
        let mut server = ProcessTree(Process::start(&mut command, &dir.join("nginx"))?);
        let address = env.proxy();
        server.0.wait_for_listener(address)?;
        let access_log = dir.join("access.log");
        Ok(Self { address, gateways: env.gateways(), access_log, _server: server })
    }

    /// The indexes of the gateways that answered these requests.
    pub(crate) fn gateways_of(&self, requests: &[u64]) -> Result<BTreeSet<usize>> {
        // A request is logged a moment after its answer.
        let found = wait_for(TIMEOUT, || {
            let log = read(&self.access_log)?;
            let entries = log.lines().flat_map(serde_json::from_str::<AccessLogLine>);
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
