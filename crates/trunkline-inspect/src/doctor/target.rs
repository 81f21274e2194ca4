//! The server to check: how to reach it, and which of its secrets to redact from the report.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use trunkline::http::{Address, Sender};
use trunkline::{Era, Program};
use trunkline_config::ServerConfig;
use trunkline_redact::command::mask_arguments;
use trunkline_redact::{Redactor, TextKind};

use super::client::{Route, connection_failure};
use super::report::{Findings, Layer, Report};
use super::{Call, sequence};

/// How to check.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The only era to try. By default both are.
    pub era: Option<Era>,
    /// How long to wait for each answer. The default is 30 seconds.
    pub timeout: Option<Duration>,
    /// The tools to call. No other is.
    pub calls: Vec<Call>,
}

pub(super) struct Target {
    /// Its command line or URL, without credentials.
    label: String,
    /// The layers that only its transport has.
    layers: Vec<Layer>,
    route: trunkline::Result<Route>,
    redactor: Redactor,
}

/// Checks a server on stdio, which inherits this process's environment. Dropping this future kills
/// whatever it started.
pub async fn examine_command(command: OsString, args: Vec<OsString>, options: &Options) -> Report {
    let text = |word: &OsString| word.to_string_lossy().into_owned();
    let words: Vec<_> = args.iter().map(text).collect();
    let shown = [vec![text(&command)], mask_arguments(&words)].concat().join(" ");
    let program = Program::new(command).args(args).shown_as(shown);
    Target::stdio(program, Redactor::for_program(&words)).examine(options).await
}

/// Checks a server on HTTP.
pub async fn examine_address(address: Address, options: &Options) -> Report {
    Target::http(address, Redactor::default()).examine(options).await
}

impl Target {
    /// Each instance of a configuration's entry, as a gateway would reach it.
    pub(super) fn instances(
        entry: &ServerConfig,
        file: Option<&Path>,
        state: &Path,
    ) -> trunkline::Result<Vec<Self>> {
        let http = |it: Address| Self::http(it.oauth(entry.oauth_client(state)), entry.redactor());
        let stdio = entry.program(file).map(|it| Self::stdio(it, entry.redactor()));
        Ok(entry.addresses()?.into_iter().map(http).chain(stdio).collect())
    }

    fn stdio(program: Program, redactor: Redactor) -> Self {
        let (label, layers) = (program.to_string(), vec![Layer::Process, Layer::Shutdown]);
        Self { label, layers, route: Ok(Route::Stdio(program)), redactor }
    }

    fn http(address: Address, redactor: Redactor) -> Self {
        let label = address.to_string();
        let mut layers = vec![Layer::Connection, Layer::Http, Layer::Authorization];
        layers.extend(label.starts_with("https:").then_some(Layer::Tls));
        Self { label, layers, route: Sender::new(address).map(Route::Http), redactor }
    }

    pub(super) async fn examine(self, options: &Options) -> Report {
        use Layer::*;
        let Self { label, mut layers, route, redactor } = self;
        layers.extend([Framing, Era, Capabilities, Lists, Schemas, Context, Errors]);
        layers.extend((!options.calls.is_empty()).then_some(Calls));
        layers.sort();

        let mut findings = Findings::default();
        match &route {
            Ok(route) => sequence::run(route, options, &mut findings).await,
            Err(error) => findings.add(connection_failure(error)),
        }
        let hide = |text: &str| {
            let text = match &route {
                Ok(Route::Http(sender)) => sender.redact(text),
                _ => text.to_owned(),
            };
            // Our own text only mentions credentials, but a server's output may contain one.
            match text.split_once(": ") {
                Some((source @ ("stderr" | "stdout" | "body"), line)) => {
                    format!("{source}: {}", redactor.line(line))
                }
                _ => redactor.text(&text, TextKind::Documentation).into_owned(),
            }
        };
        Report { server: None, subject: label, checks: findings.in_order(&layers, &hide) }
    }
}
