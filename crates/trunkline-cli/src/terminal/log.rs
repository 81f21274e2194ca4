//! Writes the SDK's and the gateway's `tracing` events to standard error.

use std::fmt::{self, Write};
use std::time::SystemTime;

use clap::ValueEnum;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::{json_log, log_queue};
use crate::failure::Failure;

const VARIABLE: &str = "TRUNKLINE_LOG";
const FORMAT_VARIABLE: &str = "TRUNKLINE_LOG_FORMAT";
/// A command that serves cuts a longer message.
const MAX_MESSAGE_LENGTH: usize = 16 << 10;

#[derive(clap::Args, Default)]
pub(crate) struct Options {
    /// How to write standard error [default: $TRUNKLINE_LOG_FORMAT, else text]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Options {
    pub(crate) fn start(&self) -> Result<(), Failure> {
        let named = std::env::var_os(FORMAT_VARIABLE).filter(|name| !name.is_empty());
        let format = match (self.log_format, named) {
            (None, Some(name)) => {
                Format::from_str(&name.to_string_lossy(), true).map_err(|_| {
                    Failure::usage(format!("{FORMAT_VARIABLE} is not a format"), "use text or json")
                })?
            }
            (flag, _) => flag.unwrap_or(Format::Text),
        };
        if format == Format::Json {
            json_log::enable();
        }
        start_for_server()
    }
}

/// For a command that runs until it is stopped: each entry has its time, and none is waited for.
pub(crate) fn start_for_server() -> Result<(), Failure> {
    log_queue::start()?;
    start(LevelFilter::INFO, Log { shows_time: true })
}

/// For a command that does one thing: only warnings and errors.
pub(crate) fn start_for_client() -> Result<(), Failure> {
    start(LevelFilter::WARN, Log { shows_time: false })
}

/// For a command whose own report says what the warnings would.
pub(crate) fn start_for_report() -> Result<(), Failure> {
    start(LevelFilter::ERROR, Log { shows_time: false })
}

fn start(default: LevelFilter, log: Log) -> Result<(), Failure> {
    let level = match std::env::var(VARIABLE) {
        Ok(level) if !level.is_empty() => level.parse().map_err(|_| {
            let help = "use off, error, warn, info or debug";
            Failure::usage(format!("{VARIABLE} is not a level"), help)
        })?,
        _ => default,
    };
    // Only our own crates are known to keep secrets out of their events.
    let ours = Targets::new().with_target("trunkline", level);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(ours).with(log))
        .map_err(|error| Failure::Usage(error.to_string()))
}

struct Log {
    shows_time: bool,
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let Fields { mut message, others } = fields;
        if message.len() > MAX_MESSAGE_LENGTH && log_queue::is_started() {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_LENGTH));
            message.push('…');
        }
        let entry = || render(*event.metadata().level(), &message, &others, self.shows_time);
        log_queue::push_entry(event.metadata().callsite(), &message, entry);
    }
}

pub(super) fn render(
    level: Level,
    message: &str,
    fields: &[(&str, String)],
    shows_time: bool,
) -> String {
    if json_log::is_enabled() {
        return json_log::entry(level, message, fields);
    }
    let mut entry = String::new();
    if shows_time {
        let _ = write!(entry, "{} ", humantime::format_rfc3339_seconds(SystemTime::now()));
    }
    entry += match level {
        Level::ERROR => "error: ",
        Level::WARN => "warning: ",
        Level::INFO => "info: ",
        _ => "debug: ",
    };
    entry += message;
    for (name, value) in fields {
        let _ = write!(entry, " {name}={value}");
    }
    // Indent the later lines, so that a server's text can't imitate a log entry.
    super::as_note(&entry.replace("\n  ", "\n").replace('\n', "\n  "))
}

#[derive(Default)]
struct Fields {
    message: String,
    others: Vec<(&'static str, String)>,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "message" => self.message = format!("{value:?}"),
            name => self.others.push((name, format!("{value:?}"))),
        }
    }
}
