//! Runs one command against a server: connects, works until done or interrupted, and shuts down.

mod route;
mod stderr;

use trunkline::client::{ClientBuilder, Progress};
use trunkline::endpoint::{Caller, Principal};
use trunkline::model::{Capabilities, List};
use trunkline::trace::Tracer;
use trunkline::wire::{Object, Raw, Request, method};
use trunkline::{Client, Result};
use trunkline_config::Config;
use trunkline_gateway::{Gateway, ServerState, ServerStatus};

use self::route::DIRECT_SERVER;
pub(crate) use self::route::Route;
use self::stderr::StderrTail;
use crate::arguments::json_object;
use crate::asks::{self, Answerer};
use crate::failure::Failure;
use crate::settings::{self, State};
use crate::signals::{Signals, interrupted};
use crate::terminal;

/// How to reach a server, and how to answer its asks.
pub(crate) struct Plan {
    route: Route,
    /// The main request, which identifies the server that sends an ask.
    request: Request,
    answer: Option<Raw>,
    capabilities: Option<Capabilities>,
    stderr: Option<StderrTail>,
}

pub(crate) struct Session {
    pub(crate) client: Client,
    pub(crate) gateway: Option<Gateway>,
}

impl Plan {
    pub(crate) fn new(route: Route) -> Self {
        let request = Request::new(method::DISCOVER, Object::new());
        Self { route, request, answer: None, capabilities: None, stderr: None }
    }

    /// Prepares for a call, a read or a get. Only servers whose prefix fits its name are started.
    pub(crate) fn sending(
        mut self,
        request: Request,
        answer: Option<String>,
    ) -> Result<Self, Failure> {
        if let Route::Gateway { config, server: None, .. } = &mut self.route
            && request.method() != method::READ_RESOURCE
        {
            config.retain_possible_owners(request.name());
        }
        let redactors = match &self.route {
            Route::Gateway { config, .. } => {
                config.servers.iter().map(|it| (it.name.clone(), it.redactor().into())).collect()
            }
            Route::Direct { redactor, .. } => [(DIRECT_SERVER.into(), redactor.clone())].into(),
        };
        let stderr = Some(StderrTail::new(request.method(), redactors));
        Ok(Self { request, answer: json_object("--answer", answer)?, stderr, ..self })
    }

    pub(crate) fn declaring(self, capabilities: Capabilities) -> Self {
        Self { capabilities: Some(capabilities), ..self }
    }

    /// Changes the gateway's configuration, if there is a gateway.
    pub(crate) fn configure(mut self, change: impl FnOnce(&mut Config)) -> Self {
        if let Route::Gateway { config, .. } = &mut self.route {
            change(config);
        }
        self
    }

    /// Has a gateway list what it would on stdio, and the tools that only an App's page calls.
    pub(crate) fn for_listing(mut self) -> Self {
        if matches!(self.route, Route::Gateway { .. }) {
            self.capabilities = Some(Capabilities::default().with_apps(&[]));
        }
        self.configure(Config::for_stdio)
    }

    /// The inner result is that of `work`, or says why it couldn't start or finish.
    pub(crate) async fn run<T>(
        mut self,
        work: impl AsyncFnOnce(&Session) -> Result<T>,
    ) -> Result<Result<T>, Failure> {
        let mut signals = Signals::catch()?;
        let stderr = self.stderr.take();
        let (client, gateway) = self.prepare(stderr.as_ref().map(StderrTail::tracer)).await?;
        let mut session = None;
        let working = async {
            let client = client.connect().await?.with_progress(show_progress);
            work(session.insert(Session { client, gateway: gateway.clone() })).await
        };
        // Dropping the work cancels it at the server.
        let result = signals.interrupting(working).await;
        if result.is_none() && terminal::is_interactive() {
            terminal::note(""); // ends the line where the terminal echoed ^C
        }
        let closing = async {
            if let Some(session) = session {
                session.client.close().await;
            }
            if let Some(gateway) = gateway {
                gateway.shutdown().await;
            }
        };
        signals.interrupting(closing).await;
        let result = result.unwrap_or_else(|| Err(interrupted()));
        Ok(result.map_err(|error| stderr.iter().fold(error, |error, it| it.add_to(error))))
    }

    async fn prepare(
        self,
        tracer: Option<Tracer>,
    ) -> Result<(ClientBuilder, Option<Gateway>), Failure> {
        let Self { route, request, answer, capabilities, .. } = self;
        let known_name = match &route {
            Route::Direct { label, .. } => Some(format!("{label}, for {:?},", request.name())),
            Route::Gateway { server, .. } => server.as_ref().map(|name| format!("server {name:?}")),
        };
        let (client, gateway) = route.open(tracer.as_ref().map(|it| (it, "trunkline"))).await?;
        let answerer = Answerer { has_gateway: gateway.is_some(), given: answer };
        let asker = (answerer, known_name, gateway.clone(), request);
        let on_ask = move |ask| {
            let (answerer, known_name, gateway, request) = asker.clone();
            async move {
                let name = match known_name {
                    Some(name) => name,
                    None => routed_name(gateway, request).await,
                };
                answerer.answer(&name, ask).await
            }
        };
        let client = capabilities.into_iter().fold(client, ClientBuilder::capabilities);
        Ok((client.without_cache().on_ask(&asks::KINDS, on_ask), gateway))
    }
}

/// Starts a gateway, runs `work` until it ends or a signal comes, and shuts the gateway down.
pub(crate) async fn with_gateway<T>(
    config: Config,
    state: &State,
    work: impl AsyncFnOnce(&Gateway) -> T,
) -> Result<T, Failure> {
    let mut signals = Signals::catch()?;
    let gateway = settings::start_gateway(config, &state.directory()?, None).await?;
    let result = signals.cancellable(work(&gateway)).await;
    signals.interrupting(gateway.shutdown()).await;
    Ok(result?)
}

/// Names the server that the gateway sends this request to.
async fn routed_name(gateway: Option<Gateway>, request: Request) -> String {
    let name = async { gateway?.server_for(request, &Principal::local()).await }.await;
    name.map_or("a server of the configuration".into(), |name| format!("server {name:?}"))
}

impl Session {
    /// The items as the server wrote them. A list that it doesn't have is empty.
    pub(crate) async fn list(&self, list: List) -> Result<Vec<Raw>> {
        Ok(self.client.connection().list(list, &Caller::new(Principal::local())).await?.items)
    }

    /// Warns of what a list may lack. The gateway has already logged the servers that are down.
    pub(crate) fn log_warnings(&self) {
        let Some(gateway) = &self.gateway else { return };
        for name in starting(gateway) {
            tracing::warn!("server {name:?} is still starting; with --server, it is awaited");
        }
        log_config_warnings(gateway);
    }
}

pub(crate) fn log_config_warnings(gateway: &Gateway) {
    gateway.config().warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
}

/// The names of the servers that have neither connected nor failed yet.
pub(crate) fn starting(gateway: &Gateway) -> impl Iterator<Item = String> {
    let is_starting = |server: &ServerStatus| matches!(server.state, ServerState::Starting);
    gateway.servers().into_iter().filter(is_starting).map(|server| server.name)
}

pub(crate) fn show_progress(Progress { progress, total, message, .. }: Progress) {
    let total = total.map(|total| format!("/{total}")).unwrap_or_default();
    let message = message.unwrap_or_default();
    terminal::status(format!("progress: {progress}{total} {message}").trim_end());
}
