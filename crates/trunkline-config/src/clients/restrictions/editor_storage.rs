//! What VS Code and the editors built on it store: the folders and workspaces that they have
//! opened, and the state of their interface, in a SQLite database for the user and one for each
//! workspace.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, OptionalExtension};
use serde::de::DeserializeOwned;
use url::Url;

use super::{Projects, RestrictionReader, children, unreadable};
use crate::document::read_text;
use crate::environment::same_file;
use crate::{ConfigError, Document, Format};

impl RestrictionReader<'_> {
    /// The projects to read, and the files of the multi-root workspaces among them. `user` is the
    /// editor's folder `User`.
    pub(super) fn workspaces(
        &self,
        user: Option<&Path>,
    ) -> Result<(Vec<PathBuf>, Vec<Document>), ConfigError> {
        let (mut folders, mut files) = (self.projects([]), Vec::new());
        if let Some(user) = user.filter(|_| self.projects == Projects::All) {
            for storage in children(&user.join("workspaceStorage"))? {
                folders.extend(recorded(&storage, "folder"));
                files.extend(workspace_file(&storage));
            }
        }
        for file in &files {
            let listed = file.root.items_of("folders").unwrap_or_default().iter();
            let paths = listed.filter_map(|it| it.text_of("path"));
            folders.extend(paths.map(|path| file.directory().join(path)));
        }
        Ok((folders, files))
    }

    /// The databases of a `User` folder or a profile in it, and of the workspaces to read.
    pub(super) fn databases(&self, profile: Option<&Path>) -> Result<Vec<PathBuf>, ConfigError> {
        let Some(profile) = profile else { return Ok(Vec::new()) };
        let user = profile.ancestors().find(|it| it.ends_with("User")).unwrap_or(profile);
        let current = self.projects([]);
        let counts = |storage: &PathBuf| {
            self.projects == Projects::All
                || recorded(storage, "folder")
                    .is_some_and(|it| current.iter().any(|own| same_file(&it, own)))
        };
        let workspaces = children(&user.join("workspaceStorage"))?.into_iter().filter(counts);
        let folders = [profile.join("globalStorage")].into_iter().chain(workspaces);
        Ok(folders.map(|folder| folder.join("state.vscdb")).filter(|it| it.is_file()).collect())
    }
}

/// The JSON value under `key` in an editor's database, or else the default.
pub(super) fn read_state<T: DeserializeOwned + Default>(
    database: &Path,
    key: &str,
) -> Result<T, ConfigError> {
    let read = || -> rusqlite::Result<Option<String>> {
        let connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        if !connection.table_exists(None, "ItemTable")? {
            return Ok(None);
        }
        let query = "SELECT CAST(value AS TEXT) FROM ItemTable WHERE key = ?1";
        connection.query_row(query, [key], |row| row.get(0)).optional()
    };
    match read().map_err(|error| unreadable(database, &error))? {
        Some(text) => serde_json::from_str(&text).map_err(|error| unreadable(database, &error)),
        None => Ok(T::default()),
    }
}

fn workspace_file(storage: &Path) -> Option<Document> {
    let path = recorded(storage, "workspace")?;
    Document::parse_as(Format::Json, &path, read_text(&path).ok()?).ok()
}

/// The folder or the workspace that an editor keeps this storage for.
fn recorded(storage: &Path, key: &str) -> Option<PathBuf> {
    let record: serde_json::Value =
        read_text(&storage.join("workspace.json")).ok()?.parse().ok()?;
    Url::parse(record[key].as_str()?).ok()?.to_file_path().ok()
}
