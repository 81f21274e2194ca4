//! What one client has: its entries, which of them can move, and what it has switched off.

use std::path::Path;

use super::GATEWAY;
use super::edit::{self, ServerFile};
use super::portable::{Portable, Reason};
use crate::clients::restrictions::{Identity, Projects, Restrictions, ToolRule};
use crate::clients::{self, Client, goose, shape};
use crate::merge::{State, merge};
use crate::node::Node;
use crate::{Config, ConfigError, Environment, ServerConfig, itself, variables};

pub(super) struct Survey {
    pub(super) client: Client,
    pub(super) file: ServerFile,
    /// Each entry but the gateway's.
    pub(super) servers: Vec<Candidate>,
    /// The entry under the gateway's name.
    pub(super) gateway: Option<Identity>,
    pub(super) restrictions: Restrictions,
}

/// One of a client's entries.
pub(super) struct Candidate {
    pub(super) identity: Identity,
    /// What it would be in `trunkline.toml`, or why it can't move.
    pub(super) portable: Result<Portable, String>,
    state: State,
}

impl Survey {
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
                    let portable = Err(format!("it is not under `{}`", file.section.join(".")));
                    let identity = Identity { name: entry.name, command: Vec::new(), url: None };
                    servers.push(Candidate { identity, portable, state: entry.state });
                }
                continue;
            };
            if entry.name == GATEWAY || (client == Client::Goose && goose::is_built_in(written)) {
                continue;
            }
            let node = &shape::common(Some(client), &file.document, written);
            let foreign = shape::elsewhere(Some(client), node);
            let portable = match &entry.state {
                State::Disabled(reason) => Err(reason.clone()),
                State::Elsewhere(reason) if foreign.is_some() => Err(reason.clone()),
                _ if !file.can_give_up(&entry.name) => {
                    Err("it can't be taken out without touching the rest of the file".into())
                }
                State::Server(server) if is_gateway(server, environment) => {
                    Err("it is a gateway itself".into())
                }
                _ => {
                    let denied = restrictions.tools.iter().filter_map(ToolRule::denied_name);
                    Portable::of(client, path, node, denied, environment)
                        .map_err(|Reason(reason)| reason)
                }
            };
            let portable = portable.map(|mut portable| {
                portable.comments.extend(file.comments(written));
                portable.allow_for_startup(restrictions.startup_timeout);
                portable.forwarded.extend(restrictions.allowed_variables.iter().cloned());
                portable
            });
            let identity = Identity::of_entry(&scope, node);
            servers.push(Candidate { identity, portable, state: entry.state });
        }
        let gateway = file.entry(GATEWAY).map(|it| shape::common(Some(client), &file.document, it));
        let gateway = gateway.map(|node| Identity::of_entry(&scope, &node));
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

    /// The variables that its entries name, whether they move or stay.
    pub(super) fn variables(&self, environment: &Environment) -> Vec<String> {
        let of_projects = self.projects().iter().filter_map(|it| it.members_of("mcpServers").ok());
        let entries = self.file.entries().iter().filter(|entry| &*entry.key != GATEWAY);
        let entries = entries.chain(of_projects.flatten());
        let entries = entries.map(|it| shape::common(Some(self.client), &self.file.document, it));
        entries.flat_map(|entry| variables::named_for_later(&entry, environment)).collect()
    }

    /// Why this client wouldn't use the gateway, or would lose a rule by it, whatever it serves.
    pub(super) fn objection_to_gateway(&self, gateway: &Identity) -> Option<String> {
        let is_off = |key, off| {
            let switch = self.file.entry(GATEWAY).and_then(|entry| entry.get(key));
            switch.is_some_and(|switch| switch.flag().is_ok_and(|it| it == off))
        };
        let mut rules = self.restrictions.tools.iter();
        let reason = (is_off("disabled", true) || is_off("enabled", false))
            .then(|| "disabled by its entry".to_owned())
            .or_else(|| self.restrictions.blocks(gateway).map(String::from))
            .or_else(|| {
                let rule = rules.clone().find(|rule| rule.denies_every_tool_of(GATEWAY))?;
                Some(format!("{} denies its tools", rule.source))
            });
        reason.map(|reason| format!("the gateway's entry would be off: {reason}")).or_else(|| {
            let rule = rules.find(|rule| {
                rule.concerns_every_server()
                    && !rule.outlasts_renaming()
                    && rule.denied_name().is_none()
            })?;
            Some(format!("{} would no longer match any server's tools", rule.source))
        })
    }

    /// Why a client's entry mustn't reach this client through the gateway.
    pub(super) fn objection(&self, server: &Identity, portable: &Portable) -> Option<String> {
        if let Some(Err(reason)) = self.server(&server.name).map(|own| &own.portable) {
            return Some(reason.clone());
        }
        self.restriction(server, |tool| portable.offers_tool(tool))
    }

    /// What this client has off, and would get from a server that `trunkline.toml` already has.
    pub(super) fn would_gain(&self, served: &ServerConfig) -> Option<String> {
        let own = match self.server(&served.name).map(|own| &own.state) {
            Some(State::Disabled(reason)) => Some(reason.clone()),
            Some(State::Server(own)) => {
                let gains_any = own.enabled_tools.is_some() && served.enabled_tools.is_none();
                let mut named =
                    own.disabled_tools.iter().chain(served.enabled_tools.iter().flatten());
                (gains_any || named.any(|tool| served.offers_tool(tool) && !own.offers_tool(tool)))
                    .then(|| "its entry leaves out some tools".into())
            }
            _ => None,
        };
        own.or_else(|| self.restriction(&Identity::of_server(served), |it| served.offers_tool(it)))
    }

    fn restriction(&self, server: &Identity, offers: impl Fn(&str) -> bool) -> Option<String> {
        let by_rule = || {
            let rule = self.restrictions.tools.iter().find(|rule| {
                rule.concerns(&server.name)
                    && !rule.outlasts_renaming()
                    && rule.denied_name().is_none_or(&offers)
            })?;
            Some(format!("{} covers its tools, and would no longer match", rule.source))
        };
        let blocked = self.restrictions.blocks(server).map(String::from);
        blocked.or_else(by_rule).or_else(|| self.replacement(&server.name))
    }

    /// Which project has another server in the place of this client's entry `name`.
    fn replacement(&self, name: &str) -> Option<String> {
        self.server(name)?;
        let has_it =
            |project: &&Node| project.get("mcpServers").and_then(|it| it.get(name)).is_some();
        let project =
            self.projects().iter().find(has_it).map(|it| format!("the project {}", it.key));
        let is_named = |other: &str| {
            other == name || (self.client == Client::VsCode && other.eq_ignore_ascii_case(name))
        };
        let file = self.restrictions.replacements.iter().find(|it| is_named(&it.entry.name));
        let place = project.or(file.map(|it| it.file.display().to_string()))?;
        Some(match self.client {
            Client::Continue => format!("it replaces the one in {place}, which would start"),
            _ => format!("{place} replaces it with its own"),
        })
    }
}

fn is_gateway(server: &ServerConfig, environment: &Environment) -> bool {
    itself::launches(&server.transport, environment)
        || itself::connects_to(&server.transport, Config::default().listen, None)
}
