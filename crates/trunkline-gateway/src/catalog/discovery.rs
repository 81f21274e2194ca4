//! What a catalog says about itself.

use std::sync::LazyLock;
use std::time::Duration;

use trunkline::Result;
use trunkline::endpoint::Caller;
use trunkline::model::{Discovery, Freshness};
use trunkline::wire::{Object, Raw, Reply, Request};

use super::{Catalog, Naming, Viewer};
use crate::upstream::Upstream;

/// Discovery is a client's first request, and some take a long silence for an older server's.
const GRACE: Duration = Duration::from_secs(4);

/// Everything is declared, since a client reads this once and a server may arrive later.
static GATEWAY: LazyLock<Discovery> = LazyLock::new(|| {
    let info = Object::new().with("name", "trunkline").with("version", env!("CARGO_PKG_VERSION"));
    let changing = Object::new().with("listChanged", true);
    let capabilities = Object::new()
        .with("tools", &changing)
        .with("prompts", &changing)
        .with("resources", changing.with("subscribe", true))
        .with("completions", Object::new())
        .with("logging", Object::new());
    Discovery::new(info, capabilities)
});

impl Catalog {
    pub(crate) async fn discover(
        &self,
        request: Request,
        caller: Caller,
        viewer: &Viewer,
    ) -> Result<Reply> {
        self.require_visible(viewer)?;
        if self.naming == Naming::Own {
            return self.resolve(request, viewer).await?.send(caller).await;
        }
        self.await_starting_servers(GRACE).await;
        let mut result = Object::from(GATEWAY.clone());
        let instructions = self.instructions(viewer);
        if !instructions.is_empty() {
            result.insert("instructions", instructions);
        }
        // The instructions say who is down at this moment.
        Freshness::NONE.stamp(&mut result);
        Ok(Reply::complete(result))
    }

    /// The `_meta` that says who made a result.
    pub(super) fn signature(&self) -> Option<Raw> {
        match self.only_server() {
            Some(server) => server.discovery()?.get("_meta").cloned(),
            None => GATEWAY.get("_meta").cloned(),
        }
    }

    /// Under a desktop client nobody sees the log, so this is how a user learns that a server is
    /// down. That comes first, since clients cut long instructions short.
    fn instructions(&self, viewer: &Viewer) -> String {
        let servers = || self.servers.iter().filter(|server| viewer.uses(server));
        let names = |matches: fn(&Upstream) -> bool| {
            let servers = servers().filter(|server| matches(server));
            servers.map(|server| format!("{:?}", server.name())).collect::<Vec<_>>().join(", ")
        };
        let mut parts = Vec::new();
        let down = names(|server| {
            !server.is_ready() && !server.is_starting() && server.login_advice().is_none()
        });
        if !down.is_empty() {
            parts.push(format!(
                "These servers are down, so their tools are missing or fail: {down}. If the user \
                 needs one, tell them that the Trunkline gateway's log says why."
            ));
        }
        parts.extend(servers().filter_map(|server| server.login_advice()));
        let starting = names(Upstream::is_starting);
        if !starting.is_empty() {
            parts.push(format!(
                "These servers are still starting, and may be listed later: {starting}."
            ));
        }
        parts.extend(servers().filter_map(|server| own_instructions(server)));
        parts.join("\n\n")
    }
}

fn own_instructions(server: &Upstream) -> Option<String> {
    let discovery = server.discovery()?;
    let instructions = discovery.instructions().filter(|text| !text.trim().is_empty())?;
    let naming = match &*server.config.prefix {
        "" => String::new(),
        prefix => format!(" (its tools and prompts start with {prefix})"),
    };
    Some(format!("## Server {:?}{naming}\n\n{}", server.name(), instructions.trim()))
}
