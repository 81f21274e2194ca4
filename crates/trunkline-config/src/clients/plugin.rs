//! A plugin of Claude Code, whose servers run in the user's project from files in the plugin's folder.

use std::path::Path;

use super::paths::{claude_code_home, under};
use crate::{Document, Scope};

const MANIFEST_FOLDER: &str = ".claude-plugin";

pub(super) struct Plugin<'a> {
    root: &'a Path,
    pub(super) name: String,
    marketplace: Option<String>,
}

impl<'a> Plugin<'a> {
    /// A repository that holds a plugin may also have an ordinary `.mcp.json`, for its developers.
    pub(super) fn of(document: &'a Document) -> Option<Self> {
        let directory = document.directory();
        let is_manifest = directory.ends_with(MANIFEST_FOLDER);
        let root = if is_manifest { directory.parent()? } else { directory };
        let name_of = |folder: &Path| Some(folder.file_name()?.to_string_lossy().into_owned());

        // An installed one is in `plugins/cache/MARKETPLACE/NAME/VERSION`.
        let installed = match root.ancestors().take(4).collect::<Vec<_>>()[..] {
            [_, name, marketplace, cache] if cache.ends_with("plugins/cache") => {
                name_of(name).zip(name_of(marketplace))
            }
            _ => None,
        };
        let manifest = root.join(MANIFEST_FOLDER).join("plugin.json");
        let is_bare = document.root.get("mcpServers").is_none();
        let is_plugin = is_manifest
            || installed.is_some()
            || (document.is_named(".mcp.json") && is_bare && manifest.exists())
            || (document.path.to_string_lossy().ends_with("mcp.json")
                && document.text.contains("${CLAUDE_PLUGIN_"));
        if !is_plugin {
            return None;
        }
        let (installed, marketplace) = installed.unzip();
        let declared = Document::read(&manifest).ok();
        let declared = declared.and_then(|it| Some(it.root.text_of("name")?.to_owned()));
        Some(Self { root, name: declared.or(installed).or_else(|| name_of(root))?, marketplace })
    }

    /// Whether a key of `enabledPlugins` may mean this plugin.
    pub(super) fn has_id(&self, id: &str) -> bool {
        let (name, marketplace) = id.split_once('@').unwrap_or((id, ""));
        name == self.name && self.marketplace.as_ref().is_none_or(|own| own == marketplace)
    }

    pub(super) fn fill_in(&self, scope: &mut Scope<'_>) {
        let id = format!("{}@{}", self.name, self.marketplace.as_deref().unwrap_or("inline"));
        let id = id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
        let data = under(claude_code_home(scope.environment), &format!("plugins/data/{id}"));
        let folders = [
            ("CLAUDE_PLUGIN_ROOT", Some(self.root)),
            ("CLAUDE_PLUGIN_DATA", data.as_deref()),
            ("CLAUDE_PROJECT_DIR", Some(&scope.environment.current_dir)),
        ];
        for (name, folder) in folders {
            scope.exported.extend(folder.map(|it| (name.into(), it.to_string_lossy().into())));
        }
        (scope.base, scope.project) = (self.root.into(), None);
    }
}
