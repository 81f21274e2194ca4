//! One vocabulary for what happened to a call, so that every report names the same layer.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a call ended, named after the layer that ended it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The server answered. "No such record" is an answer.
    Ok,
    /// The tool ran and failed.
    ToolFailed,
    /// The arguments don't fit the schema, so the tool didn't run.
    InvalidArguments,
    /// An ask or an approval is still open.
    InputRequired,
    /// There is no such tool, prompt or resource for this caller.
    UnknownTool,
    /// Any other JSON-RPC error, or a malformed message.
    Protocol,
    /// The server couldn't be started or reached, so the request wasn't sent.
    Transport,
    /// An HTTP error with no MCP message in it, such as a proxy's 502.
    Http,
    /// The request was sent and no answer came: it may have run.
    OutcomeUnknown,
    /// There is no valid credential.
    Auth,
    /// Policy, a pin, a rate limit or a person said no.
    Denied,
    /// The caller gave up.
    Cancelled,
}

impl Outcome {
    /// Every outcome.
    pub const ALL: &[Self] = &[
        Self::Ok,
        Self::ToolFailed,
        Self::InvalidArguments,
        Self::InputRequired,
        Self::UnknownTool,
        Self::Protocol,
        Self::Transport,
        Self::Http,
        Self::OutcomeUnknown,
        Self::Auth,
        Self::Denied,
        Self::Cancelled,
    ];

    /// The key that carries an outcome in a result's `_meta` or an error's `data`.
    pub const KEY: &'static str = "trunkline/outcome";

    /// The name used on the wire, in logs and in JSON output.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::ToolFailed => "tool_failed",
            Self::InvalidArguments => "invalid_arguments",
            Self::InputRequired => "input_required",
            Self::UnknownTool => "unknown_tool",
            Self::Protocol => "protocol",
            Self::Transport => "transport",
            Self::Http => "http",
            Self::OutcomeUnknown => "outcome_unknown",
            Self::Auth => "auth",
            Self::Denied => "denied",
            Self::Cancelled => "cancelled",
        }
    }

    /// What to do next.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Ok => "The server answered. If it found nothing, ask a different question.",
            Self::ToolFailed => {
                "The tool ran and failed. Read its message: the fault is in the tool or behind it."
            }
            Self::InvalidArguments => {
                "Correct the named field and call again. The tool didn't run."
            }
            Self::InputRequired => "Answer the question or wait for the approval, then call again.",
            Self::UnknownTool => {
                "Check the name against the server's list. If it is missing there, repair the \
                 connection or the registration."
            }
            Self::Protocol => {
                "The two sides disagree about the protocol. Check their versions and the message."
            }
            Self::Transport => {
                "Check that the server is installed, running and reachable. Nothing was sent."
            }
            Self::Http => "Check the URL and any proxy on the way. No MCP server answered.",
            Self::OutcomeUnknown => "The call may have run. Check its effect before you repeat it.",
            Self::Auth => "Supply a valid credential for this server.",
            Self::Denied => {
                "Unless the reason says to wait, repeating the call won't help. Ask whoever sets \
                 the rules for access."
            }
            Self::Cancelled => "The call was abandoned. It may have partly run.",
        }
    }

    /// The exit status of a command that ends this way.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Ok => 0,
            Self::ToolFailed | Self::InvalidArguments | Self::InputRequired => 1,
            Self::UnknownTool | Self::Protocol => 3,
            Self::Transport | Self::Http | Self::OutcomeUnknown => 4,
            Self::Auth | Self::Denied => 5,
            Self::Cancelled => 130,
        }
    }

    /// The outcome that a peer labelled a failure with. `ok` is ignored, so a failure stays one.
    pub(crate) fn of_failure(labelled: &crate::wire::Object) -> Option<Self> {
        labelled.get(Self::KEY)?.decode().ok().filter(|outcome| *outcome != Self::Ok)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
