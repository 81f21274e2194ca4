//! One command's time with a server: connect, work until done or interrupted, leave nothing running.

mod stderr;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use trunkline::client::{ClientBuilder, Connection, Progress, Target};
use trunkline::endpoint::{Caller, Principal};
use trunkline::model::{Capabilities, List};
use trunkline::trace::Tracer;
use trunkline::wire::{Object, Raw, Request, method};
use trunkline::{Client, Era, Error, Outcome, Result};
use trunkline_config::{Config, ServerConfig};
use trunkline_gateway::admin::Review;
use trunkline_gateway::scan::Survey;
use trunkline_gateway::{Gateway, ServerState, ServerStatus};
use trunkline_redact::Redactor;

use self::stderr::Stderr;
use crate::asks::{self, Answerer, Answers, Asker};
use crate::failure::Failure;
use crate::signals::Signals;
use crate::{pins, settings, terminal};

/// A gateway in this process applies each server's own timeouts, so its client needs none.
const UNHURRIED: Duration = Duration::from_secs(365 * 24 * 3600);

/// What a trace calls the server that a command talks to directly.
const DIRECT_SERVER: &str = "server";

/// How to reach a server, and what to say if it asks.
pub(crate) struct Plan {
    route: Route,
    /// The request that may be answered with an ask, if it names anything.
    subject: Request,
    answer: Option<Raw>,
    capabilities: Option<Capabilities>,
    stderr: Option<Stderr>,
}

pub(crate) enum Route {
    Direct {
        target: Target,
        label: String,
        era: Era,
        timeout: Option<Duration>,
        redactor: Arc<Redactor>,
    },
    Gateway {
        config: Box<Config>,
        server: Option<String>,
        state: PathBuf,
    },
}

pub(crate) struct Session {
    client: Client,
    gateway: Option<Gateway>,
}

impl Plan {
    pub(crate) fn new(route: Route) -> Self {
        Self {
            route,
            subject: Request::new(method::DISCOVER, Object::new()),
            answer: None,
            capabilities: None,
            stderr: None,
        }
    }

    /// For a call, a read or a get. Servers whose prefix shows that they can't have the tool or the
    /// prompt aren't started.
    pub(crate) fn sending(mut self, subject: Request, answers: &Answers) -> Result<Self, Failure> {
        let may_have_it = |server: &ServerConfig| subject.name().starts_with(&server.prefix);
        if let Route::Gateway { config, server: None, .. } = &mut self.route
            && subject.method() != method::READ_RESOURCE
            && config.servers.iter().any(may_have_it)
        {
            config.servers.retain(may_have_it);
        }
        let redactors = match &self.route {
            Route::Gateway { config, .. } => {
                config.servers.iter().map(|it| (it.name.clone(), it.redactor().into())).collect()
            }
            Route::Direct { redactor, .. } => [(DIRECT_SERVER.into(), redactor.clone())].into(),
        };
        let stderr = Some(Stderr::new(subject.method(), redactors));
        Ok(Self { subject, answer: answers.given()?, stderr, ..self })
    }

    /// For standing in for another client.
    pub(crate) fn declaring(self, capabilities: Capabilities) -> Self {
        Self { capabilities: Some(capabilities), ..self }
    }

    /// Has a gateway also list the tools that only an App's page calls.
    pub(crate) fn with_app_tools(self) -> Self {
        match self.route {
            Route::Gateway { .. } => self.declaring(Capabilities::default().with_apps(&[])),
            Route::Direct { .. } => self,
        }
    }

    /// For a look at the servers that is no first use of them.
    pub(crate) fn without_pins(mut self) -> Self {
        if let Route::Gateway { config, .. } = &mut self.route {
            config.trust = None;
        }
        self
    }

    /// For listing what a client that starts the gateway gets, which may be the first use.
    pub(crate) fn like_stdio(mut self) -> Self {
        if let Route::Gateway { config, .. } = &mut self.route {
            config.for_stdio();
        }
        self
    }

