//! Lists the servers' tools, filters and scans them, and keeps the [`Offer`] for the model current.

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

use crate::context::HostContext;
use crate::{Event, LeftOut, Offer, Provider};

/// How long a turn waits for a new list when it has an old one.
const RELIST_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) gateway: Option<Gateway>,
    /// The user's name for the server, if the client calls just one.
    pub(crate) only_server: Option<String>,
    pub(crate) patterns: Vec<String>,
    pub(crate) offer: Offer,
    listed: Option<Vec<Tool>>,
    is_stale: bool,
    server_of: HashMap<String, String>,
}

impl Catalog {
    /// Lists the tools, unless the last list is still fresh. If the server fails, the last list stays
    /// in use, so that the model can still report the failed call.
    pub(crate) async fn refresh(&mut self, client: &Client, context: &HostContext) -> Result<()> {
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
            server_of.insert(tool.name().into_owned(), self.server_for(request).await);
        }
        self.server_of = server_of;
        let (flagged, mut chosen) = (self.scan(&listed), self.choose(&listed)?);
        let withheld = chosen.extract_if(.., |tool| flagged.contains_key(&*tool.name()));
        let withheld = Vec::from_iter(withheld.map(|tool| tool.name().into_owned()));
        let mut offer = Offer::new(&chosen, context.model.provider());
        let left_out = |tool: String| Some(LeftOut { reason: flagged.get(&tool)?.clone(), tool });
        offer.left_out.extend(withheld.into_iter().filter_map(left_out));
        for left in offer.left_out().iter().filter(|it| !self.offer.left_out().contains(it)) {
            context.user.hear(Event::LeftOut { tool: &left.tool, reason: &left.reason });
        }
        (self.offer, self.listed) = (offer, Some(listed));
        Ok(())
    }

    async fn list_again(&mut self, client: &Client) -> Option<Vec<Tool>> {
        let listed = match tokio::time::timeout(RELIST_TIMEOUT, client.tools()).await {
            Ok(listed) => listed.map_err(|error| error.to_string()),
            Err(_) => Err(format!("no answer came in {RELIST_TIMEOUT:?}")),
        };
        if let (Err(reason), false) = (&listed, self.is_stale) {
            tracing::warn!("can't list the tools again, so the last list stays in use: {reason}");
        }
        self.is_stale = listed.is_err();
        listed.ok()
    }

    /// The servers' instructions, unless they are flagged.
    pub(crate) fn instructions(&self, client: &Client, context: &HostContext) -> String {
        let mut scan = CatalogScan::default();
        if !self.is_pinned() {
            scan.add_instructions("", client.discovery());
        }
        if let Some(reason) = &scan.findings().iter().find_map(reason_to_withhold) {
            let tool = "the server's instructions text";
            context.user.hear(Event::LeftOut { tool, reason });
            return String::new();
        }
        client.discovery().instructions().unwrap_or_default().trim().into()
    }

    pub(crate) fn server_of(&self, tool: &str) -> &str {
        self.server_of.get(tool).map_or("", String::as_str)
    }

    pub(crate) fn check_tool_limit(&self, provider: Provider) -> Result<()> {
        let count = self.offer.specs().len();
        match provider.api().max_tools.filter(|max| count > *max) {
            Some(max) => Err(unusable(format!(
                "there are {count} tools, and {provider} takes at most {max}"
            ))),
            None => Ok(()),
        }
    }

    /// The configured name of the server that takes `request`. A server's own name can't be trusted.
    pub(crate) async fn server_for(&self, request: Request) -> String {
        let routed = match (&self.only_server, &self.gateway) {
            (None, Some(gateway)) => gateway.server_for(request, &Principal::local()).await,
            _ => self.only_server.clone(),
        };
        routed.unwrap_or_else(|| "server".into())
    }

    /// A gateway with pins has already scanned the tools, and a person has approved what it flagged.
    fn is_pinned(&self) -> bool {
        self.gateway.as_ref().is_some_and(|gateway| gateway.config().trust.is_some())
    }

    fn prefix(&self, server: &str) -> Option<String> {
        let config = self.gateway.as_ref().filter(|_| self.only_server.is_none())?.config();
        config.servers.iter().find(|it| it.name == server).map(|it| it.prefix.clone())
    }

    fn choose(&self, listed: &[Tool]) -> Result<Vec<Tool>> {
        let is_used = |it: &str| listed.iter().any(|tool| wildcard::matches(it, &tool.name()));
        if let (None, Some(unused)) = (&self.listed, self.patterns.iter().find(|it| !is_used(it))) {
            let names: Vec<_> = listed.iter().take(5).map(Tool::name).collect();
            return Err(unusable(format!("no tool matches {unused:?}; the list begins {names:?}")));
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
        if self.is_pinned() {
            return HashMap::new();
        }
        let (mut scan, mut listed_as) = (CatalogScan::default(), HashMap::<_, Vec<_>>::new());
        for tool in listed {
            let name = tool.name();
            let server = self.server_of(&name);
            let prefix = self.prefix(server).unwrap_or_default();
            let own = name.strip_prefix(&prefix).unwrap_or(&name).to_owned();
            scan.add(server, List::Tools, &tool.clone().with("name", &*own).into());
            listed_as.entry((server, own)).or_default().push(name.into_owned());
        }
        let mut flagged = HashMap::new();
        for found in scan.findings() {
            let Some(reason) = reason_to_withhold(&found) else { continue };
            for name in listed_as.remove(&(found.server, found.name.into())).unwrap_or_default() {
                flagged.insert(name, reason.clone());
            }
        }
        flagged
    }
}

fn reason_to_withhold(LocatedFinding { finding, .. }: &LocatedFinding<'_>) -> Option<String> {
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
