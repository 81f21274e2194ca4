//! `server/discover`: a catalog's capabilities and instructions.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::join_all;
use trunkline::model::{Discovery, Freshness, List};
use trunkline::wire::{Object, Raw, Reply, Request, keys};
use trunkline::{Result, work};

use super::{Catalog, Viewer, apps};
use crate::trust::ItemKind;
use crate::upstream::{Refresh, Upstream};

/// Discovery is a client's first request, and some clients take a slow answer to mean a legacy server.
const STARTUP_WAIT: Duration = Duration::from_secs(4);
/// How long the count of what is withheld waits for lists that haven't been fetched.
const COUNT_TIMEOUT: Duration = Duration::from_millis(500);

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
        if let Some(server) = self.view.only_server() {
            let mut reply = server.instances.discover(request, &viewer.principal).await?;
            if self.launcher.pins().is_some() {
                self.list_for_counting(&self.view.servers, viewer).await;
                self.filter_instructions(server, &mut reply, viewer).await;
            }
            if self.has_an_app(viewer).await {
                apps::declare(&mut reply);
            }
            return Ok(reply);
        }
        let latest = Some(self.launcher.settings.started + STARTUP_WAIT);
        self.await_starting_servers(List::Tools, &viewer.principal, latest).await;
        let used = viewer.used(self.view.servers.clone()).await;
        self.list_for_counting(&used, viewer).await;
        let mut result = Object::from(GATEWAY.clone());
        apps::declare(&mut result);
        if let Some(instructions) = self.instructions(used, viewer).await {
            result.insert("instructions", instructions);
        }
        // The instructions say who is down at this moment.
        Freshness::NONE.stamp(&mut result);
        Ok(Reply::complete(result))
    }

    /// The `_meta` that says who made a result.
    pub(super) fn server_info_meta(&self) -> Option<Raw> {
        match self.view.only_server() {
            Some(server) => server.instances.discovery()?.get("_meta").cloned(),
            None => GATEWAY.get("_meta").cloned(),
        }
    }

    /// Under a desktop client nobody sees the log, so this is how a user learns that a server is
    /// down. That comes first, since clients cut long instructions short.
    async fn instructions(&self, used: Vec<Arc<Upstream>>, viewer: &Viewer) -> Option<Raw> {
        let servers = || used.iter();
        let names = |matches: &dyn Fn(&Upstream) -> bool| {
            let servers = servers().filter(|server| matches(server));
            servers.map(|server| format!("{:?}", server.name())).collect::<Vec<_>>().join(", ")
        };
        let mut parts = Vec::new();
        let down = names(&|server| {
            !server.instances.is_ready()
                && !server.instances.is_starting()
                && server.instances.login_advice().is_none()
        });
        if !down.is_empty() {
            parts.push(format!(
                "These servers are down, so their tools are missing or fail: {down}. If the user \
                 needs one, tell them that the Trunkline gateway's log says why."
            ));
        }
        parts.extend(servers().filter_map(|server| server.instances.login_advice()));
        let starting = names(&|server| {
            server.instances.is_starting()
                && server.lists.startup_list(List::Tools, &viewer.principal).is_none()
        });
        if !starting.is_empty() {
            parts.push(format!(
                "These servers are still starting, and may be listed later: {starting}."
            ));
        }
        let is_withheld = |it: &&Arc<Upstream>| {
            !it.pins.is_too_early_to_report()
                && it.pins.listed_instructions().is_some_and(|text| it.pins.withholds(&text))
        };
        let withheld = servers().filter(is_withheld).count();
        parts.extend(self.withheld_notice(viewer, withheld).await);
        let joined =
            work::compute(viewer.principal.name(), 0, (parts, used), |(parts, servers)| {
                let own = servers.iter().filter_map(|server| own_instructions(server));
                let all = Vec::from_iter(parts.iter().cloned().chain(own));
                (!all.is_empty()).then(|| Raw::from(all.join("\n\n")))
            });
        joined.await.0
    }

    /// A single server's view passes on its own discovery, but only its pinned instructions pass.
    async fn filter_instructions(&self, server: &Upstream, reply: &mut Reply, viewer: &Viewer) {
        let own = server.pins.instructions_in(reply).await;
        let is_withheld = own.as_ref().is_some_and(|own| server.pins.withholds(own));
        let own = own.and_then(|own| server.pins.served(&own)).map(|own| own.raw.clone());
        // Readers differ on a key that is repeated or in another case.
        let alike = reply.iter().map(|it| it.0).filter(|key| keys::are_alike(key, "instructions"));
        let alike: HashSet<_> = alike.map(String::from).collect();
        alike.iter().for_each(|key| drop(reply.remove(key)));
        match (self.withheld_notice(viewer, is_withheld.into()).await, own) {
            (None, None) => {}
            (None, Some(own)) => reply.insert("instructions", own),
            (Some(note), own) => {
                let own = own.as_ref().and_then(Raw::text).map(|own| format!("\n\n{own}"));
                reply.insert("instructions", note + &own.unwrap_or_default());
                Freshness::NONE.stamp(reply);
            }
        }
    }

    async fn list_for_counting(&self, used: &[Arc<Upstream>], viewer: &Viewer) {
        let is_pinned =
            |it: &&Arc<Upstream>| self.launcher.pins().is_some() && it.instances.is_ready();
        let lists = used.iter().filter(is_pinned).flat_map(|server| {
            let unseen = |list: &List| server.lists.cached(*list, &viewer.principal).is_none();
            let lists = ItemKind::LISTS.into_iter().filter(unseen);
            lists.map(|list| server.lists.refresh(list, &viewer.principal, Refresh::IfExpired))
        });
        let lists: Vec<_> = lists.collect();
        let _counted_without = tokio::time::timeout(COUNT_TIMEOUT, join_all(lists)).await;
    }

    /// Counts only, since a name is the server's own text.
    async fn withheld_notice(&self, viewer: &Viewer, instructions: usize) -> Option<String> {
        let pins = self.launcher.pins()?;
        let count = |list| async move { self.current_listing(list, viewer).await.withheld() };
        let counts = [
            (count(List::Tools).await, "tool", "tools"),
            (count(List::Prompts).await, "prompt", "prompts"),
            (count(List::Templates).await, "resource template", "resource templates"),
            (instructions, "server's instructions", "servers' instructions"),
        ];
        let parts = counts.iter().filter(|(count, ..)| *count > 0);
        let parts = parts.map(|(n, one, many)| format!("{n} {}", if *n == 1 { one } else { many }));
        let what = parts.reduce(|all, part| format!("{all}, {part}"))?;
        let advice = pins.advice(self.view.only_server().map(|server| server.name()));
        Some(format!(
            "Withheld by the Trunkline gateway as new, changed or flagged: {what}. {advice}"
        ))
    }
}

fn own_instructions(server: &Upstream) -> Option<String> {
    let definition = server.pins.served(&server.pins.listed_instructions()?)?;
    work::spend(definition.raw.json().len() / 8).ok()?;
    let instructions = definition.raw.text()?;
    let naming = match &*server.config.prefix {
        "" => String::new(),
        prefix => format!(" (its tools and prompts start with {prefix})"),
    };
    Some(format!("## Server {:?}{naming}\n\n{}", server.name(), instructions.trim()))
}
