//! Everything that some servers say, scanned as one catalog.

use std::cmp::Reverse;

use futures_util::future::join_all;
use serde::Serialize;
use trunkline::Error;
use trunkline::endpoint::Principal;
use trunkline::model::List;
use trunkline::wire::{Object, Raw};
use trunkline_scan::{Finding, Inspection, ToolIndex};

use crate::trust::canonical::to_value;
use crate::upstream::{Refresh, Upstream};
use crate::{Gateway, ServerState};

const INSTRUCTIONS: &str = "instructions";

/// The definitions of any number of servers. Each is scanned as it is added.
#[derive(Debug, Default)]
pub struct Survey {
    items: Vec<Item>,
    failures: Vec<Error>,
}

#[derive(Debug)]
struct Item {
    server: String,
    kind: &'static str,
    name: String,
    inspection: Inspection,
}

/// A finding, and the definition that it is in.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Sighting<'a> {
    /// The server's name.
    pub server: &'a str,
    /// `tool`, `prompt`, `template` or `instructions`.
    pub kind: &'static str,
    /// The server's own name for it, a template's URI, or `instructions`.
    pub name: &'a str,
    /// What was found.
    #[serde(flatten)]
    pub finding: Finding,
}

impl Survey {
    /// The lists whose items are definitions. Resources are data.
    #[doc(hidden)]
    pub const LISTS: [List; 3] = [List::Tools, List::Prompts, List::Templates];

    /// Waits for a gateway's servers, and scans what they offer it, whether it is served or not.
    pub async fn of(gateway: &Gateway) -> Self {
        gateway.settled().await;
        let (mut survey, local) = (Self::default(), Principal::local());
        let servers = gateway.upstreams();
        let refresh = async |server: &std::sync::Arc<Upstream>| {
            join_all(Self::LISTS.map(|it| server.lists.refresh(it, &local, Refresh::IfExpired)))
                .await
        };
        join_all(servers.iter().filter(|server| server.instances.is_ready()).map(refresh)).await;
        for server in servers.iter() {
            if let ServerState::Down(error) = server.state() {
                survey.failures.push(error);
                continue;
            }
            if let Some(discovery) = server.instances.discovery() {
                survey.add_instructions(server.name(), &discovery);
            }
            for list in Self::LISTS {
                survey.failures.extend(
                    server.lists.failure(list, &local).map(|it| server.instances.redact(&it)),
                );
                for entry in server.lists.cached(list, &local).iter().flat_map(|it| &it.entries) {
                    survey.add(server.name(), list, &entry.raw);
                }
            }
        }
        survey
    }

    /// Scans one item of one of [`Survey::LISTS`].
    pub fn add(&mut self, server: &str, list: List, definition: &Raw) {
        let kind = match list {
            List::Tools => "tool",
            List::Prompts => "prompt",
            List::Resources | List::Templates => "template",
        };
        let members = definition.object().unwrap_or_default();
        self.push(server, kind, &members.text(list.identifier()).unwrap_or_default(), definition);
    }

    /// Scans the `instructions` of a result of `server/discover`, if it has any.
    pub fn add_instructions(&mut self, server: &str, discovery: &Object) {
        if let Some(text) = discovery.get(INSTRUCTIONS).filter(|it| it.json() != "null") {
            self.push(server, INSTRUCTIONS, INSTRUCTIONS, text);
        }
    }

    /// How many definitions were scanned.
    pub fn definitions(&self) -> usize {
        self.items.len()
    }

    /// Why a gateway's server, or one of its lists, could not be scanned.
    pub fn failures(&self) -> &[Error] {
        &self.failures
    }

    /// Every finding, shadowing included: by definition in the order given, the gravest first.
    pub fn sightings(&self) -> Vec<Sighting<'_>> {
        let tools = self.items.iter().filter(|item| item.kind == "tool");
        let neighbours = ToolIndex::new(tools.map(|tool| (&*tool.server, &*tool.name)));
        let mut sightings = Vec::new();
        for Item { server, kind, name, inspection } in &self.items {
            let mut findings = inspection.findings().to_vec();
            let tool = if *kind == "tool" { name } else { "" };
            findings.extend(neighbours.shadowing(server, tool, inspection));
            findings.sort_by_key(|finding| Reverse(finding.severity));
            sightings.extend(findings.into_iter().map(|finding| Sighting {
                server,
                kind,
                name,
                finding,
            }));
        }
        sightings
    }

    fn push(&mut self, server: &str, kind: &'static str, name: &str, definition: &Raw) {
        let inspection = Inspection::of(&to_value(definition));
        self.items.push(Item { server: server.into(), kind, name: name.into(), inspection });
    }
}
