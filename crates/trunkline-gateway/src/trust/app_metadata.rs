//! A pinned tool that has gained the metadata of MCP Apps.
//!
//! Servers add it for a client that declares the extension, so a pin made without that lacks it. The
//! tool goes on as pinned, and has no page until that is approved.

use trunkline::model::AppMeta;
use trunkline::wire::Raw;

/// `offered` without the metadata that `pinned` lacks. `None` if it has no such.
pub(super) fn without_new_app(offered: &Raw, pinned: &Raw) -> Option<Raw> {
    let (mut tool, pinned_meta) = (offered.object()?, pinned.object()?.object("_meta"));
    let mut meta = tool.object("_meta")?;
    let is_new = |key: &&str| pinned_meta.as_ref().is_none_or(|it| it.get(key).is_none());
    let new_keys = AppMeta::PAGE_KEYS.into_iter().chain(["ui"]).filter(is_new);
    if new_keys.filter_map(|key| meta.remove(key)).count() == 0 {
        return None;
    }
    if meta.is_empty() && pinned_meta.is_none() {
        tool.remove("_meta");
    } else {
        tool.insert("_meta", meta);
    }
    Some(tool.into())
}
