//! [`HostBuilder`]: a host's settings, and connecting it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use trunkline::client::ClientBuilder;
use trunkline::trace::Tracer;
use trunkline::{AskKind, Error, Outcome, Result};
use trunkline_gateway::Gateway;

use crate::calls::Consents;
use crate::catalog::Catalog;
use crate::context::HostContext;
use crate::trace::StepRecorder;
use crate::user::NoUser;
use crate::{Host, Model, User};

/// How long a legacy server's list is used if it announces no change. Some never announce one.
const LEGACY_LIST_TTL: Duration = Duration::from_secs(300);

/// The settings of a [`Host`] that isn't connected yet. See [`Host::builder`].
#[must_use]
pub struct HostBuilder {
    client: ClientBuilder,
    context: HostContext,
    catalog: Catalog,
    consents: Consents,
    system: String,
    max_turns: usize,
    asks: Vec<AskKind>,
}

impl Host {
    /// A host for this model and the server, or the gateway's endpoint, that `client` will call.
    pub fn builder(model: Model, client: ClientBuilder) -> HostBuilder {
        let (user, usage) = (Arc::new(NoUser), Default::default());
        HostBuilder {
            client: client.legacy_list_ttl(LEGACY_LIST_TTL),
            context: HostContext { user, model, steps: None, max_result_bytes: 100_000, usage },
            catalog: Catalog::default(),
            consents: Consents::default(),
            system: String::new(),
            max_turns: 20,
            asks: vec![AskKind::Form, AskKind::Url],
        }
    }
}

impl HostBuilder {
    /// The user who consents to calls, and answers the servers' elicitations. Without one, every answer
    /// is no.
    pub fn user(mut self, user: impl User) -> Self {
        self.context.user = Arc::new(user);
        self
    }

    /// Agrees beforehand to calls of the tools whose listed names match, where `*` is any text.
    /// Elicitations still go to the user, and a gateway's policy still applies.
    pub fn allow(mut self, pattern: &str) -> Self {
        self.consents.patterns.push(pattern.into());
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
    pub fn max_turns(mut self, max: usize) -> Self {
        self.max_turns = max;
        self
    }

    /// Where the text of one result, attachment or prompt message is cut. The default is 100,000.
    pub fn max_result_bytes(mut self, max: usize) -> Self {
        self.context.max_result_bytes = max;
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
        self.catalog.gateway = Some(gateway.clone());
        self
    }

    /// What the user calls the server, if the client calls just one.
    pub fn server_name(mut self, name: &str) -> Self {
        self.catalog.only_server = Some(name.into());
        self
    }

    /// Records the steps of the user and the model. For the servers', trace the client or the gateway.
    pub fn trace(mut self, tracer: &Tracer) -> Self {
        self.context.steps = Some(StepRecorder::new(tracer, &self.context.model));
        self
    }

    /// Connects the client, and replaces its handler of elicitations and sampling with the host's.
    pub async fn connect(self) -> Result<Host> {
        let Self { client, context, catalog, consents, mut system, max_turns, asks } = self;
        let unattributed = async |_| {
            Err(Error::new(Outcome::InputRequired, "the server asks, outside the host's calls"))
        };
        let client = client.on_ask(&asks, unattributed).connect().await?;
        let instructions = catalog.instructions(&client, &context);
        if !instructions.is_empty() {
            system = format!("{system}\n\nThe tools' servers say:\n\n{instructions}").trim().into();
        }
        let (context, conversation, usage) =
            (Arc::new(context), Default::default(), Default::default());
        Ok(Host { client, context, catalog, consents, system, max_turns, conversation, usage })
    }
}

impl fmt::Debug for HostBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostBuilder").field("model", &self.context.model).finish_non_exhaustive()
    }
}
