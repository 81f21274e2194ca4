//! The servers and tools that a client restricts outside a server's own entry: in its other
//! settings files, in an administrator's, or in its interface. The same files say which tools are
//! pre-approved.
//!
//! An unreadable file or list is an error, since it might have turned something off.

mod allow_rule;
mod claude_code;
mod claude_code_agents;
mod codex;
mod continue_dev;
mod copilot;
mod editor_storage;
mod editors;
mod front_matter;
mod gemini;
mod goose;
mod opencode;
mod overrides;
mod roo;
mod server_list;
mod tool_rule;
mod zed;

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::allow_rule::{AllowRule, Template};
use self::overrides::Override;
use self::tool_rule::ToolPattern;
pub(crate) use self::tool_rule::{Effect, ToolRule};
use super::Client;
use super::json::{URL_KEYS, is_off};
use crate::environment::repository;
use crate::{ConfigError, ServerConfig, Transport};
use crate::{Document, Format, Node, Scope};

/// What a client's allow and deny lists match a server by.
#[derive(Clone)]
pub(crate) struct ServerIdentity {
    pub(crate) name: String,
    /// The program and its arguments. Empty for a remote server.
    pub(crate) command: Vec<String>,
    pub(crate) url: Option<String>,
}

impl ServerIdentity {
    pub(crate) fn of_entry(scope: &Scope<'_>, node: &Node) -> Self {
        let args = node.items_of("args").unwrap_or_default();
        let words = node.get("command").into_iter().flat_map(|it| [it].into_iter().chain(args));
        Self {
            name: node.key.to_string(),
            command: words.map(|it| text(scope, it)).collect(),
            url: node.first_of(&URL_KEYS).map(|url| text(scope, url)),
        }
    }

    pub(crate) fn of_server(server: &ServerConfig) -> Self {
        let (command, url) = match &server.transport {
            Transport::Stdio { command, args, .. } => {
                ([command].into_iter().chain(args).cloned().collect(), None)
            }
            Transport::Http { urls, .. } => (Vec::new(), urls.first().cloned()),
            _ => (Vec::new(), None),
        };
        Self { name: server.name.clone(), command, url }
    }
}

/// The node's text with its variables expanded, or as written if that fails.
fn text(scope: &Scope<'_>, node: &Node) -> String {
    scope.text(node).unwrap_or_else(|_| node.scalar().unwrap_or_default().into())
}

/// Which projects' settings are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Projects {
    /// The file's own project, or the one that the gateway starts in.
    Current,
    /// Also every project that the client knows, since its entry for the gateway applies in all.
    All,
}

/// A table of settings, and its file.
type Settings<'a> = (&'a Document, &'a Node);

type Blocks = Box<dyn Fn(&ServerIdentity) -> bool>;

#[derive(Default)]
pub(crate) struct Restrictions {
    /// Tests for blocked servers, each with its reason.
    servers: Vec<(Blocks, String)>,
    pub(crate) tools: Vec<ToolRule>,
    pub(crate) allowed_tools: Vec<AllowRule>,
    /// Only read for [`Projects::All`].
    pub(crate) overrides: Vec<Override>,
    /// How long the client waits for any server to start, if a setting says so.
    pub(crate) startup_timeout: Duration,
    /// Variables that no server inherits.
    pub(super) blocked_variables: Vec<String>,
    /// Variables that every server inherits, though they look like secrets.
    pub(crate) allowed_variables: Vec<String>,
}

impl Restrictions {
    pub(crate) fn read(
        document: &Document,
        scope: &Scope<'_>,
        projects: Projects,
    ) -> Result<Self, ConfigError> {
        let mut reader = RestrictionReader { document, scope, projects, found: Self::default() };
        let client = Client::of(document, scope.environment);
        let has_own_layout = matches!(client, Some(Client::Opencode | Client::Kilo | Client::Zed));
        if document.format == Format::Json && !has_own_layout {
            // People copy these from one client's file to another's.
            reader.claude_code_names(document, &document.root, true)?;
            reader.gemini_settings(document)?;
        }
        match client {
            Some(Client::ClaudeCode) => reader.claude_code()?,
            Some(Client::Gemini) => reader.gemini()?,
            Some(Client::Codex) => reader.codex()?,
            Some(Client::Cursor) => reader.cursor()?,
            Some(Client::VsCode) => reader.vs_code()?,
            Some(Client::Roo) => reader.roo("RooVeterinaryInc.roo-cline", ".roo/mcp.json")?,
            Some(Client::KiloCode) => reader.roo("kilocode.kilo-code", ".kilocode/mcp.json")?,
            Some(Client::Opencode) => reader.opencode("opencode")?,
            Some(Client::Kilo) => reader.opencode("kilo")?,
            Some(Client::Zed) => reader.zed()?,
            Some(Client::Goose) => reader.goose()?,
            Some(Client::Continue) => reader.continue_dev()?,
            Some(Client::Copilot) => reader.copilot()?,
            Some(Client::ClaudeDesktop | Client::Cline | Client::Windsurf) => {}
            None => reader.claude_code_lists(&[], &[(document, &document.root)])?,
        }
        Ok(reader.found)
    }

