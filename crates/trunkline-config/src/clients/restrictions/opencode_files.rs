//! Where opencode's layers and agents are.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};

use super::front_matter::FrontMatter;
use super::{Projects, Reader, children, unreadable, up_to_repository};
use crate::ConfigError;
use crate::clients::paths::{under, xdg_config};
use crate::document::Document;

const SYSTEM: [&str; 3] = ["etc", "Library/Application Support", "ProgramData"];

impl Reader<'_> {
    /// The folders that may hold a layer, from the weakest to the strongest.
    pub(super) fn opencode_folders(&self, product: &str) -> Result<Vec<PathBuf>, ConfigError> {
        let environment = self.scope.environment;
        let mut folders = vec![under(xdg_config(environment), product).unwrap_or_default()];
        let data = environment.directory("XDG_DATA_HOME").or(environment.at_home(".local/share"));
        let database = under(data, &format!("{product}/{product}.db"));
        let database = database.filter(|it| self.projects == Projects::All && it.is_file());
        let known = database.map(|it| known_projects(&it).map_err(|error| unreadable(&it, &error)));
        let known = known.transpose()?.unwrap_or_default();
        for project in self.projects(known.iter().map(String::as_str)) {
            let mut within: Vec<_> = up_to_repository(&project).collect();
            within.reverse();
            folders.extend(within.iter().map(PathBuf::from));
            folders.extend(within.iter().map(|it| it.join(format!(".{product}"))));
        }
        folders.extend(environment.directory(&format!("{}_CONFIG_DIR", product.to_uppercase())));
        folders.push(self.system_path(SYSTEM).join(product));
        Ok(folders)
    }
}

/// The projects that opencode has been used in.
fn known_projects(database: &Path) -> rusqlite::Result<Vec<String>> {
    let connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    if !connection.column_exists(None, "project", "worktree")? {
        return Ok(Vec::new());
    }
    connection.prepare("SELECT worktree FROM project")?.query_map([], |row| row.get(0))?.collect()
}

/// The front matter of the agents that are written in Markdown, as far as it is about tools.
pub(super) fn markdown_agents(
    folders: &[PathBuf],
    product: &str,
    counts: impl Fn(&str) -> bool,
) -> Result<Vec<Document>, ConfigError> {
    let is_own = |it: &&PathBuf| it.ends_with(product) || it.ends_with(format!(".{product}"));
    let mut pages = Vec::new();
    for folder in folders.iter().filter(is_own).flat_map(|it| [it.join("agent"), it.join("agents")])
    {
        for path in children(&folder)? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if !name.strip_suffix(".md").is_some_and(&counts) {
                continue;
            }
            if let Some(front) = FrontMatter::read(&path)? {
                pages.push(front.parse(&["tools", "permission"])?);
            }
        }
    }
    Ok(pages)
}
