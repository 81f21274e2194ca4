//! A project's entries that override the user's entry of the same name. Behind the gateway the
//! user's server has another name, so both would run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Projects, RestrictionReader, ServerIdentity, read_present, setting};
use crate::environment::same_file;
use crate::{ConfigError, Document, Node};

pub(crate) struct Override {
    pub(crate) entry: ServerIdentity,
    pub(crate) file: PathBuf,
}

impl RestrictionReader<'_> {
    /// Records `entries` of `file` as overriding the user's of the same name.
    pub(super) fn add_overrides<'n>(
        &mut self,
        file: &Path,
        entries: impl IntoIterator<Item = &'n Node>,
    ) {
        if self.projects == Projects::All && !same_file(file, &self.document.path) {
            for node in entries {
                let entry = ServerIdentity::of_entry(self.scope, node);
                self.found.overrides.push(Override { entry, file: file.into() });
            }
        }
    }

    /// Records all the servers of the files with these `names` in `folders`.
    pub(super) fn add_override_files(
        &mut self,
        folders: impl IntoIterator<Item = impl AsRef<Path>>,
        names: &[&str],
    ) -> Result<(), ConfigError> {
        if self.projects == Projects::All {
            let paths = folders
                .into_iter()
                .flat_map(|it| names.iter().map(move |name| it.as_ref().join(name)));
            for file in read_present(BTreeSet::from_iter(paths))? {
                self.add_overrides(&file.path, servers(&file));
            }
        }
        Ok(())
    }
}

/// A project's file may also be the table of servers itself.
pub(super) fn servers(file: &Document) -> &[Node] {
    let keys = ["mcpServers", "servers", "mcp.servers", "settings.mcp.servers"];
    let section = keys.iter().find_map(|key| setting(&file.root, key));
    section.unwrap_or(&file.root).members()
}
