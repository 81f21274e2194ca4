//! The server to check, and what must never be shown of it.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use trunkline::http::{Address, Sender};
use trunkline::{Era, Program};
use trunkline_gateway::config::ServerConfig;
use trunkline_redact::command::mask_arguments;
use trunkline_redact::{Redactor, TextKind};

use super::report::{Findings, Layer, Report};
use super::wire::{Route, unreachable};
use super::{Call, walk};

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

impl Options {
    /// How long an answer may take, unless another time is given.
    pub(super) const TIMEOUT: Duration = Duration::from_secs(30);
}

/// A server to check.
pub struct Subject {
    way: Way,
    redactor: Redactor,
}

enum Way {
    Program(Program),
    Address(Box<Address>),
}

impl Subject {
    /// A server on stdio, which inherits this process's environment.
    pub fn command(command: OsString, args: Vec<OsString>) -> Self {
        let text = |word: &OsString| word.to_string_lossy().into_owned();
        let words: Vec<_> = args.iter().map(text).collect();
        let shown = [vec![text(&command)], mask_arguments(&words)].concat().join(" ");
        let program = Program::new(command).args(args).shown_as(shown);
        Self { way: Way::Program(program), redactor: Redactor::for_program(&words) }
    }

    /// A server on HTTP.
    pub fn address(address: Address) -> Self {
        Self { way: Way::Address(address.into()), redactor: Redactor::default() }
    }

    /// Each instance of a configuration's entry, as a gateway would reach it.
    pub(super) fn instances(
        entry: &ServerConfig,
        file: Option<&Path>,
        state: &Path,
    ) -> trunkline::Result<Vec<Self>> {
        let signed_in = |address: Address| address.oauth(entry.oauth_client(state));
        let addresses = entry.addresses()?.into_iter().map(|it| Way::Address(signed_in(it).into()));
        let ways = addresses.chain(entry.program(file).map(Way::Program));
        Ok(ways.map(|way| Self { way, redactor: entry.redactor() }).collect())
    }

    /// Runs the checks. Dropping this future kills whatever it started.
    pub async fn examine(self, options: &Options) -> Report {
        use Layer::*;
        let (subject, mut layers, route) = match self.way {
            Way::Program(program) => {
                (program.to_string(), vec![Process, Shutdown], Ok(Route::Stdio(program)))
            }
            Way::Address(address) => {
                let url = address.to_string();
                let mut layers = vec![Connection, Http, Authorization];
                layers.extend(url.starts_with("https:").then_some(Tls));
                (url, layers, Sender::new(*address).map(Route::Http))
            }
        };
        layers.extend([Framing, Era, Capabilities, Lists, Schemas, Context, Errors]);
        layers.extend((!options.calls.is_empty()).then_some(Calls));
        layers.sort();

        let mut findings = Findings::default();
        match &route {
            Ok(route) => walk::walk(route, options, &mut findings).await,
            Err(error) => findings.add(unreachable(error)),
        }
        let hide = |text: &str| {
            let text = match &route {
                Ok(Route::Http(sender)) => sender.redact(text),
                _ => text.to_owned(),
            };
            // The report's own words speak of credentials, where a server's may give one.
            match text.split_once(": ") {
                Some((source @ ("stderr" | "stdout" | "body"), line)) => {
                    format!("{source}: {}", self.redactor.line(line))
                }
                _ => self.redactor.text(&text, TextKind::Documentation).into_owned(),
            }
        };
        Report { server: None, subject, checks: findings.in_order(&layers, &hide) }
    }
}

impl fmt::Debug for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.way {
            Way::Program(program) => program.fmt(f),
            Way::Address(address) => address.fmt(f),
        }
    }
}
