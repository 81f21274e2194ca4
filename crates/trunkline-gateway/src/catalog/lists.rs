//! Answering the four lists from the catalog's tables.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, timeout_at};
use trunkline::endpoint::Principal;
use trunkline::model::{Freshness, List};
use trunkline::wire::{Object, Reply, Request};
use trunkline::{Error, Result};

use super::apps::AppSupport;
use super::table::Table;
use super::{Catalog, Viewer};
use crate::upstream::{Need, Upstream};

/// A server that is down may be back this soon.
const WHILE_ONE_IS_DOWN: Freshness = Freshness::public(Duration::from_secs(5));
const WITH_NO_SERVERS: Freshness = Freshness::public(Duration::from_secs(60));

impl Catalog {
    pub(crate) async fn list(
        &self,
        list: List,
        request: Request,
        viewer: &Viewer,
    ) -> Result<Reply> {
        self.require_visible(viewer)?;
        let principal = &viewer.principal;
        let table = match self.only_server() {
            Some(server) => {
                refresh_alone(server, list, principal).await?;
                self.table(list, principal)
            }
            None => self.fresh_table(list, principal).await,
        };
        let apps = AppSupport::of(&request.capabilities());
        // Half, since a client of an older revision may get a somewhat longer form.
        let pages = table.pages(viewer, apps, self.shared().limits.message_size / 2);
        let index = match request.params().get("cursor") {
            None => Some(0),
            Some(cursor) => cursor.text().and_then(|cursor| cursor.parse::<usize>().ok()),
        };
        let Some((index, page)) = index.and_then(|index| Some((index, pages.get(index)?))) else {
            return Err(Error::invalid_params("Invalid cursor. List again from the start."));
        };
        let mut result = Object::new().with(list.key(), page.clone());
        if index + 1 < pages.len() {
            result.insert("nextCursor", (index + 1).to_string());
        }
        let mut freshness = self.freshness(list, principal);
        freshness.public &= !table.varies_by_client;
        freshness.stamp(&mut result);
        if let Some(signature) = self.signature() {
            result.insert("_meta", signature);
        }
        Ok(Reply::complete(result))
    }

    /// The snapshot with every server that answers in time.
    pub(crate) async fn fresh_table(&self, list: List, principal: &Principal) -> Arc<Table> {
        self.await_starting_servers(list, principal, None).await;
        let ready = self.servers.iter().filter(|server| server.is_ready());
        join_all(ready.map(|server| refresh_among_others(server, list, principal))).await;
        self.table(list, principal)
    }

    /// Waits for the starting servers that this list would lack, at most until `latest`.
    pub(super) async fn await_starting_servers(
        &self,
        list: List,
        principal: &Principal,
        latest: Option<Instant>,
    ) {
        let mut news = self.shared().news.subscribe();
        let deadline =
            || self.servers.iter().filter_map(|it| it.awaited_until(list, principal)).max();
        while let Some(deadline) = deadline() {
            let deadline = latest.map_or(deadline, |latest| latest.min(deadline));
            if timeout_at(deadline, news.changed()).await.is_err() {
                return;
            }
        }
    }

    fn freshness(&self, list: List, principal: &Principal) -> Freshness {
        let of_server = |server: &Arc<Upstream>| match server.offers(list) {
            _ if server.is_starting() => Some(Freshness::NONE),
            Some(true) if server.is_ready() => Some(server.freshness(list, principal)),
            Some(true) => Some(server.freshness(list, principal).and(WHILE_ONE_IS_DOWN)),
            Some(false) => None,
            None => Some(WHILE_ONE_IS_DOWN),
        };
        self.servers.iter().filter_map(of_server).reduce(Freshness::and).unwrap_or(WITH_NO_SERVERS)
    }
}

async fn refresh_among_others(server: &Arc<Upstream>, list: List, principal: &Principal) {
    server.refresh(list, principal, Need::FreshIfQuick).await;
    let _listed_without_it = server.first_pins().await;
}

/// With no other server to list, a failure is the answer, unless there is an older copy.
async fn refresh_alone(server: &Arc<Upstream>, list: List, principal: &Principal) -> Result<()> {
    if server.remembered_list(list, principal).is_some_and(|it| !it.entries.is_empty()) {
        return Ok(());
    }
    server.settled().await;
    if server.offers(list) == Some(false) {
        return Err(Error::unknown_method(list.method()));
    }
    server.refresh(list, principal, Need::Fresh).await;
    server.first_pins().await?;
    match server.inventory(list, principal) {
        Some(_) => Ok(()),
        None => Err(server.failure(list, principal).unwrap_or_else(|| server.down())),
    }
}