    /// Why the client wouldn't start this server.
    pub(crate) fn blocks(&self, server: &ServerIdentity) -> Option<&str> {
        self.servers.iter().find(|(blocks, _)| blocks(server)).map(|(_, reason)| &**reason)
    }
}

struct RestrictionReader<'a> {
    document: &'a Document,
    scope: &'a Scope<'a>,
    projects: Projects,
    found: Restrictions,
}

impl RestrictionReader<'_> {
    /// Turns off the servers that `blocks` matches. `by` names the setting in `file`.
    fn block(&mut self, by: &str, file: &Path, blocks: impl Fn(&ServerIdentity) -> bool + 'static) {
        let reason = format!("disabled by {by} in {}", file.display());
        self.found.servers.push((Box::new(blocks), reason));
    }

    fn block_names(&mut self, by: &str, file: &Path, names: Vec<String>) {
        self.block(by, file, move |it| names.contains(&it.name));
    }

    /// Turns off the servers whose entries in another of the client's files say that they are off.
    fn block_entries<'n>(
        &mut self,
        file: &Document,
        entries: impl IntoIterator<Item = &'n Node>,
    ) -> Result<(), ConfigError> {
        for entry in entries {
            if file.path != self.document.path && file.locate(is_off(entry))? {
                self.block_names("its entry", &file.path, vec![entry.key.to_string()]);
            }
        }
        Ok(())
    }

    /// Adds a rule for each item that `parse` understands, in the list at `key` of `table`.
    fn restrict_listed(
        &mut self,
        effect: Effect,
        (file, table): Settings<'_>,
        key: &str,
        parse: impl Fn(&str) -> Option<ToolPattern>,
    ) -> Result<(), ConfigError> {
        for pattern in texts_at(file, table, key)?.iter().filter_map(|it| parse(it)) {
            self.found.tools.push(ToolRule::new(effect, pattern, key, &file.path));
        }
        Ok(())
    }

    /// The projects whose settings count, the current one first, and then those that the client `knows`.
    fn projects<'p>(&self, knows: impl IntoIterator<Item = &'p str>) -> Vec<PathBuf> {
        let current = self.scope.project.as_ref().unwrap_or(&self.scope.environment.current_dir);
        let known = knows.into_iter().filter(|_| self.projects == Projects::All).map(PathBuf::from);
        [current.clone()].into_iter().chain(known).collect()
    }

    /// The path of a file that an administrator keeps, given for Linux, macOS and Windows.
    fn system_path(&self, [linux, macos, windows]: [&str; 3]) -> PathBuf {
        self.scope.environment.root.join(match std::env::consts::OS {
            "windows" => windows,
            "macos" => macos,
            _ => linux,
        })
    }
}

/// A folder and those above it, as far as they are in its repository.
fn up_to_repository(folder: &Path) -> impl Iterator<Item = &Path> {
    let root = repository(folder).unwrap_or(folder);
    folder.ancestors().take_while(move |it| it.starts_with(root))
}

/// The value at a path of keys such as `tools.exclude`, nested or written as one key.
fn setting<'a>(table: &'a Node, path: &str) -> Option<&'a Node> {
    table.get_nested(path).or_else(|| table.get(path))
}

fn texts_at(document: &Document, table: &Node, path: &str) -> Result<Vec<String>, ConfigError> {
    document.locate(setting(table, path).map_or(Ok(Vec::new()), Node::texts))
}

fn read_present(paths: impl IntoIterator<Item = PathBuf>) -> Result<Vec<Document>, ConfigError> {
    let is_present = |path: &PathBuf| !path.metadata().is_err_and(|error| is_missing(&error));
    paths.into_iter().filter(is_present).map(|path| Document::read(&path)).collect()
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// A folder's entries, sorted. Empty if there is no such folder.
fn children(folder: &Path) -> Result<Vec<PathBuf>, ConfigError> {
    let listed = fs::read_dir(folder).and_then(|it| it.map(|entry| Ok(entry?.path())).collect());
    let mut paths = match listed {
        Err(error) if is_missing(&error) => Vec::new(),
        listed => listed.map_err(|error| unreadable(folder, &error))?,
    };
    paths.sort();
    Ok(paths)
}

fn read_folder(folder: &Path, extension: &str) -> Result<Vec<Document>, ConfigError> {
    let has_extension = |path: &PathBuf| path.extension().is_some_and(|it| it == extension);
    read_present(children(folder)?.into_iter().filter(has_extension))
}

fn unreadable(path: &Path, error: &dyn std::error::Error) -> ConfigError {
    let message = format!("can't read what the client has switched off: {error}");
    ConfigError::in_file(path, &message, "check the permissions, or close the client and try again")
}
