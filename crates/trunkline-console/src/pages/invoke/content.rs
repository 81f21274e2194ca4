//! A result's content, in forms that a page can show without running or fetching anything.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use trunkline::wire::{Object, Raw};

use crate::view::{count, pretty};

/// A browser runs no script in an image, not even in an SVG one.
const IMAGES: [&str; 6] =
    ["image/png", "image/jpeg", "image/gif", "image/webp", "image/avif", "image/svg+xml"];
const SOUNDS: [&str; 6] =
    ["audio/wav", "audio/x-wav", "audio/mpeg", "audio/ogg", "audio/webm", "audio/flac"];

pub(super) enum ContentBlock {
    /// A label for the next block, such as its role or URI.
    Caption(String),
    Text(String),
    Json(String),
    /// A `data:` URL, as is `Sound`'s.
    Image(String),
    Sound(String),
    /// The URI of a resource.
    Link(String),
}

/// The blocks of a result of `tools/call`, `prompts/get` or `resources/read`.
pub(super) fn of(result: &Object) -> Vec<ContentBlock> {
    let mut blocks = Vec::new();
    for content in result.objects::<Object>("content") {
        blocks.extend(of_content(&content));
    }
    for message in result.objects::<Object>("messages") {
        blocks.push(ContentBlock::Caption(text(&message, "role")));
        blocks.extend(message.object("content").iter().flat_map(of_content));
    }
    blocks.extend(result.objects::<Object>("contents").iter().flat_map(of_resource));
    if let Some(value) = result.get("structuredContent") {
        blocks.push(ContentBlock::Caption("Structured".into()));
        blocks.push(ContentBlock::Json(pretty(value.json())));
    }
    blocks
}

fn of_content(content: &Object) -> Vec<ContentBlock> {
    match &*text(content, "type") {
        "text" => vec![ContentBlock::Text(text(content, "text"))],
        "image" | "audio" => vec![of_bytes(content, "data")],
        "resource_link" => vec![ContentBlock::Link(text(content, "uri"))],
        "resource" => of_resource(&content.object("resource").unwrap_or_default()).into(),
        _ => vec![ContentBlock::Json(pretty(Raw::from(content).json()))],
    }
}

fn of_resource(contents: &Object) -> [ContentBlock; 2] {
    let body = contents.text("text").map(|text| ContentBlock::Text(text.into()));
    let body = body.unwrap_or_else(|| of_bytes(contents, "blob"));
    [ContentBlock::Caption(text(contents, "uri")), body]
}

fn of_bytes(holder: &Object, key: &str) -> ContentBlock {
    let (data, media_type) = (text(holder, key), text(holder, "mimeType").to_ascii_lowercase());
    let Ok(bytes) = BASE64_STANDARD.decode(&data) else {
        return ContentBlock::Caption(format!("Not shown: its `{key}` isn't base64."));
    };
    let (address, size) = (format!("data:{media_type};base64,{data}"), count(bytes.len() as u64));
    match &*media_type {
        known if IMAGES.contains(&known) => ContentBlock::Image(address),
        known if SOUNDS.contains(&known) => ContentBlock::Sound(address),
        other => ContentBlock::Caption(format!("Not shown: {size} bytes of {other:?}.")),
    }
}

fn text(object: &Object, key: &str) -> String {
    object.text(key).unwrap_or_default().into()
}
