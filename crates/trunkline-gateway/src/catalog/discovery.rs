//! What a catalog says about itself.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::join_all;
use trunkline::Result;
use trunkline::model::{Discovery, Freshness, List};
use trunkline::wire::{Object, Raw, Reply, Request, keys};

use super::{Catalog, Viewer, apps};
use crate::trust::{self, Kind};
use crate::upstream::{Need, Upstream};

/// Discovery is a client's first request, and some take a long silence for an older server's.
const GRACE: Duration = Duration::from_secs(4);
/// How long the count of what is withheld waits for lists that haven't been fetched.
const COUNTING_PATIENCE: Duration = Duration::from_millis(500);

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
    pub(crate) async fn discover(&self, request: &Request, viewer: &Viewer) -> Result<Reply> {
        self.require_visible(viewer)?;
        if let Some(server) = self.only_server() {
            let mut reply = server.discover(request, &viewer.principal).await?;
            if self.shared().keeper.is_some() {
                self.list_for_counting(viewer).await;
                self.vet_instructions(server, &mut reply, viewer);
            }
            if self.has_an_app(viewer) {
                apps::declare(&mut reply);
            }
            return Ok(reply);
        }
        let latest = Some(self.shared().started + GRACE);
        self.await_starting_servers(List::Tools, &viewer.principal, latest).await;
        self.list_for_counting(viewer).await;
        let mut result = Object::from(GATEWAY.clone());
        apps::declare(&mut result);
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
        let names = |matches: &dyn Fn(&Upstream) -> bool| {
            let servers = servers().filter(|server| matches(server));
            servers.map(|server| format!("{:?}", server.name())).collect::<Vec<_>>().join(", ")
        };
        let mut parts = Vec::new();
        let down = names(&|server| {
            !server.is_ready() && !server.is_starting() && server.login_advice().is_none()
        });
        if !down.is_empty() {
            parts.push(format!(
                "These servers are down, so their tools are missing or fail: {down}. If the user \
                 needs one, tell them that the Trunkline gateway's log says why."
            ));
        }
        parts.extend(servers().filter_map(|server| server.login_advice()));
        let starting = names(&|server| {
            server.is_starting() && server.remembered_list(List::Tools, &viewer.principal).is_none()
        });
        if !starting.is_empty() {
            parts.push(format!(
                "These servers are still starting, and may be listed later: {starting}."
            ));
        }
        let is_withheld = |it: &&Arc<Upstream>| {
            !it.is_too_early_to_report()
                && it.listed_instructions().is_some_and(|text| it.withholds(&text))
        };
        parts.extend(self.withheld(viewer, servers().filter(is_withheld).count()));
        parts.extend(servers().filter_map(|server| own_instructions(server)));
        parts.join("\n\n")
    }

    /// A server alone answers for itself, but only its pinned instructions pass.
    fn vet_instructions(&self, server: &Upstream, reply: &mut Reply, viewer: &Viewer) {
        let own = server.instructions_in(reply);
        let is_withheld = own.as_ref().is_some_and(|own| server.withholds(own));
        let own = own.and_then(|own| server.served(&own)).map(|own| own.definition.clone());
        // Readers differ on a key that is repeated or in another case.
        let alike = reply.iter().map(|it| it.0).filter(|key| keys::are_alike(key, "instructions"));
        let alike: HashSet<_> = alike.map(String::from).collect();
        alike.iter().for_each(|key| drop(reply.remove(key)));
        match (self.withheld(viewer, is_withheld.into()), own) {
            (None, None) => {}
            (None, Some(own)) => reply.insert("instructions", own),
            (Some(note), own) => {
                let own = own.as_ref().and_then(Raw::text).map(|own| format!("\n\n{own}"));
                reply.insert("instructions", note + &own.unwrap_or_default());
                Freshness::NONE.stamp(reply);
            }
        }
    }

    async fn list_for_counting(&self, viewer: &Viewer) {
        let is_pinned = |it: &&Arc<Upstream>| it.shared.keeper.is_some() && it.is_ready();
        let servers = self.servers.iter().filter(is_pinned).filter(|it| viewer.uses(it));
        let lists = servers.flat_map(|server| {
            let unseen = |list: &List| server.inventory(*list, &viewer.principal).is_none();
            let lists = Kind::LISTS.into_iter().filter(unseen);
            lists.map(|list| server.refresh(list, &viewer.principal, Need::Fresh))
        });
        let lists: Vec<_> = lists.collect();
        let _counted_without = tokio::time::timeout(COUNTING_PATIENCE, join_all(lists)).await;
    }

    /// Counts only, since a name is the server's own text.
    fn withheld(&self, viewer: &Viewer, instructions: usize) -> Option<String> {
        self.shared().keeper.as_ref()?;
        let count = |list| self.table(list, &viewer.principal).withheld_from(viewer);
        let counts = [
            (count(List::Tools), "tool", "tools"),
            (count(List::Prompts), "prompt", "prompts"),
            (count(List::Templates), "resource template", "resource templates"),
            (instructions, "server's instructions", "servers' instructions"),
        ];
        let parts = counts.iter().filter(|(count, ..)| *count > 0);
        let parts = parts.map(|(n, one, many)| format!("{n} {}", if *n == 1 { one } else { many }));
        let what = parts.reduce(|all, part| format!("{all}, {part}"))?;
        let advice = trust::advice(self.shared(), self.only_server().map(|server| server.name()));
        Some(format!(
            "Withheld by the Trunkline gateway as new, changed or flagged: {what}. {advice}"
        ))
    }
}

fn own_instructions(server: &Upstream) -> Option<String> {
    let claim = server.served(&server.listed_instructions()?)?;
    let instructions = claim.definition.text()?;
    let naming = match &*server.config.prefix {
        "" => String::new(),
        prefix => format!(" (its tools and prompts start with {prefix})"),
    };
    Some(format!("## Server {:?}{naming}\n\n{}", server.name(), instructions.trim()))
}
