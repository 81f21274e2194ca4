//! The folders and workspaces that VS Code, or an editor built on it, has opened.

use std::path::{Path, PathBuf};

use url::Url;

use super::{Projects, Reader, children};
use crate::document::{Document, Format, read_text};
use crate::error::ConfigError;

impl Reader<'_> {
    /// The projects that count, and the files of the workspaces among them that have several
    /// folders. `user` is the editor's folder `User`.
    pub(super) fn workspaces(
        &self,
        user: Option<&Path>,
    ) -> Result<(Vec<PathBuf>, Vec<Document>), ConfigError> {
        let (mut folders, mut files) = (self.projects([]), Vec::new());
        if let Some(user) = user.filter(|_| self.projects == Projects::All) {
            for storage in children(&user.join("workspaceStorage"))? {
                folders.extend(workspace(&storage));
                files.extend(workspace_file(&storage));
            }
        }
        for file in &files {
            let listed = file.root.items_of("folders").unwrap_or_default().iter();
            let paths = listed.filter_map(|it| it.get("path")?.text().ok());
            folders.extend(paths.map(|path| file.directory().join(path)));
        }
        Ok((folders, files))
    }
}

/// The folder that an editor keeps this storage for.
pub(super) fn workspace(storage: &Path) -> Option<PathBuf> {
    recorded(storage, "folder")
}

fn workspace_file(storage: &Path) -> Option<Document> {
    let path = recorded(storage, "workspace")?;
    Document::parse_as(Format::Json, &path, read_text(&path).ok()?).ok()
}

fn recorded(storage: &Path, key: &str) -> Option<PathBuf> {
    let record: serde_json::Value =
        read_text(&storage.join("workspace.json")).ok()?.parse().ok()?;
    Url::parse(record[key].as_str()?).ok()?.to_file_path().ok()
}
