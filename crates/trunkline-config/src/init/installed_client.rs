//! One installed client: its entries, which of them can move, and its restrictions.

use std::path::Path;

use super::GATEWAY;
use super::edit::{self, ServerFile};
use super::movable_server::MovableServer;
use crate::clients::restrictions::{Projects, Restrictions, ServerIdentity, ToolRule};
use crate::clients::{self, Client, goose, normalize};
use crate::merge::{EntryState, merge};
use crate::variables::inheritance;
use crate::{Config, ConfigError, Environment, Node, ServerConfig, self_reference};

pub(super) struct InstalledClient {
    pub(super) client: Client,
    pub(super) file: ServerFile,
    /// Each entry but the gateway's.
    pub(super) servers: Vec<Candidate>,
    /// The entry under the gateway's name.
    pub(super) gateway: Option<ServerIdentity>,
    pub(super) restrictions: Restrictions,
}

/// One of a client's entries.
pub(super) struct Candidate {
    pub(super) identity: ServerIdentity,
    /// What it would be in `trunkline.toml`, or why it can't move.
    pub(super) movable: Result<MovableServer, String>,
    state: EntryState,
}

impl InstalledClient {
    pub(super) fn read(
        client: Client,
        path: &Path,
        environment: &Environment,
    ) -> Result<Self, ConfigError> {
        let file = ServerFile::parse(path, Some(client), &edit::read(path)?)?;
        let scope = clients::scope(&file.document, environment);
        let restrictions = Restrictions::read(&file.document, &scope, Projects::All)?;
        let entries = clients::read(&file.document, environment, &mut Vec::new())?;
        let mut servers = Vec::new();
        for entry in merge(entries, Vec::new(), &mut Vec::new()) {
            let Some(written) = file.entry(&entry.name) else {
                // opencode also takes entries beside those that it has grouped.
                if file.section.len() > 1 {
                    let movable = Err(format!("it is not under `{}`", file.section.join(".")));
                    let identity =
                        ServerIdentity { name: entry.name, command: Vec::new(), url: None };
                    servers.push(Candidate { identity, movable, state: entry.state });
                }
                continue;
            };
            if entry.name == GATEWAY || (client == Client::Goose && goose::is_built_in(written)) {
                continue;
            }
            let node = &file.normalized(written);
            let foreign = normalize::why_inapplicable(Some(client), node);
            let movable = match &entry.state {
                EntryState::Disabled(reason) => Err(reason.clone()),
                EntryState::Inapplicable(reason) if foreign.is_some() => Err(reason.clone()),
                _ if !file.can_remove(&entry.name) => {
                    Err("it can't be taken out without touching the rest of the file".into())
                }
                EntryState::Server(server) if is_gateway(server, environment) => {
                    Err("it is a gateway itself".into())
                }
                _ => {
                    let denied = restrictions.tools.iter().filter_map(ToolRule::denied_name);
                    MovableServer::of(client, path, node, denied, environment)
                }
            };
            let movable = movable.map(|mut movable| {
                movable.comments.extend(file.comments(written));
                movable.startup_timeout = movable.startup_timeout.max(restrictions.startup_timeout);
                movable.forwarded.extend(restrictions.allowed_variables.iter().cloned());
                movable
            });
            let identity = ServerIdentity::of_entry(&scope, node);
            servers.push(Candidate { identity, movable, state: entry.state });
        }
        let gateway =
            file.entry(GATEWAY).map(|it| ServerIdentity::of_entry(&scope, &file.normalized(it)));
        Ok(Self { client, file, servers, gateway, restrictions })
    }

    pub(super) fn server(&self, name: &str) -> Option<&Candidate> {
        self.servers.iter().find(|server| server.identity.name == name)
    }

    /// Claude Code's sections for single projects.
    pub(super) fn projects(&self) -> &[Node] {
        let projects = self.file.document.root.members_of("projects").unwrap_or_default();
        if self.client == Client::ClaudeCode { projects } else { &[] }
    }

