//! URIs in the merged catalog, which carry their server's name.
//!
//! `file:///a` of server `docs` is `trunkline://docs/file:///a`. A host knows an app's page by its
//! scheme, so `ui://chart` is `ui://docs/chart`. No table is needed to go back, which is why a link
//! that no list mentions can be read too.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use trunkline::wire::{Object, Raw};

const SCHEME: &str = "trunkline://";
const UI_SCHEME: &str = "ui://";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Hosts look for a page at most three levels into `_meta`.
const META_LEVELS: usize = 4;

pub(super) fn qualify(server: &str, uri: &str) -> String {
    let server = utf8_percent_encode(server, RESERVED);
    match uri.strip_prefix(UI_SCHEME) {
        Some(rest) => format!("{UI_SCHEME}{server}/{rest}"),
        None => format!("{SCHEME}{server}/{uri}"),
    }
}

/// The server's name and its own URI, if `uri` has the form that [`qualify`] gives.
pub(super) fn unqualify(uri: &str) -> Option<(Cow<'_, str>, String)> {
    let (scheme, qualified) = match uri.strip_prefix(UI_SCHEME) {
        Some(qualified) => (UI_SCHEME, qualified),
        None => ("", uri.strip_prefix(SCHEME)?),
    };
    let (server, rest) = qualified.split_once('/')?;
    Some((percent_decode_str(server).decode_utf8().ok()?, [scheme, rest].concat()))
}

/// Qualifies the links and embedded resources in the result of a call or a get.
pub(super) fn qualify_in_result(server: &str, result: &mut Object) {
    if result.get("content").is_some_and(may_hold_a_uri) {
        result.edit_each("content", |block| qualify_in_block(server, block));
    }
    if result.get("messages").is_some_and(may_hold_a_uri) {
        result.edit_each("messages", |message| {
            change_member(message, "content", |block| qualify_in_block(server, block))
        });
    }
    qualify_in_meta(server, result);
}

/// Qualifies the pages that `_meta` names. Each host has its own key for them.
pub(super) fn qualify_in_meta(server: &str, holder: &mut Object) {
    if let Some(meta) = holder.get("_meta").and_then(|it| qualify_pages(server, it, META_LEVELS)) {
        holder.insert("_meta", meta);
    }
}

/// Replaces `holder.uri`, and says whether there was one.
pub(super) fn rename(holder: &mut Object, new_name: impl FnOnce(&str) -> String) -> bool {
    let Some(uri) = holder.text("uri").map(|uri| new_name(&uri)) else { return false };
    holder.insert("uri", uri);
    true
}

fn qualify_in_block(server: &str, block: &mut Object) -> bool {
    let qualify_uri = |holder: &mut Object| rename(holder, |uri| qualify(server, uri));
    match block.text("type").as_deref() {
        Some("resource_link") => qualify_uri(block),
        Some("resource") => change_member(block, "resource", qualify_uri),
        _ => false,
    }
}

/// `None` if there is nothing to change.
fn qualify_pages(server: &str, value: &Raw, levels: usize) -> Option<Raw> {
    if !value.json().contains("\"ui:") {
        return None;
    }
    if let Some(text) = value.text() {
        return text.starts_with(UI_SCHEME).then(|| qualify(server, &text).into());
    }
    let (members, levels) = (value.object()?, levels.checked_sub(1)?);
    let mut has_changed = false;
    let qualified = Object::from_iter(members.iter().map(|(key, member)| {
        let qualified = qualify_pages(server, member, levels);
        has_changed |= qualified.is_some();
        (key, qualified.unwrap_or_else(|| member.clone()))
    }));
    has_changed.then(|| qualified.into())
}

/// Most results have none, and this spares parsing them. A key may be written with escapes.
fn may_hold_a_uri(json: &Raw) -> bool {
    json.json().contains("\"uri\"") || json.json().contains("\\u00")
}

fn change_member(
    holder: &mut Object,
    key: &'static str,
    change: impl FnOnce(&mut Object) -> bool,
) -> bool {
    let Some(mut member) = holder.object(key) else { return false };
    let has_changed = change(&mut member);
    if has_changed {
        holder.insert(key, member);
    }
    has_changed
}
