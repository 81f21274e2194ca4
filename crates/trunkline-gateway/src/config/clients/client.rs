//! The clients whose files are read, and how to tell whose a file is.

use serde::{Deserialize, Serialize};

use super::{claude_code, gemini};
use crate::config::document::Document;
use crate::config::scope::Syntax;
use crate::config::variables::Inheritance;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::config) enum Client {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    VsCode,
    Gemini,
    Codex,
}

impl Client {
    /// By the file's name and place, or else by what it holds.
    pub(super) fn of(document: &Document) -> Option<Self> {
        let directory = document.directory();
        let is_claude_codes = claude_code::is_user_file(document)
            || document.is_named(".mcp.json")
            || document.is_named("managed-mcp.json");
        let clients = [
            (Self::Codex, !document.is_json),
            (Self::ClaudeCode, is_claude_codes),
            (Self::ClaudeDesktop, document.is_named("claude_desktop_config.json")),
            (Self::Cursor, directory.ends_with(".cursor")),
            (Self::VsCode, directory.ends_with(".vscode") || is_editor_profile(document)),
            (Self::Gemini, gemini::is_settings(document)),
        ];
        clients.into_iter().find_map(|(client, is_its)| is_its.then_some(client))
    }

    /// What it gives a server of its own environment.
    pub(in crate::config) fn inheritance(self) -> Inheritance {
        match self {
            Self::ClaudeDesktop | Self::Codex => Inheritance::Base,
            Self::Gemini => Inheritance::NoSecrets,
            Self::ClaudeCode | Self::Cursor | Self::VsCode => Inheritance::All,
        }
    }

    pub(in crate::config) fn name(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Cursor => "Cursor",
            Self::VsCode => "VS Code",
            Self::Gemini => "Gemini CLI",
            Self::Codex => "Codex",
        }
    }

    /// The key that its servers stand under.
    pub(in crate::config) fn section(self) -> &'static str {
        match self {
            Self::VsCode => "servers",
            Self::Codex => "mcp_servers",
            _ => "mcpServers",
        }
    }

    /// The variables that the client itself expands.
    pub(in crate::config) fn syntax(self) -> Syntax {
        match self {
            Self::ClaudeDesktop | Self::Codex => Syntax::Literal,
            Self::Gemini => Syntax::Gemini,
            _ => Syntax::Braced,
        }
    }
}

pub(super) fn is_editor_profile(document: &Document) -> bool {
    let directory = document.directory();
    directory.ends_with("User")
        || directory.parent().is_some_and(|up| up.ends_with("User/profiles"))
}
