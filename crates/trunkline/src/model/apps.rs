//! MCP Apps: the extension by which a tool has a web page, which a client shows in a frame.

use super::{Capabilities, Tool};
use crate::wire::{Object, Raw};

/// What a tool's definition says under the extension MCP Apps.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct AppMeta {
    /// The URI of the page that shows the tool's results.
    pub page: Option<String>,
    /// Whether a model may be offered the tool.
    pub is_for_model: bool,
    /// Whether its server's pages may call the tool.
    pub is_for_app: bool,
}

impl AppMeta {
    /// The extension's key under `extensions`, in a client's or a server's capabilities.
    pub const EXTENSION: &str = "io.modelcontextprotocol/ui";
    /// The media type of a page.
    pub const MIME_TYPE: &str = "text/html;profile=mcp-app";
    /// The keys of `_meta` that name a page without `ui`: the deprecated one, and ChatGPT's.
    pub const PAGE_KEYS: [&str; 2] = ["ui/resourceUri", "openai/outputTemplate"];
}

impl Default for AppMeta {
    fn default() -> Self {
        Self { page: None, is_for_model: true, is_for_app: true }
    }
}

impl Tool {
    /// Its page, and who may call it. A tool that says nothing is for both the model and pages.
    pub fn app_meta(&self) -> AppMeta {
        let meta = self.object("_meta").unwrap_or_default();
        let ui = meta.object("ui").unwrap_or_default();
        let page = ui
            .text("resourceUri")
            .or_else(|| AppMeta::PAGE_KEYS.iter().find_map(|it| meta.text(it)));
        let visibility = ui.get("visibility").filter(|it| **it != Raw::NULL);
        let visibility = visibility.map(|it| it.items().unwrap_or_else(|| vec![it.clone()]));
        let is_for = |caller: &str| {
            let names = |item: &Raw| item.text().is_some_and(|it| it == caller);
            visibility.as_ref().is_none_or(|callers| callers.iter().any(names))
        };
        AppMeta {
            page: page.map(String::from),
            is_for_model: is_for("model"),
            is_for_app: is_for("app"),
        }
    }
}

impl Capabilities {
    /// The same, with MCP Apps declared for pages of these types, such as [`AppMeta::MIME_TYPE`].
    #[must_use]
    pub fn with_apps(&self, mime_types: &[&str]) -> Self {
        let settings = Object::new().with("mimeTypes", Raw::from_iter(mime_types.iter().copied()));
        let mut declared = self.to_object();
        declared.edit("extensions", |extensions| extensions.insert(AppMeta::EXTENSION, settings));
        declared.into()
    }

    /// The settings of MCP Apps, if the extension is declared.
    pub fn apps(&self) -> Option<Object> {
        self.to_object().object("extensions")?.object(AppMeta::EXTENSION)
    }
}
