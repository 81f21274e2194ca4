//! Why a command didn't succeed, which decides what it prints last and its exit status.

use std::fmt::Display;
use std::io;

use trunkline::{Error, Outcome};
use trunkline_config::ConfigError;

use crate::terminal;

pub(crate) enum Failure {
    /// The command line or the configuration is wrong.
    Usage(String),
    /// One of the layers between here and a tool failed.
    Call(Error),
    /// A question got no answer. The outcome's advice is about tools, so it isn't given.
    Unanswered(Error),
    /// Like `Call` or `Unanswered`, but already printed on standard output.
    Reported(Outcome),
    /// Exit with this status and print nothing, as when `tap`'s server fails.
    Status(u8),
    /// The result couldn't be written.
    Output(io::Error),
}

impl Failure {
    /// A check found a fault, and has printed it. This is exit status 1.
    pub(crate) const CHECK_FAILED: Self = Self::Reported(Outcome::ToolFailed);

    pub(crate) fn usage(message: impl Display, help: impl Display) -> Self {
        Self::Usage(format!("{message}\n  help:    {help}"))
    }

    /// For an error in setting the command up, before any call.
    pub(crate) fn setup(error: Error) -> Self {
        Self::Usage(describe(&error))
    }

    /// Prints the message, if there is one, and returns the exit status.
    pub(crate) fn report(self) -> u8 {
        let (text, status) = self.explained();
        text.iter().for_each(|text| terminal::note(&format!("error: {text}")));
        status
    }

    /// The message to print, if any, and the exit status.
    pub(crate) fn explained(self) -> (Option<String>, u8) {
        let (text, status) = match self {
            Self::Usage(text) => (text, 2),
            Self::Call(error) => {
                let outcome = error.outcome();
                let layer = match error.code().filter(|_| outcome == Outcome::Protocol) {
                    Some(code) => format!("{outcome} (JSON-RPC error {code})"),
                    None => outcome.to_string(),
                };
                let error = error.with_detail("outcome", layer);
                (describe(&error.with_detail("advice", advice(outcome))), outcome.exit_code())
            }
            Self::Unanswered(error) => {
                let outcome = error.outcome();
                (describe(&error.with_detail("outcome", outcome.as_str())), outcome.exit_code())
            }
            Self::Reported(outcome) => return (None, outcome.exit_code()),
            Self::Status(status) => return (None, status),
            Self::Output(error) => (format!("can't write to standard output: {error}"), 1),
        };
        (Some(text), status)
    }
}

/// The outcome's advice, plus hints about flags.
pub(crate) fn advice(outcome: Outcome) -> String {
    let more = match outcome {
        Outcome::Auth => {
            " A token goes in --token or TRUNKLINE_TOKEN, or in the `headers` of its entry."
        }
        _ => "",
    };
    [outcome.advice(), more].concat()
}

/// The message and its details. A server's lines are quoted, so that they can't imitate ours.
fn describe(error: &Error) -> String {
    let full = format!("{error:#}");
    let details = full.strip_prefix(error.message()).unwrap_or_default();
    error.message().trim_end().replace('\n', "\n  | ") + details
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Call(error)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::Usage(error.to_string())
    }
}

/// A command's own I/O errors all come from setup: the state directory, its secret, the runtime.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Usage(error.to_string())
    }
}