    /// The inner result is that of `work`, or says why it couldn't start or finish.
    pub(crate) async fn run<T>(
        mut self,
        work: impl AsyncFnOnce(&Session) -> Result<T>,
    ) -> Result<Result<T>, Failure> {
        let mut signals = Signals::catch()?;
        let stderr = self.stderr.take();
        let (client, gateway) = self.prepare(stderr.as_ref().map(Stderr::tracer)).await?;
        let mut session = None;
        let working = async {
            let client = client.connect().await?.with_progress(show_progress);
            work(session.insert(Session { client, gateway: gateway.clone() })).await
        };
        // Dropping the work cancels it at the server.
        let result = signals.interrupting(working).await;
        if result.is_none() && terminal::is_attended() {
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
        let result = result.unwrap_or_else(|| Err(Error::new(Outcome::Cancelled, "interrupted")));
        Ok(result.map_err(|error| stderr.iter().fold(error, |error, it| it.add_to(error))))
    }

    async fn prepare(
        self,
        tracer: Option<Tracer>,
    ) -> Result<(ClientBuilder, Option<Gateway>), Failure> {
        let known = match &self.route {
            Route::Direct { label, .. } => format!("{label}, for {:?},", self.subject.name()),
            Route::Gateway { server: Some(name), .. } => format!("server {name:?}"),
            Route::Gateway { .. } => String::new(),
        };
        let (client, gateway) =
            self.route.open(tracer.as_ref().map(|it| (it, "trunkline"))).await?;
        let asker = match &gateway {
            Some(gateway) if known.is_empty() => {
                Asker::Behind(gateway.clone(), self.subject.into())
            }
            _ => Asker::Known(known),
        };
        let client = self.capabilities.into_iter().fold(client, ClientBuilder::capabilities);
        let answerer = Answerer { asker, is_guarded: gateway.is_some(), given: self.answer };
        let client = client.without_cache();
        Ok((client.on_ask(&asks::KINDS, move |ask| answerer.clone().answer(ask)), gateway))
    }
}

impl Route {
    /// Starts the gateway, if there is one. `trace` has a tracer and this program's name in it, and
    /// records only the messages that reach a server.
    pub(crate) async fn open(
        self,
        trace: Option<(&Tracer, &str)>,
    ) -> Result<(ClientBuilder, Option<Gateway>), Failure> {
        let (client, gateway) = match self {
            Self::Direct { target, era, timeout, redactor, .. } => {
                let mut client =
                    Client::builder(target).era(era).redact(move |it| redactor.line(it));
                if let Some(time) = timeout {
                    client = client.timeout(time).startup_timeout(time).max_time(UNHURRIED);
                }
                if let Some((tracer, name)) = trace {
                    client = client.trace(tracer, name, DIRECT_SERVER);
                }
                (client, None)
            }
            Self::Gateway { mut config, server, state } => {
                // A command reports what the servers say now.
                config.lists_from_pins = false;
                let limits = config.limits;
                let tracer = trace.map(|(tracer, name)| tracer.on_behalf_of(name));
                let gateway = settings::start_traced_gateway(*config, &state, tracer).await?;
                let endpoint = gateway.endpoint(server.as_deref()).map_err(Failure::setup)?;
                let client = Client::builder(endpoint).era(Era::Modern).limits(limits);
                let client =
                    client.timeout(UNHURRIED).max_time(UNHURRIED).startup_timeout(UNHURRIED);
                (client, Some(gateway))
            }
        };
        Ok((client.info("trunkline", env!("CARGO_PKG_VERSION")), gateway))
    }
}

impl Session {
    pub(crate) fn connection(&self) -> &Connection {
        self.client.connection()
    }

    pub(crate) async fn call(&self, tool: &str, arguments: &Raw) -> Result<Object> {
        self.client.call(tool, arguments).await.map(Object::from)
    }

    /// The whole result of a read or a get.
    pub(crate) async fn send(&self, request: Request) -> Result<Object> {
        self.client.request(request).await.map(Object::from)
    }

    /// The items as the server wrote them. A list that it doesn't have is empty.
    pub(crate) async fn list(&self, list: List) -> Result<Vec<Raw>> {
        Ok(self.client.connection().list(list, &Caller::new(Principal::local())).await?.items)
    }

    /// Scans all that the servers say. One that no configuration names is called `name`.
    pub(crate) async fn survey(&self, name: &str) -> Result<Survey> {
        if let Some(gateway) = &self.gateway {
            let survey = Survey::of(gateway).await;
            self.warn_of_gaps();
            return Ok(survey);
        }
        let mut survey = Survey::default();
        survey.add_instructions(name, self.client.discovery());
        for list in Survey::LISTS {
            self.list(list).await?.iter().for_each(|item| survey.add(name, list, item));
        }
        Ok(survey)
    }

    /// The servers with items that await approval. This gateway logs those that it was told of itself.
    pub(crate) async fn withheld(&self) -> Vec<Value> {
        let Some(gateway) = &self.gateway else { return Vec::new() };
        let Ok(review) = Review::within(gateway, Duration::ZERO).await else { return Vec::new() };
        let describe = |own: ServerStatus| {
            let effects = pins::effects(&review, &own.name);
            let (withheld, kept) = (effects.withheld.len(), effects.kept.len());
            let (name, command) = (&own.name, effects.diff_command);
            if withheld > own.withheld {
                tracing::warn!(
                    "server {name:?}: another gateway withholds more until approved; see why with `{command}`"
                );
            }
            let report =
                json!({ "server": name, "withheld": withheld, "kept": kept, "command": command });
            (withheld + kept > 0).then_some(report)
        };
        let is_up = |server: &ServerStatus| matches!(server.state, ServerState::Ready { .. });
        gateway.servers().into_iter().filter(is_up).filter_map(describe).collect()
    }

    /// Says what a list lacks, besides the servers that are down: the gateway has logged those.
    pub(crate) fn warn_of_gaps(&self) {
        let Some(gateway) = &self.gateway else { return };
        for name in starting(gateway) {
            tracing::warn!("server {name:?} is still starting; with --server, it is awaited");
        }
        for warning in &gateway.config().warnings {
            tracing::warn!("{warning}");
        }
    }
}

/// The names of the servers that have neither connected nor failed yet.
pub(crate) fn starting(gateway: &Gateway) -> impl Iterator<Item = String> {
    let is_starting = |server: &ServerStatus| matches!(server.state, ServerState::Starting);
    gateway.servers().into_iter().filter(is_starting).map(|server| server.name)
}

pub(crate) fn show_progress(Progress { progress, total, message, .. }: Progress) {
    let total = total.map(|total| format!("/{total}")).unwrap_or_default();
    terminal::status(
        format!("progress: {progress}{total} {}", message.unwrap_or_default()).trim_end(),
    );
}
