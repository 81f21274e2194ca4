//! `trunkline scan`: the definitions of many servers, scanned as one catalog.

mod catalog_file;

use std::cmp::Reverse;
use std::sync::Arc;

use futures_util::future::join_all;
use serde::Serialize;
use trunkline::Error;
use trunkline::endpoint::Principal;
use trunkline::model::List;
use trunkline::wire::{Object, Raw};
use trunkline_scan::{Finding, Inspection, ToolIndex};

pub use self::catalog_file::scan_catalog_file;
use crate::gateway::Gateway;
use crate::trust::{ItemKind, canonical::to_value};
use crate::upstream::{Refresh, ServerState, Upstream};

const INSTRUCTIONS: &str = "instructions";

/// The definitions of any number of servers. Each is scanned as it is added.
#[derive(Debug, Default)]
pub struct CatalogScan {
    items: Vec<ScannedItem>,
    failures: Vec<Error>,
}

#[derive(Debug)]
struct ScannedItem {
    server: String,
    kind: &'static str,
    name: String,
    inspection: Inspection,
}

/// A finding, and the definition that it is in.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct LocatedFinding<'a> {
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

impl CatalogScan {
    /// The lists whose items are definitions. Resources are data.
    pub const LISTS: [List; 3] = ItemKind::LISTS;

    /// Waits for a gateway's servers, and scans what they offer it, whether it is served or not.
    pub async fn of(gateway: &Gateway) -> Self {
        gateway.settled().await;
        let (mut scan, local) = (Self::default(), Principal::local());
        let servers = gateway.upstreams();
        let refresh = async |server: &Arc<Upstream>| {
            join_all(Self::LISTS.map(|it| server.lists.refresh(it, &local, Refresh::IfExpired)))
                .await
        };
        join_all(servers.iter().filter(|server| server.instances.is_ready()).map(refresh)).await;
        for server in servers.iter() {
            if let ServerState::Down(error) = server.state() {
                scan.failures.push(error);
                continue;
            }
            if let Some(discovery) = server.instances.discovery() {
                scan.add_instructions(server.name(), &discovery);
            }
            for list in Self::LISTS {
                scan.failures.extend(server.lists.redacted_failure(list));
                for entry in server.lists.cached(list, &local).iter().flat_map(|it| &it.entries) {
                    scan.add(server.name(), list, &entry.raw);
                }
            }
        }
        scan
    }

    /// Scans one item of one of [`CatalogScan::LISTS`].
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

    /// Every finding, shadowing included: by definition in the order given, the most severe first.
    pub fn findings(&self) -> Vec<LocatedFinding<'_>> {
        let tools = self.items.iter().filter(|item| item.kind == "tool");
        let index = ToolIndex::new(tools.map(|tool| (&*tool.server, &*tool.name)));
        let mut located = Vec::new();
        for ScannedItem { server, kind, name, inspection } in &self.items {
            let mut findings = inspection.findings().to_vec();
            let tool = if *kind == "tool" { name } else { "" };
            findings.extend(index.shadowing(server, tool, inspection));
            findings.sort_by_key(|finding| Reverse(finding.severity));
            let locate = |finding| LocatedFinding { server, kind, name, finding };
            located.extend(findings.into_iter().map(locate));
        }
        located
    }

    fn push(&mut self, server: &str, kind: &'static str, name: &str, definition: &Raw) {
        let inspection = Inspection::of(&to_value(definition));
        self.items.push(ScannedItem { server: server.into(), kind, name: name.into(), inspection });
    }
}
