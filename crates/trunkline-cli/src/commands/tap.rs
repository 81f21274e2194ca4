//! `trunkline tap`: a recording proxy in front of one server.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitStatus;

use trunkline::Era;
use trunkline::client::Connector;
use trunkline::trace::Tracer;
use trunkline_inspect::tap;

use super::serve::Serve;
use crate::failure::Failure;
use crate::session::Route;
use crate::settings::State;
use crate::signals::Signals;
use crate::target::Target;
use crate::{arguments, terminal, trace};

const EXAMPLES: &str = "\
Examples:
  trunkline tap --trace files.jsonl -- npx -y @modelcontextprotocol/server-filesystem .
  trunkline tap --trace desk.jsonl --listen 127.0.0.1:8751 --url https://desk.example.com/mcp

Both of those pass every message on byte for byte. From one transport to the other, and with
--config, messages are rebuilt.";

#[derive(clap::Args)]
#[command(override_usage = Target::usage("trunkline tap --trace <FILE> [OPTIONS] <TARGET>"))]
#[command(after_help = EXAMPLES)]
pub(crate) struct Tap {
    /// Add the recording to this file, with credentials redacted
    #[arg(long, value_name = "FILE")]
    trace: PathBuf,
    /// Take clients on HTTP at this address, instead of one on standard input and output
    #[arg(long, value_name = "ADDR", value_parser = arguments::address)]
    listen: Option<SocketAddr>,
    /// Listen beyond loopback, though whoever can connect then uses the server as you
    #[arg(long, requires = "listen")]
    allow_remote: bool,
    #[command(flatten)]
    target: Target,
}

impl Tap {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        let Self { trace, listen, allow_remote, target } = self;
        if let Some(address) = listen.filter(|it| !it.ip().to_canonical().is_loopback())
            && !allow_remote
        {
            let message = format!(
                "refusing to listen on {address}: other machines could use the server as you"
            );
            let help = format!("listen on 127.0.0.1:{}, or add --allow-remote", address.port());
            return Err(Failure::usage(message, help));
        }
        terminal::log_queue::start()?;
        let program = target.program().filter(|_| listen.is_none());
        let proxied = target.http(state)?.zip(listen);
        let (target, era, timeout, redactor) = match target.route(state, &[])? {
            Route::Direct { target, era, timeout, redactor, .. } => {
                (target, era, timeout, redactor)
            }
            Route::Gateway { mut config, server, .. } => {
                listen.into_iter().for_each(|address| config.set_listen(address));
                return Serve::tapped(trace, listen, server).serve(*config, state).await;
            }
        };
        if (program.is_some() || proxied.is_some()) && (era != Era::Auto || timeout.is_some()) {
            let message = "tap passes these messages on as they are, so it has no era or timeout";
            return Err(Failure::usage(message, "leave out --era and --timeout"));
        }
        let (tracer, mut signals) = (trace::open(&trace, listen.is_none())?, Signals::catch()?);
        if let Some(program) = program {
            let status = tap::stdio(&program, &tracer, async || signals.next().await).await?;
            let code =
                status.and_then(shell_exit_code).and_then(|it| it.try_into().ok()).unwrap_or(1);
            return if code == 0 { Ok(()) } else { Err(Failure::Status(code)) };
        }
        if let Some((server, address)) = proxied {
            let proxy = tap::Proxy::new(server, &tracer)?;
            // Only the server knows which streams will end, so none is waited for.
            let serving =
                super::bind(address).await?.threads(1).serve(proxy, std::future::pending());
            return Ok(signals.interrupting(serving).await.unwrap_or(Ok(()))?);
        }
        let server = Connector::new(target).era(era).redact(move |line| redactor.line(line));
        let server =
            timeout.iter().fold(server, |it, time| it.timeout(*time).startup_timeout(*time));
        bridge_transports(server, listen, &tracer, &mut signals).await
    }
}

fn shell_exit_code(status: ExitStatus) -> Option<i32> {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return Some(128 + signal);
    }
    status.code()
}

async fn bridge_transports(
    server: Connector,
    listen: Option<SocketAddr>,
    tracer: &Tracer,
    signals: &mut Signals,
) -> Result<(), Failure> {
    let bridged = signals.interrupting(tap::bridge(server, tracer)).await;
    let Some((frontend, connection)) = bridged.transpose()? else { return Ok(()) };
    let serving = async {
        let Some(address) = listen else {
            return Ok(signals.interrupting(frontend.serve_stdio()).await.unwrap_or(Ok(()))?);
        };
        let listener = super::bind(address).await?.threads(1);
        Ok(signals.serving(|stop| listener.serve_mcp(frontend.into_http(), stop)).await?)
    };
    let served = tokio::select! {
        served = serving => served,
        reason = connection.closed() => Err(reason.into()),
    };
    signals.interrupting(connection.close()).await;
    served
}
