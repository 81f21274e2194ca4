//! Detects which client a file belongs to, and which project.

use std::path::Path;

use super::plugin::Plugin;
use super::{Client, claude_code, opencode, paths};
use crate::environment::same_file;
use crate::{Document, Environment, Format};

/// The folders that hold a client's file, in a project or at home.
const CLIENT_FOLDERS: &str = ".cursor .vscode .gemini .codex .claude .cline .roo .kilocode .kilo \
    .opencode .zed .continue .continue/mcpServers .continue/agents .continue/assistants .windsurf \
    .copilot .github .vs .kiro/settings .amazonq .trae .junie/mcp .qwen .factory .devin .agents";

impl Client {
    /// Detects the client by the file's path, or else by its contents.
    pub(crate) fn of(document: &Document, environment: &Environment) -> Option<Self> {
        let (directory, root) = (document.directory(), &document.root);
        if let Some(client) = paths::owner(&document.path, environment) {
            return Some(client);
        }
        let is_in = |folder: &str| directory.ancestors().take(3).any(|it| it.ends_with(folder));
        let is_from_extension = |id| document.is_named("mcp_settings.json") && is_in(id);
        let has_stem = |stem| document.path.file_stem().is_some_and(|it| it == stem);
        let folder = folder_of(directory).unwrap_or_default();
        let is_yaml = document.format == Format::Yaml;
        let is_claude_code = claude_code::is_user_file(document)
            || document.is_named(".mcp.json")
            || document.is_named("managed-mcp.json")
            || Plugin::of(document).is_some();
        let is_kilo_code = directory.ends_with(".kilocode")
            || document.path.ends_with("cli/global/settings/mcp_settings.json")
            || is_from_extension(paths::KILO_CODE);
        let clients = [
            (Self::Codex, document.format == Format::Toml),
            (Self::Goose, is_yaml && root.get("extensions").is_some()),
            (Self::Continue, is_yaml || folder.starts_with(".continue")),
            (Self::ClaudeCode, is_claude_code),
            (Self::ClaudeDesktop, document.is_named("claude_desktop_config.json")),
            (Self::Cursor, directory.ends_with(".cursor")),
            (Self::VsCode, directory.ends_with(".vscode") || is_editor_profile(document)),
            (Self::Kilo, has_stem("kilo") && root.get("mcpServers").is_none()),
            (Self::Opencode, opencode::is_config(document)),
            (Self::Zed, root.get("context_servers").is_some()),
            (Self::Cline, has_stem("cline_mcp_settings") || directory.ends_with(".cline")),
            (Self::Roo, folder == ".roo" || is_from_extension(paths::ROO)),
            (Self::KiloCode, is_kilo_code),
            (Self::Windsurf, is_in(".codeium") || directory.ends_with(".windsurf")),
            (Self::Copilot, directory.ends_with(".copilot") || directory.ends_with(".github")),
            (Self::Gemini, is_gemini_settings(document)),
        ];
        clients.into_iter().find_map(|(client, is_match)| is_match.then_some(client))
    }
}

fn folder_of(directory: &Path) -> Option<&'static str> {
    CLIENT_FOLDERS.split(' ').find(|folder| directory.ends_with(folder))
}

/// The folder that a file belongs to, unless it is a user's file for all projects.
pub(super) fn project<'a>(
    document: &'a Document,
    client: Option<Client>,
    environment: &Environment,
) -> Option<&'a Path> {
    let directory = document.directory();
    if paths::owner(&document.path, environment).is_some() {
        return None;
    } else if let Some(folder) = folder_of(directory) {
        return directory.ancestors().nth(folder.split('/').count()).filter(|project| {
            let moved = environment.directory("GEMINI_CLI_HOME");
            !environment.is_home(project) && !moved.is_some_and(|home| same_file(&home, project))
        });
    }
    let is_user_level = match client {
        // A project's file for these clients is always in the client's own folder, handled above.
        Some(Client::Cline | Client::Roo | Client::KiloCode | Client::Windsurf) => true,
        Some(Client::Goose) => directory.ends_with("goose"),
        Some(Client::Zed) => directory.ends_with("zed"),
        Some(Client::Opencode | Client::Kilo) => {
            directory.parent().is_some_and(|it| it.ends_with(".config"))
        }
        _ => {
            is_editor_profile(document)
                || document.is_named("claude_desktop_config.json")
                || claude_code::is_user_file(document)
                || (environment.var_os("CODEX_HOME"))
                    .is_some_and(|home| same_file(home.as_ref(), directory))
        }
    };
    (!is_user_level).then_some(directory)
}

pub(super) fn is_editor_profile(document: &Document) -> bool {
    let directory = document.directory();
    directory.ends_with("User")
        || directory.parent().is_some_and(|up| up.ends_with("User/profiles"))
}

/// Whether it is Gemini CLI's `settings.json`, by its path or by keys that no other client has.
pub(super) fn is_gemini_settings(document: &Document) -> bool {
    let servers = document.root.members_of("mcpServers").unwrap_or_default();
    let lists = ["mcp.allowed", "mcp.excluded", "allowMCPServers", "excludeMCPServers"];
    let own_keys = ["httpUrl", "includeTools", "excludeTools", "trust"];
    document.directory().ends_with(".gemini")
        || (document.is_named("settings.json") && !servers.is_empty())
        || lists.iter().any(|path| document.root.get_nested(path).is_some())
        || servers.iter().any(|server| server.first_of(&own_keys).is_some())
}
