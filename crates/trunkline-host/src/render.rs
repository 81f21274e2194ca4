//! Turns what a server sent into what a provider accepts. Whatever can't be passed on leaves a note
//! in square brackets, so the model knows that there was more.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use imagesize::ImageType;
use serde_json::Value;
use trunkline::model::{Content, ToolOutput};
use trunkline::wire::{Object, Raw};

use crate::Provider;
use crate::message::Part;

// Anthropic's limits, which are the lowest. The bytes are of base64, for one result's images together.
const MAX_IMAGE_BYTES: usize = 5 << 20;
const MAX_IMAGES: usize = 20;
const MAX_IMAGE_SIDE: usize = 8000;

/// A tool's result, with at most `max_bytes` of text before the note that it was cut.
pub(crate) fn result(output: &ToolOutput, provider: Provider, max_bytes: usize) -> Vec<Part> {
    let mut renderer = Renderer::new(provider, max_bytes);
    let blocks = output.get("content").filter(|content| content.json() != "null");
    for block in blocks.map(|it| it.items().unwrap_or_else(|| vec![it.clone()])).unwrap_or_default()
    {
        match block.object() {
            Some(block) => renderer.block(&block),
            None => renderer.text(block.json()),
        }
    }
    if let Some(structured) = output.get("structuredContent").filter(|it| !is_in_text(it, output)) {
        if !renderer.is_blank() {
            renderer.text("[Structured content:]");
        }
        renderer.text(structured.json());
    }
    renderer.finish("[The result is empty.]")
}

/// The blocks of a prompt, an attachment or a request for sampling.
pub(crate) fn content(blocks: &[Content], provider: Provider, max_bytes: usize) -> Vec<Part> {
    let mut renderer = Renderer::new(provider, max_bytes);
    blocks.iter().for_each(|block| renderer.block(block));
    renderer.finish("[The content is empty.]")
}

/// Whether a text block already holds the structured value, which some SDKs wrap as `result`.
fn is_in_text(structured: &Raw, output: &ToolOutput) -> bool {
    let Ok(whole) = structured.decode::<Value>() else { return false };
    let wrapped = whole.as_object().filter(|it| it.len() == 1).and_then(|it| it.get("result"));
    output.content().iter().filter_map(Content::as_text).any(|text| {
        let parsed = serde_json::from_str::<Value>(&text).ok();
        let is_same = |value: &Value| parsed.as_ref() == Some(value) || *value == *text;
        !text.trim().is_empty() && (is_same(&whole) || wrapped.is_some_and(is_same))
    })
}

struct Renderer {
    provider: Provider,
    parts: Vec<Part>,
    room: usize,
    shown: usize,
    cut: usize,
    images: usize,
    image_bytes: usize,
}

impl Renderer {
    fn new(provider: Provider, room: usize) -> Self {
        Self { provider, parts: Vec::new(), room, shown: 0, cut: 0, images: 0, image_bytes: 0 }
    }

    fn block(&mut self, block: &Object) {
        let kind = block.text("type").unwrap_or_default();
        match (&*kind, block.text("text"), block.object("resource")) {
            ("text", Some(text), _) => self.text(&text),
            ("image" | "audio", ..) => self.bytes(&format!("An {kind} block"), block, "data"),
            ("resource_link", ..) => {
                let details = details(block, &["uri", "name", "title", "mimeType", "description"]);
                self.text(&format!("[A link to a resource: {details}]"));
            }
            ("resource", _, Some(resource)) => {
                self.text(&format!("[A resource: {}]", details(&resource, &["uri", "mimeType"])));
                match resource.text("text") {
                    Some(text) => self.text(&text),
                    None => self.bytes("Its content", &resource, "blob"),
                }
            }
            _ => self.text(&format!("[A block of an unknown form: {}]", Raw::from(block))),
        }
    }

    /// The type is detected from the bytes, since a provider refuses an image under the wrong type.
    fn bytes(&mut self, subject: &str, holder: &Object, key: &str) {
        let declared = holder.text("mimeType").unwrap_or("no type".into());
        let Some(bytes) = holder.text(key).and_then(|it| decode(&it)) else {
            return self.text(&format!("[{subject} ({declared}) is left out: it is not base64.]"));
        };
        let subject = format!("{subject} ({declared}, {} bytes)", bytes.len());
        let is_text = declared.starts_with("text/")
            || ["json", "xml"].iter().any(|it| declared.contains(it))
            || bytes.starts_with(b"<svg");
        match (self.image(&bytes), str::from_utf8(&bytes)) {
            (Ok(()), _) => {}
            (Err(_), Ok(text)) if is_text => self.text(&format!("[{subject}, as text:]\n{text}")),
            (Err(reason), _) => self.text(&format!("[{subject} is left out: {reason}.]")),
        }
    }

    fn image(&mut self, bytes: &[u8]) -> Result<(), String> {
        let media_type = match (imagesize::image_type(bytes), self.provider) {
            (Ok(ImageType::Png), _) => "image/png",
            (Ok(ImageType::Jpeg), _) => "image/jpeg",
            (Ok(ImageType::Webp), provider) if provider != Provider::Ollama => "image/webp",
            (Ok(ImageType::Gif), Provider::Anthropic) => "image/gif",
            _ => return Err("the model can't be sent this format".into()),
        };
        let size = imagesize::blob_size(bytes).map_err(|_| "the image is damaged")?;
        if ![size.width, size.height].iter().all(|side| (1..=MAX_IMAGE_SIDE).contains(side)) {
            let (width, height) = (size.width, size.height);
            return Err(format!("it is {width}x{height}, and a side may be 1 to {MAX_IMAGE_SIDE}"));
        }
        let base64 = BASE64_STANDARD.encode(bytes);
        if self.images == MAX_IMAGES || self.image_bytes + base64.len() > MAX_IMAGE_BYTES {
            let max = MAX_IMAGE_BYTES >> 20;
            return Err(format!("the limit is {MAX_IMAGES} images, and {max} MiB of base64"));
        }
        self.images += 1;
        self.image_bytes += base64.len();
        self.parts.push(Part::Image { media_type, base64 });
        Ok(())
    }

    fn text(&mut self, text: &str) {
        // Anthropic refuses a block of nothing but white space.
        if text.trim().is_empty() {
            return;
        }
        let (shown, cut) = text.split_at(text.floor_char_boundary(self.room));
        self.room = if cut.is_empty() { self.room.saturating_sub(shown.len() + 1) } else { 0 };
        self.shown += shown.len();
        self.cut += cut.len();
        if !shown.trim().is_empty() {
            self.line(shown);
        }
    }

    fn line(&mut self, line: &str) {
        match self.parts.last_mut() {
            Some(Part::Text(text)) => text.extend(["\n", line]),
            _ => self.parts.push(Part::Text(line.into())),
        }
    }

    fn is_blank(&self) -> bool {
        self.parts.is_empty() && self.cut == 0
    }

    fn finish(mut self, if_blank: &str) -> Vec<Part> {
        if self.is_blank() {
            self.line(if_blank);
        } else if self.cut > 0 {
            let (cut, whole) = (self.cut, self.shown + self.cut);
            self.line(&format!("[Cut here: the last {cut} of {whole} bytes are left out.]"));
        }
        self.parts
    }
}

/// Some encoders break their lines.
fn decode(base64: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(base64.split_ascii_whitespace().collect::<String>()).ok()
}

fn details(object: &Object, keys: &[&str]) -> String {
    let render = keys.iter().filter_map(|key| Some(format!("{key} {}", object.get(key)?)));
    render.collect::<Vec<_>>().join(", ")
}
