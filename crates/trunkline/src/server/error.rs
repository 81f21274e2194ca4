//! How a handler fails.

use std::fmt::{self, Display};

use crate::model::ToolOutput;
use crate::wire::{Reply, Request, code, excerpt};
use crate::{Error, Outcome, Result};

/// The result of a handler.
pub type ToolResult<T> = Result<T, ToolError>;

/// A handler's failure.
///
/// [`ToolError::new`] shows its text to the model. Any other error converts with `?`: that one is
/// logged through `tracing`, and the model is told only that the tool failed.
pub struct ToolError(Failure);

enum Failure {
    Shown(String),
    InvalidArguments(String),
    Hidden(Box<dyn std::error::Error + Send + Sync>),
    NotFound,
    Protocol(Error),
}

impl ToolError {
    /// A failure whose text the model sees, so that it can act on it.
    pub fn new(message: impl Display) -> Self {
        Self(Failure::Shown(message.to_string()))
    }

    /// An argument is wrong in a way that the schema can't express. Name the field.
    pub fn invalid_arguments(message: impl Display) -> Self {
        Self(Failure::InvalidArguments(message.to_string()))
    }

    /// A failure that is sent as this JSON-RPC error, not as a result.
    pub fn protocol(error: Error) -> Self {
        Self(Failure::Protocol(error))
    }

    pub(super) fn not_found() -> Self {
        Self(Failure::NotFound)
    }

    /// A tool's failure is a result, so that the model sees it.
    pub(super) fn into_tool_result(self, request: &Request) -> Result<Reply> {
        if let Failure::Protocol(error) = self.0 {
            return Err(error);
        }
        let error = self.into_error(request);
        Ok(Reply::complete(ToolOutput::failure(error.outcome(), error.message())))
    }

    pub(super) fn into_error(self, request: &Request) -> Error {
        let name =
            excerpt(if request.name().is_empty() { request.method() } else { request.name() });
        let failed =
            |text| Error::rpc(code::INTERNAL_ERROR, text).with_outcome(Outcome::ToolFailed);
        match self.0 {
            Failure::Shown(text) => failed(text),
            Failure::InvalidArguments(text) => {
                Error::invalid_params(format!("Invalid arguments for {name}: {text}"))
                    .with_outcome(Outcome::InvalidArguments)
            }
            Failure::Hidden(error) => {
                let causes = std::iter::successors(error.source(), |cause| cause.source());
                let causes: String = causes.map(|cause| format!(": {cause}")).collect();
                log_failure(&format!("{name:?} failed: {error}{causes}"));
                failed(format!("{name} failed unexpectedly. The server's log has the cause."))
            }
            Failure::NotFound => Error::unknown_name(request.method(), request.name()),
            Failure::Protocol(error) => error,
        }
    }
}

/// Falls back to stderr, since a minimal server sets up no logging and its author needs the cause.
fn log_failure(message: &str) {
    use std::io::Write;
    if tracing::dispatcher::get_default(|it| it.is::<tracing::subscriber::NoSubscriber>()) {
        let _ = writeln!(std::io::stderr(), "{message}");
    } else {
        tracing::error!("{message}");
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self(Failure::Hidden(error.into()))
    }
}

impl fmt::Debug for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Failure::Shown(text) | Failure::InvalidArguments(text) => f.write_str(text),
            Failure::Hidden(error) => fmt::Debug::fmt(error, f),
            Failure::NotFound => f.write_str("not found"),
            Failure::Protocol(error) => fmt::Debug::fmt(error, f),
        }
    }
}
