//! Setting up a [`Host`].

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use trunkline::client::ClientBuilder;
use trunkline::trace::Tracer;
use trunkline::{AskKind, Error, Outcome, Result};
use trunkline_gateway::Gateway;

use crate::calls::Agreed;
use crate::catalog::Catalog;
use crate::parties::Parties;
use crate::steps::Steps;
use crate::user::Nobody;
use crate::{Host, Model, User};

/// How long a legacy server's list is used if it announces no change. Not every server can.
const LEGACY_LIST_TTL: Duration = Duration::from_secs(300);

/// The settings of a [`Host`] that isn't connected yet. See [`Host::builder`].
#[must_use]
pub struct HostBuilder {
    client: ClientBuilder,
    parties: Parties,
    catalog: Catalog,
    agreed: Agreed,
    system: String,
    max_turns: usize,
    asks: Vec<AskKind>,
}

impl HostBuilder {
    pub(crate) fn new(model: Model, client: ClientBuilder) -> Self {
        let (user, usage) = (Arc::new(Nobody), Default::default());
        Self {
            client: client.legacy_list_ttl(LEGACY_LIST_TTL),
            parties: Parties { user, model, steps: None, max_result_bytes: 100_000, usage },
            catalog: Catalog::default(),
            agreed: Agreed::default(),
            system: String::new(),
            max_turns: 20,
            asks: vec![AskKind::Form, AskKind::Url],
        }
    }

    /// Who is asked before a call, and answers the servers. Without one, every answer is no.
    pub fn user(mut self, user: impl User) -> Self {
        self.parties.user = Arc::new(user);
        self
    }

    /// Agrees beforehand to calls of the tools whose listed names match, where `*` is any text. It
    /// answers no server's ask, and a gateway still decides.
    pub fn allow(mut self, pattern: &str) -> Self {
        self.agreed.patterns.push(pattern.into());
        self
    }

    /// Offers only the tools that match this pattern, or another that is given.
    pub fn tools(mut self, pattern: &str) -> Self {
        self.catalog.patterns.push(pattern.into());
        self
    }

    /// Instructions for the model. The servers' own follow them.
    pub fn system(mut self, text: &str) -> Self {
        self.system = text.into();
        self
    }

    /// The most replies of the model to one question. The default is 20.
    pub fn max_turns(mut self, most: usize) -> Self {
        self.max_turns = most;
        self
    }

    /// Where the text of one result, attachment or prompt message is cut. The default is 100,000.
    pub fn max_result_bytes(mut self, most: usize) -> Self {
        self.parties.max_result_bytes = most;
        self
    }

    /// Lets servers use the model, each time that [`User::may_sample`] agrees.
    pub fn sampling(mut self) -> Self {
        self.asks.push(AskKind::Sampling);
        self
    }

    /// Says that the client calls an endpoint of this gateway, which then names each call's server.
    /// If it has pins, they decide what is withheld. Otherwise the host scans what it lists.
    pub fn gateway(mut self, gateway: &Gateway) -> Self {
        self.catalog.servers.gateway = Some(gateway.clone());
        self
    }

    /// What the user calls the server, if the client calls just one.
    pub fn server_name(mut self, name: &str) -> Self {
        self.catalog.servers.only = Some(name.into());
        self
    }

    /// Records the steps of the user and the model. For the servers', trace the client or the gateway.
    pub fn trace(mut self, tracer: &Tracer) -> Self {
        self.parties.steps = Some(Steps::new(tracer, &self.parties.model));
        self
    }

    /// Connects the client, with the host's way of answering asks in place of its own.
    pub async fn connect(self) -> Result<Host> {
        let Self { client, parties, catalog, agreed, mut system, max_turns, asks } = self;
        let unattributed = async |_| {
            Err(Error::new(Outcome::InputRequired, "the server asks, outside the host's calls"))
        };
        let client = client.on_ask(&asks, unattributed).connect().await?;
        let instructions = catalog.instructions(&client, &parties);
        if !instructions.is_empty() {
            system = format!("{system}\n\nThe tools' servers say:\n\n{instructions}").trim().into();
        }
        let (parties, conversation, usage) =
            (Arc::new(parties), Default::default(), Default::default());
        Ok(Host { client, parties, catalog, agreed, system, max_turns, conversation, usage })
    }
}

impl fmt::Debug for HostBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostBuilder").field("model", &self.parties.model).finish_non_exhaustive()
    }
}
