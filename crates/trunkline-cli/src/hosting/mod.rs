//! What `ask` and `chat` share: their flags, and starting and stopping the host.

mod output;
mod summary;
mod user;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use trunkline_gateway::{Gateway, ServerState, ServerStatus};
use trunkline_host::{Host, HostBuilder, Model};
use trunkline_inspect::trace;

pub(crate) use self::output::Output;
use self::user::TerminalUser;
use crate::arguments::{RequestArgs, json_object};
use crate::asks::Answerer;
use crate::failure::Failure;
use crate::session::{self, Route};
use crate::settings::State;
use crate::signals::Signals;
use crate::terminal::line_prefix;

/// How long servers may take to start before the user is told which they are waiting for.
const SLOW_START: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct HostArgs {
    /// The model, of openai, anthropic, gemini or ollama; its key is in the provider's usual variable
    #[arg(long, value_name = "PROVIDER:NAME")]
    model: String,
    /// Another endpoint in the provider's format, written as the provider's own SDK takes it; it
    /// gets the key only if a variable such as OPENAI_BASE_URL names it too
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The most tokens in one reply of the model
    #[arg(long, value_name = "N")]
    max_tokens: Option<NonZeroU32>,
    #[command(flatten)]
    flags: HostFlags,
    /// Give the model this resource with the first question; may be repeated
    #[arg(long, value_name = "URI")]
    attach: Vec<String>,
    /// Add a recording of user, host, model and servers to this file
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    common: RequestArgs,
}

#[derive(clap::Args)]
struct HostFlags {
    /// Agree to every call beforehand; policy, pins and a server's questions still apply
    #[arg(long)]
    yes: bool,
    /// Agree to calls of the tools that match, where * is any text; may be repeated
    #[arg(long, value_name = "PATTERN")]
    allow: Vec<String>,
    /// Offer the model only the tools that match; may be repeated
    #[arg(long, value_name = "PATTERN")]
    tools: Vec<String>,
    /// Instructions for the model
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// The most times that the model is called for one question
    #[arg(long, value_name = "N")]
    max_turns: Option<NonZeroUsize>,
    /// Cut what the model gets of one result at this size, such as 200kB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_result_size: Option<usize>,
    /// Let servers use the model, each time after you have seen the prompt and agreed
    #[arg(long)]
    sampling: bool,
}

impl HostArgs {
    /// Connects, does the `work`, and leaves nothing running.
    pub(crate) async fn run(
        self,
        state: &State,
        work: impl AsyncFnOnce(&mut Host, &Output, &mut Signals) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let RequestArgs { answer, format, target } = self.common;
        let model =
            self.base_url.iter().fold(Model::builder(&self.model), |it, url| it.base_url(url));
        let model = self.max_tokens.iter().fold(model, |it, max| it.max_tokens(max.get()));
        let model = model.build().map_err(Failure::setup)?;
        let given = json_object("--answer", answer)?;
        let name = target.name();
        let route = target.route(state, model.provider().key_variables())?;
        let only = match &route {
            Route::Direct { .. } => Some(name),
            Route::Gateway { server, .. } => server.clone(),
        };
        let tracer = self.trace.as_deref().map(trace::append_to).transpose()?;
        let mut signals = Signals::catch()?;
        line_prefix::enable();
        let (client, gateway) = route.open(tracer.as_ref().map(|it| (it, "host"))).await?;

        let output = Arc::new(Output::new(format.json));
        let answerer = Answerer { has_gateway: gateway.is_some(), given };
        let user = TerminalUser { output: output.clone(), answerer };
        let builder = Host::builder(model, client).user(user);
        let builder = tracer.iter().fold(self.flags.apply(builder), HostBuilder::trace);
        let builder = gateway.iter().fold(builder, HostBuilder::gateway);
        let builder = only.as_deref().into_iter().fold(builder, HostBuilder::server_name);
        let mut host = None;
        let starting = async {
            if let Some(gateway) = &gateway {
                wait_for_servers(gateway).await?;
            }
            let host = host.insert(builder.connect().await?);
            for uri in &self.attach {
                host.attach(uri).await?;
            }
            Ok(())
        };
        let started = signals.cancellable(starting).await.flatten();
        let result = match (started, &mut host) {
            (Ok(()), Some(host)) => work(host, &output, &mut signals).await,
            (started, _) => started.or_else(|error| output.fail(error)),
        };
        let closing = async {
            if let Some(host) = host {
                host.close().await;
            }
            if let Some(gateway) = gateway {
                gateway.shutdown().await;
            }
        };
        signals.interrupting(closing).await;
        result
    }
}

impl HostFlags {
    fn apply(&self, mut builder: HostBuilder) -> HostBuilder {
        let allowed = self.allow.iter().map(String::as_str).chain(self.yes.then_some("*"));
        builder = allowed.fold(builder, HostBuilder::allow);
        builder = self.tools.iter().map(String::as_str).fold(builder, HostBuilder::tools);
        builder = self.system.iter().map(String::as_str).fold(builder, HostBuilder::system);
        builder = self.max_turns.iter().map(|it| it.get()).fold(builder, HostBuilder::max_turns);
        builder = self.max_result_size.into_iter().fold(builder, HostBuilder::max_result_bytes);
        if self.sampling { builder.sampling() } else { builder }
    }
}

/// Without this wait, the model would lack a slow server's tools. Fails if every server is down.
async fn wait_for_servers(gateway: &Gateway) -> trunkline::Result<()> {
    if tokio::time::timeout(SLOW_START, gateway.settled()).await.is_err() {
        for name in session::starting(gateway) {
            tracing::warn!("waiting for server {name:?}, which is still starting");
        }
        gateway.settled().await;
    }
    session::log_config_warnings(gateway);
    let failure = |server: ServerStatus| match server.state {
        ServerState::Down(error) => Some(error),
        _ => None,
    };
    let failures: Option<Vec<_>> = gateway.servers().into_iter().map(failure).collect();
    failures.into_iter().flatten().next().map_or(Ok(()), Err)
}

fn size(text: &str) -> Result<usize, &'static str> {
    let bytes = text.parse::<ByteSize>().ok().and_then(|size| usize::try_from(size.as_u64()).ok());
    bytes.filter(|bytes| *bytes > 0).ok_or("write a size such as 200kB or 1MiB")
}
