//! The clients whose files are read, and what each does for its servers.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use trunkline::AskKind;

use super::{opencode, paths};
use crate::variables::inheritance::Inheritance;
use crate::variables::placeholders::Dialect;
use crate::{Node, Syntax};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Client {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    VsCode,
    Gemini,
    Codex,
    Cline,
    Roo,
    /// The fork of Roo Code.
    KiloCode,
    Opencode,
    /// Kilo Code's successor, a fork of opencode.
    Kilo,
    Zed,
    Goose,
    Continue,
    Windsurf,
    Copilot,
}

impl Client {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Cursor => "Cursor",
            Self::VsCode => "VS Code",
            Self::Gemini => "Gemini CLI",
            Self::Codex => "Codex",
            Self::Cline => "Cline",
            Self::Roo => "Roo Code",
            Self::KiloCode => "Kilo Code",
            Self::Opencode => "opencode",
            Self::Kilo => "Kilo",
            Self::Zed => "Zed",
            Self::Goose => "Goose",
            Self::Continue => "Continue",
            Self::Windsurf => "Windsurf",
            Self::Copilot => "Copilot CLI",
        }
    }

    /// The path of keys to its servers, in a file with this `root`.
    pub(crate) fn section(self, root: &Node) -> &'static [&'static str] {
        match self {
            Self::VsCode => &["servers"],
            Self::Codex => &["mcp_servers"],
            Self::Opencode | Self::Kilo if opencode::grouped(root).is_some() => &["mcp", "servers"],
            Self::Opencode | Self::Kilo => &["mcp"],
            Self::Zed => &["context_servers"],
            Self::Goose => &["extensions"],
            _ => &["mcpServers"],
        }
    }

    /// The syntax of the variables that the client expands.
    pub(crate) fn syntax(self) -> Syntax {
        match self {
            Self::ClaudeDesktop | Self::Codex | Self::Zed | Self::Goose => Syntax::Literal,
            Self::Gemini | Self::Copilot => Syntax::Gemini,
            Self::ClaudeCode | Self::Cursor | Self::VsCode => Syntax::Braced,
            Self::Cline | Self::Roo | Self::KiloCode => Syntax::Only(Dialect::Cline),
            Self::Opencode | Self::Kilo => Syntax::Only(Dialect::Opencode),
            Self::Continue => Syntax::Only(Dialect::Continue),
            Self::Windsurf => Syntax::Only(Dialect::Windsurf),
        }
    }

    /// How much of its environment a server inherits, if the entry is in `file`.
    pub(crate) fn inheritance(self, file: &Path) -> Inheritance {
        use Client::*;
        match self {
            ClaudeDesktop | Codex | Roo | KiloCode | Continue | Copilot => Inheritance::Base,
            Gemini => Inheritance::NoSecrets,
            // Cline's command line passes on everything, but doesn't read this file.
            Cline if paths::is_extension_file(file) => Inheritance::Base,
            ClaudeCode | Cursor | VsCode | Cline | Opencode | Kilo | Zed | Goose | Windsurf => {
                Inheritance::All
            }
        }
    }

    /// Whether a server can ask it for roots, or for sampling.
    pub(crate) fn answers(self, ask: AskKind) -> bool {
        use Client::*;
        match ask {
            AskKind::Roots => {
                matches!(self, ClaudeCode | Cursor | VsCode | Gemini | Opencode | Kilo | Goose)
            }
            AskKind::Sampling => matches!(self, VsCode | Goose | Copilot),
            _ => true,
        }
    }

    /// At least as long as its default timeout for a call.
    pub(crate) fn usual_timeout(self) -> Duration {
        use Client::*;
        let minutes = match self {
            ClaudeDesktop | Codex | Cline | Roo | KiloCode | Zed | Goose | Continue | Copilot => 5,
            Gemini => 10,
            ClaudeCode | Cursor | VsCode | Opencode | Kilo | Windsurf => 60,
        };
        Duration::from_secs(minutes * 60)
    }
}

/// The clients that limit how many tools they accept, lowest first.
pub const TOOL_CAPS: &[ToolCap] = &[
    ToolCap { client: "Cursor", tools: 40, limit: "some versions of Cursor take 40" },
    ToolCap { client: "Windsurf", tools: 100, limit: "Windsurf takes 100" },
    ToolCap { client: "VS Code", tools: 128, limit: "VS Code takes 128" },
];

/// The most tools that a client accepts from all its servers together.
#[derive(Debug)]
#[non_exhaustive]
pub struct ToolCap {
    /// The client's name.
    pub client: &'static str,
    /// The cap.
    pub tools: usize,
    /// The cap as a clause for a message.
    pub limit: &'static str,
}
