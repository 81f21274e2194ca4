//! The entries of a project that take the place of the user's entry of the same name. Behind the
//! gateway the user's server has another name, and would run beside them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Identity, Projects, Reader, read_present, setting};
use crate::document::Document;
use crate::environment::same_file;
use crate::error::ConfigError;
use crate::node::Node;

pub(crate) struct Replacement {
    pub(crate) entry: Identity,
    pub(crate) file: PathBuf,
}

impl Reader<'_> {
    /// Records `entries`, of a `file` whose servers don't run beside the user's of the same name.
    pub(super) fn replace_entries<'n>(
        &mut self,
        file: &Path,
        entries: impl IntoIterator<Item = &'n Node>,
    ) {
        if self.projects == Projects::All && !same_file(file, &self.document.path) {
            for node in entries {
                let entry = Identity::of_entry(self.scope, node);
                self.found.replacements.push(Replacement { entry, file: file.into() });
            }
        }
    }

    /// The same for all the servers of those `paths` that exist.
    pub(super) fn replace_from(
        &mut self,
        paths: impl IntoIterator<Item = PathBuf>,
    ) -> Result<(), ConfigError> {
        if self.projects == Projects::All {
            for file in read_present(BTreeSet::from_iter(paths))? {
                self.replace_entries(&file.path, servers(&file));
            }
        }
        Ok(())
    }
}

/// A project's file may also be the table of servers itself.
pub(super) fn servers(file: &Document) -> &[Node] {
    let keys = ["mcpServers", "servers", "mcp.servers", "settings.mcp.servers"];
    let section = keys.iter().find_map(|key| setting(&file.root, key));
    section.unwrap_or(&file.root).table().unwrap_or_default()
}
