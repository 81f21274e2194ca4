//! What the model is shown of the servers: the tools that were chosen and scanned, and instructions.

use std::collections::HashMap;
use std::time::Duration;

use trunkline::endpoint::Principal;
use trunkline::model::List;
use trunkline::wire::{Object, Request};
use trunkline::{Client, Error, Outcome, Result, Tool};
use trunkline_config::wildcard;
use trunkline_gateway::Gateway;
use trunkline_gateway::admin::{CatalogScan, LocatedFinding};
use trunkline_scan::Severity;

use crate::parties::Parties;
use crate::{Event, LeftOut, Offer, Provider};

/// How long a turn waits for a new list when it has an old one.
const LIST_PATIENCE: Duration = Duration::from_secs(3);

/// Whose tools a client lists.
#[derive(Default)]
pub(crate) struct Servers {
    pub(crate) gateway: Option<Gateway>,
    /// The name of the only one.
    pub(crate) only: Option<String>,
}

impl Servers {
    /// What a server calls itself proves nothing.
    pub(crate) async fn name_for(&self, request: Request) -> String {
        let routed = match (&self.only, &self.gateway) {
            (None, Some(gateway)) => gateway.server_for(request, &Principal::local()).await,
            _ => self.only.clone(),
        };
        routed.unwrap_or_else(|| "server".into())
    }

    /// Pins come with a scan, and with a person's approval of what it flags.
    fn are_pinned(&self) -> bool {
        self.gateway.as_ref().is_some_and(|gateway| gateway.config().trust.is_some())
    }

    fn prefix(&self, server: &str) -> Option<String> {
        let config = self.gateway.as_ref().filter(|_| self.only.is_none())?.config();
        config.servers.iter().find(|it| it.name == server).map(|it| it.prefix.clone())
    }
}

#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) servers: Servers,
    pub(crate) patterns: Vec<String>,
    pub(crate) offer: Offer,
    listed: Option<Vec<Tool>>,
    is_stale: bool,
    server_of: HashMap<String, String>,
}

impl Catalog {
    /// Lists the tools, unless the last list is still fresh. Once there is a list it outlives its
    /// server, so that the model can still say what became of a call.
    pub(crate) async fn refresh(&mut self, client: &Client, parties: &Parties) -> Result<()> {
        let listed = match self.listed {
            None => Some(client.tools().await?),
            Some(_) => self.list_again(client).await,
        };
        let Some(listed) = listed.filter(|it| self.listed.as_ref() != Some(it)) else {
            return Ok(());
        };
        let mut server_of = HashMap::new();
        for tool in &listed {
            let request = Request::call_tool(&tool.name(), Object::new());
            server_of.insert(tool.name().into_owned(), self.servers.name_for(request).await);
        }
        self.server_of = server_of;
        let (flagged, mut chosen) = (self.scan(&listed), self.choose(&listed)?);
        let mut withheld = Vec::new();
        chosen.retain(|tool| {
            let reason = flagged.get(&*tool.name()).cloned();
            withheld
                .extend(reason.clone().map(|reason| LeftOut { tool: tool.name().into(), reason }));
            reason.is_none()
        });
        let offer = Offer::new(&chosen, parties.model.provider()).without(withheld);
        for left in offer.left_out().iter().filter(|it| !self.offer.left_out().contains(it)) {
            parties.user.hear(Event::LeftOut { tool: &left.tool, reason: &left.reason });
        }
        (self.offer, self.listed) = (offer, Some(listed));
        Ok(())
    }

    async fn list_again(&mut self, client: &Client) -> Option<Vec<Tool>> {
        let listed = match tokio::time::timeout(LIST_PATIENCE, client.tools()).await {
            Ok(listed) => listed.map_err(|error| error.to_string()),
            Err(_) => Err(format!("no answer came in {LIST_PATIENCE:?}")),
        };
        if let (Err(reason), false) = (&listed, self.is_stale) {
            tracing::warn!("can't list the tools again, so the last list stays in use: {reason}");
        }
        self.is_stale = listed.is_err();
        listed.ok()
    }

    /// The servers' instructions, unless they are flagged.
    pub(crate) fn instructions(&self, client: &Client, parties: &Parties) -> String {
        let mut scan = CatalogScan::default();
        if !self.servers.are_pinned() {
            scan.add_instructions("", client.discovery());
        }
        if let Some(reason) = &scan.findings().iter().find_map(alarm) {
            parties.user.hear(Event::LeftOut { tool: "the server's instructions text", reason });
            return String::new();
        }
        client.discovery().instructions().unwrap_or_default().trim().into()
    }

    pub(crate) fn server_of(&self, tool: &str) -> &str {
        self.server_of.get(tool).map_or("", String::as_str)
    }

    pub(crate) fn require_few_enough(&self, provider: Provider) -> Result<()> {
        let count = self.offer.specs().len();
        match provider.max_tools().filter(|most| count > *most) {
            Some(most) => Err(unusable(format!(
                "there are {count} tools, and {provider} takes at most {most}"
            ))),
            None => Ok(()),
        }
    }

    fn choose(&self, listed: &[Tool]) -> Result<Vec<Tool>> {
        let is_idle = |it: &&String| !listed.iter().any(|tool| wildcard::matches(it, &tool.name()));
        if let Some(idle) = self.patterns.iter().find(is_idle).filter(|_| self.listed.is_none()) {
            let names: Vec<_> = listed.iter().take(5).map(Tool::name).collect();
            return Err(unusable(format!("no tool matches {idle:?}; the list begins {names:?}")));
        }
        let is_chosen = |tool: &&Tool| {
            self.patterns.is_empty()
                || self.patterns.iter().any(|it| wildcard::matches(it, &tool.name()))
        };
        let for_model = listed.iter().filter(|tool| tool.app_meta().is_for_model);
        Ok(for_model.filter(is_chosen).cloned().collect())
    }

    /// The reason for withholding each tool that the scanner flags, by its listed name.
    fn scan(&self, listed: &[Tool]) -> HashMap<String, String> {
        if self.servers.are_pinned() {
            return HashMap::new();
        }
        let (mut scan, mut listed_as) = (CatalogScan::default(), HashMap::<_, Vec<_>>::new());
        for tool in listed {
            let name = tool.name();
            let server = self.server_of(&name);
            let prefix = self.servers.prefix(server).unwrap_or_default();
            let own = name.strip_prefix(&prefix).unwrap_or(&name).to_owned();
            scan.add(server, List::Tools, &tool.clone().with("name", &*own).into());
            listed_as.entry((server, own)).or_default().push(name.into_owned());
        }
        let mut flagged = HashMap::new();
        for sighting in scan.findings() {
            let Some(reason) = alarm(&sighting) else { continue };
            for name in
                listed_as.remove(&(sighting.server, sighting.name.into())).unwrap_or_default()
            {
                flagged.insert(name, reason.clone());
            }
        }
        flagged
    }
}

fn alarm(LocatedFinding { finding, .. }: &LocatedFinding<'_>) -> Option<String> {
    (finding.severity == Severity::High).then(|| {
        format!(
            "the scanner flags it ({}): \"{}\". To use it anyway, put the server in a configuration, \
             and run `trunkline trust approve`",
            finding.rule, finding.excerpt
        )
    })
}

fn unusable(message: String) -> Error {
    Error::new(Outcome::InvalidArguments, message)
        .with_detail("help", "choose tools with --tools PATTERN, where * stands for any text")
}
