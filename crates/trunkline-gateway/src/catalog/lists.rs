//! Answering the four lists from the catalog's tables.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;
use trunkline::endpoint::Principal;
use trunkline::model::{Freshness, List};
use trunkline::time::timeout_at;
use trunkline::wire::{Object, Reply, Request};
use trunkline::{Error, Result};

use super::apps::AppSupport;
use super::table::Table;
use super::{Catalog, Viewer};
use crate::upstream::{Refresh, Upstream};

/// A server that is down may be back this soon.
const SERVER_DOWN_TTL: Freshness = Freshness::public(Duration::from_secs(5));
const NO_SERVERS_TTL: Freshness = Freshness::public(Duration::from_secs(60));

impl Catalog {
    pub(crate) async fn list(
        &self,
        list: List,
        request: Request,
        viewer: &Viewer,
    ) -> Result<Reply> {
        self.require_visible(viewer)?;
        let principal = &viewer.principal;
        match self.view.only_server() {
            Some(server) => refresh_only_server(server, list, principal).await?,
            None => self.refresh_for(list, viewer).await,
        }
        let invalid = || Error::invalid_params("Invalid cursor. List again from the start.");
        let index = match request.params().get("cursor") {
            None => 0,
            Some(cursor) => cursor.text().and_then(|it| it.parse().ok()).ok_or_else(invalid)?,
        };
        let (apps, caches) = (AppSupport::of(&request.capabilities()), self.caches.clone());
        // Half, since a client of an older revision may get a somewhat longer form.
        let size = self.launcher.settings.limits.message_size / 2;
        let listing = self.current_listing(list, viewer).await;
        let page = listing.compute(move |it| it.page(index, apps, size, &caches)).await;
        let page = page.ok_or_else(invalid)?;
        let mut result = Object::new().with(list.key(), page.items.clone());
        if !page.is_last {
            result.insert("nextCursor", (index + 1).to_string());
        }
        let mut freshness = self.freshness(list, principal);
        freshness.public &= !listing.table.varies_by_client;
        freshness.stamp(&mut result);
        if let Some(server_info_meta) = self.server_info_meta() {
            result.insert("_meta", server_info_meta);
        }
        Ok(Reply::complete(result))
    }

    /// The snapshot with every server that answers in time.
    pub(super) async fn fresh_table(&self, list: List, principal: &Principal) -> Arc<Table> {
        self.refresh_servers(&self.view.servers, list, principal).await;
        self.current_table(list, principal).await
    }

    /// A viewer doesn't wait for the list of a server that they may never use.
    pub(super) async fn refresh_for(&self, list: List, viewer: &Viewer) {
        let used = viewer.used(self.view.servers.clone()).await;
        self.refresh_servers(&used, list, &viewer.principal).await;
    }

    async fn refresh_servers(&self, servers: &[Arc<Upstream>], list: List, principal: &Principal) {
        self.await_starting_servers(list, principal, None).await;
        let ready = servers.iter().filter(|server| server.instances.is_ready());
        join_all(ready.map(|server| refresh_among_others(server, list, principal))).await;
    }

    /// Waits for the starting servers that this list would lack, at most until `latest`.
    pub(super) async fn await_starting_servers(
        &self,
        list: List,
        principal: &Principal,
        latest: Option<Instant>,
    ) {
        let mut status = self.launcher.events.status.subscribe();
        let of_server = |server: &Arc<Upstream>| server.lists.startup_deadline(list, principal);
        while let Some(deadline) = self.view.servers.iter().filter_map(of_server).max() {
            let deadline = latest.map_or(deadline, |latest| latest.min(deadline));
            if timeout_at(deadline, status.changed()).await.is_err() {
                return;
            }
        }
    }

    fn freshness(&self, list: List, principal: &Principal) -> Freshness {
        let of_server = |server: &Arc<Upstream>| match server.instances.offers(list) {
            _ if server.instances.is_starting() => Some(Freshness::NONE),
            Some(true) if server.instances.is_ready() => {
                Some(server.lists.freshness(list, principal))
            }
            Some(true) => Some(server.lists.freshness(list, principal).and(SERVER_DOWN_TTL)),
            Some(false) => None,
            None => Some(SERVER_DOWN_TTL),
        };
        let hints = self.view.servers.iter().filter_map(of_server);
        hints.reduce(Freshness::and).unwrap_or(NO_SERVERS_TTL)
    }
}

async fn refresh_among_others(server: &Arc<Upstream>, list: List, principal: &Principal) {
    server.lists.refresh(list, principal, Refresh::IfExpiredAndQuick).await;
    let _listed_without_it = server.pins.wait_for_first_pins().await;
}

/// With no other server to list, a failure is the answer, unless there is an older copy.
async fn refresh_only_server(
    server: &Arc<Upstream>,
    list: List,
    principal: &Principal,
) -> Result<()> {
    server.pins.load_last_run().await;
    if server.lists.startup_list(list, principal).is_some_and(|it| !it.entries.is_empty()) {
        return Ok(());
    }
    server.instances.settled().await;
    if server.instances.offers(list) == Some(false) {
        return Err(Error::unknown_method(list.method()));
    }
    server.lists.refresh(list, principal, Refresh::IfExpired).await;
    server.pins.wait_for_first_pins().await?;
    server.lists.require(list, principal).map(drop)
}
