//! Claude Code's `~/.claude.json`.
//!
//! It has the user's servers and a section for each project, with servers of its own and
//! a list of those that are off there. One project's database is not for another, so only the
//! section of the project that the gateway starts in applies.

use std::path::{Path, PathBuf};

use super::EntryReader;
use crate::environment::{repository, same_file};
use crate::merge::{EntryState, ServerEntry};
use crate::{ConfigError, Environment};
use crate::{Document, Node, Scope};

pub(super) fn is_user_file(document: &Document) -> bool {
    let projects = document.root.members_of("projects").unwrap_or_default();
    document.is_named(".claude.json")
        || projects.iter().any(|p| p.first_of(&["mcpServers", "disabledMcpServers"]).is_some())
}

pub(super) fn read_user_file<'a>(
    reader: &mut EntryReader<'a>,
    user_scope: &Scope<'a>,
) -> Result<Vec<ServerEntry>, ConfigError> {
    let (document, environment) = (reader.document, user_scope.environment);
    let (current, others) = sections(document, &environment.current_dir)?;

    // A project's entry comes first, and so overrides the user's of the same name.
    let mut entries = Vec::new();
    for project in current {
        let scope = Scope::new(environment, user_scope.syntax, Path::new(&*project.key));
        for node in reader.sections(&[(project, "mcpServers")])? {
            entries.push(reader.entry(&scope, &node));
        }
    }
    for node in reader.sections(&[(&document.root, "mcpServers")])? {
        entries.push(reader.entry(user_scope, &node));
    }
    for project in others {
        for node in project.members_of("mcpServers").unwrap_or_default() {
            let reason =
                format!("it belongs to the project {:?}; start the gateway there", project.key);
            let entry = ServerEntry::new(document, node, EntryState::Inapplicable(reason));
            entries.push(entry.naming(node, environment));
        }
    }
    Ok(entries)
}

pub(crate) fn user_file(environment: &Environment) -> Option<PathBuf> {
    let folder = environment.directory("CLAUDE_CONFIG_DIR").or_else(|| environment.home.clone());
    Some(folder?.join(".claude.json"))
}

/// The sections that apply in `directory`, and the rest. Claude Code files a project under the
/// root of its repository, or else under the directory itself.
pub(super) fn sections<'a>(
    document: &'a Document,
    directory: &Path,
) -> Result<(Vec<&'a Node>, Vec<&'a Node>), ConfigError> {
    let repository = repository(directory);
    let sections = document.locate(document.root.members_of("projects"))?;
    Ok(sections.iter().partition(|section| {
        let path = Path::new(&*section.key);
        same_file(path, directory) || repository.is_some_and(|root| same_file(path, root))
    }))
}