    /// The variables that its entries refer to, whether they move or stay.
    pub(super) fn variables(&self, environment: &Environment) -> Vec<String> {
        let of_projects = self.projects().iter().filter_map(|it| it.members_of("mcpServers").ok());
        let entries = self.file.entries.iter().filter(|entry| &*entry.key != GATEWAY);
        let entries = entries.chain(of_projects.flatten()).map(|it| self.file.normalized(it));
        entries.flat_map(|entry| inheritance::named_even_unset(&entry, environment)).collect()
    }

    /// Why this client would block the gateway, or have a rule stop matching, whatever the gateway
    /// serves.
    pub(super) fn gateway_conflict(&self, gateway: &ServerIdentity) -> Option<String> {
        let is_off = |it: &Node| it.has_flag("disabled", true) || it.has_flag("enabled", false);
        let mut rules = self.restrictions.tools.iter();
        let off = |reason: &str| Some(format!("the gateway's entry would be off: {reason}"));
        if self.file.entry(GATEWAY).is_some_and(is_off) {
            return off("disabled by its entry");
        } else if let Some(reason) = self.restrictions.blocks(gateway) {
            return off(reason);
        } else if let Some(rule) = rules.clone().find(|it| it.denies_every_tool_of(GATEWAY)) {
            return off(&format!("{} denies its tools", rule.source));
        }
        let rule = rules.find(|it| {
            it.covers_every_server() && !it.survives_renaming() && it.denied_name().is_none()
        })?;
        Some(format!("{} would no longer match any server's tools", rule.source))
    }

    /// Why this client mustn't get `server` through the gateway.
    pub(super) fn conflict(
        &self,
        server: &ServerIdentity,
        movable: &MovableServer,
    ) -> Option<String> {
        if let Some(Err(reason)) = self.server(&server.name).map(|own| &own.movable) {
            return Some(reason.clone());
        }
        self.restriction(server, |tool| movable.offers_tool(tool))
    }

    /// The restriction of this client that a server already in `trunkline.toml` would bypass.
    pub(super) fn would_gain(&self, served: &ServerConfig) -> Option<String> {
        let own = match self.server(&served.name).map(|own| &own.state) {
            Some(EntryState::Disabled(reason)) => Some(reason.clone()),
            Some(EntryState::Server(own)) => {
                let gains_any = own.enabled_tools.is_some() && served.enabled_tools.is_none();
                let mut named =
                    own.disabled_tools.iter().chain(served.enabled_tools.iter().flatten());
                (gains_any || named.any(|tool| served.offers_tool(tool) && !own.offers_tool(tool)))
                    .then(|| "its entry leaves out some tools".into())
            }
            _ => None,
        };
        own.or_else(|| {
            self.restriction(&ServerIdentity::of_server(served), |it| served.offers_tool(it))
        })
    }

    fn restriction(
        &self,
        server: &ServerIdentity,
        offers: impl Fn(&str) -> bool,
    ) -> Option<String> {
        let by_rule = || {
            let rule = self.restrictions.tools.iter().find(|rule| {
                rule.may_cover(&server.name)
                    && !rule.survives_renaming()
                    && rule.denied_name().is_none_or(&offers)
            })?;
            Some(format!("{} covers its tools, and would no longer match", rule.source))
        };
        let blocked = self.restrictions.blocks(server).map(String::from);
        blocked.or_else(by_rule).or_else(|| self.replacement(&server.name))
    }

    /// Says which project overrides this client's entry `name`, if any.
    fn replacement(&self, name: &str) -> Option<String> {
        self.server(name)?;
        let has_it =
            |project: &&Node| project.get("mcpServers").and_then(|it| it.get(name)).is_some();
        let project =
            self.projects().iter().find(has_it).map(|it| format!("the project {}", it.key));
        let is_named = |other: &str| {
            other == name || (self.client == Client::VsCode && other.eq_ignore_ascii_case(name))
        };
        let file = self.restrictions.overrides.iter().find(|it| is_named(&it.entry.name));
        let place = project.or(file.map(|it| it.file.display().to_string()))?;
        Some(match self.client {
            Client::Continue => format!("it replaces the one in {place}, which would start"),
            _ => format!("{place} replaces it with its own"),
        })
    }
}

fn is_gateway(server: &ServerConfig, environment: &Environment) -> bool {
    self_reference::starts_gateway(&server.transport, environment)
        || self_reference::connects_to(&server.transport, Config::default().listen, None)
}
