//! What the servers list, which is what a policy's names and comparisons must fit.

use std::sync::Arc;

use trunkline::endpoint::Principal;
use trunkline::model::List;
use trunkline::wire::{Object, Raw};
use trunkline::work;
use trunkline_policy::{Action, Lists, ServerDescription};

use crate::config::ServerConfig;
use crate::trust::{Pins, input_schema};
use crate::upstream::{Refresh, Upstream};

/// What one server lists, for checking a policy against.
#[derive(Debug)]
pub struct ServerLists {
    pub(crate) server: String,
    /// As it lists them, or else as they were pinned.
    pub(crate) lists: Option<Lists>,
    /// Why it couldn't be listed.
    pub(crate) failure: Option<String>,
    /// Whether the configuration leaves it out on purpose.
    pub(crate) is_skipped: bool,
}

impl ServerLists {
    pub(crate) fn description(&self) -> ServerDescription<'_> {
        ServerDescription { name: &self.server, lists: self.lists.as_ref() }
    }

    /// Whether it lists this tool or prompt, and if so with what schema.
    pub(crate) fn find(&self, action: Action, name: &str) -> Option<Option<&Raw>> {
        self.lists.as_ref()?.schemas(action)?.get(name).map(Option::as_ref)
    }

    /// Fetches those of `lists` that the gateway has no copy of yet.
    pub(crate) async fn of(server: &Arc<Upstream>, lists: &[List]) -> Self {
        let (name, local, mut found) = (server.name(), Principal::local(), Lists::default());
        if let Some(error) = server.down_error() {
            return Self::failed(name, error.message());
        } else if server.instances.is_starting() {
            return Self::failed(name, "it is still starting");
        }
        found.resources = lists.contains(&List::Resources).then(Vec::new);
        for &list in lists.iter().filter(|list| server.instances.offers(**list) != Some(false)) {
            if server.lists.cached(list, &local).is_none() {
                server.lists.refresh(list, &local, Refresh::IfExpired).await;
            }
            let inventory = match server.lists.require(list, &local) {
                Ok(inventory) => inventory,
                Err(error) => return Self::failed(name, server.instances.redact(&error).message()),
            };
            let bytes = inventory.entries.iter().map(|entry| 256 + entry.raw.json().len()).sum();
            found = work::offload_if_large(name, bytes, move || {
                inventory.entries.iter().for_each(|entry| add(&mut found, list, &entry.raw));
                found.tools.extend(inventory.hidden.iter().map(|name| (name.clone(), None)));
                found
            })
            .await;
        }
        Self { server: name.into(), lists: Some(found), failure: None, is_skipped: false }
    }

    pub(crate) fn fall_back_on(&mut self, pins: &Pins, entry: Option<&ServerConfig>) {
        let Some(pinned) = pins.definitions(&self.server).filter(|_| self.lists.is_none()) else {
            return;
        };
        let mut lists = Lists::default();
        let disabled = entry.into_iter().flat_map(|entry| &entry.disabled_tools);
        lists.tools.extend(disabled.map(|name| (name.clone(), None)));
        pinned.iter().for_each(|(list, definition)| add(&mut lists, *list, definition));
        self.lists = Some(lists);
    }

    pub(crate) fn failed(server: &str, reason: &str) -> Self {
        Self { server: server.into(), lists: None, failure: Some(reason.into()), is_skipped: false }
    }
}

fn add(lists: &mut Lists, list: List, definition: &Raw) {
    let item: Object = definition.object().unwrap_or_default();
    let name = item.text(list.identifier()).unwrap_or_default().into_owned();
    match list {
        List::Tools => drop(lists.tools.insert(name, input_schema(list, &item))),
        List::Prompts => drop(lists.prompts.insert(name, input_schema(list, &item))),
        List::Resources => lists.resources.get_or_insert_default().push(name),
        List::Templates => lists.templates.push(name),
    }
}
