//! Translating results, errors and asks for a legacy client, where its revision lacks a feature.

use std::collections::VecDeque;

use antidote::Mutex;

use crate::legacy::{BATCHING, NEWEST, RESOURCE_NOT_FOUND, STRUCTURED};
use crate::model::{Ask, AskKind, Content, ResourceContents};
use crate::wire::{Object, Raw, Reply, code, excerpt, key, method};
use crate::{Error, Result, seal};

pub(super) fn reply(
    method: &str,
    mut reply: Reply,
    version: &str,
    tools: &ToolListCache,
) -> Result<Reply> {
    if !reply.is_complete() {
        let kind = reply.text("resultType").unwrap_or_default();
        let message = format!("Revision {version} has no results of type {:?}", excerpt(&kind));
        return Err(Error::protocol(message));
    }
    for key in ["resultType", "ttlMs", "cacheScope"] {
        reply.remove(key);
    }
    if reply.object("_meta").is_some_and(|meta| meta.get(key::SERVER).is_some()) {
        reply.edit("_meta", |meta| drop(meta.remove(key::SERVER)));
    }
    match method {
        method::LIST_TOOLS => tools.downgrade(&mut reply, version >= STRUCTURED),
        method::CALL_TOOL => tool_output(&mut reply, version),
        method::GET_PROMPT if version < STRUCTURED => reply.edit_each("messages", |message| {
            let downgraded = message.object("content").and_then(|block| content(&block, version));
            downgraded.map(|block| message.insert("content", block)).is_some()
        }),
        _ => {}
    }
    Ok(reply)
}

pub(super) fn error(method: &str, error: Error) -> Error {
    let is_missing_resource = method == method::READ_RESOURCE
        && error.code() == Some(code::INVALID_PARAMS)
        && error.missing_uri().is_some();
    if is_missing_resource { error.with_code(RESOURCE_NOT_FOUND) } else { error }
}

pub(super) fn ask(mut ask: Ask, version: &str) -> Result<Ask> {
    match ask.kind() {
        AskKind::Url => ask.params.insert_default("elicitationId", seal::random_token()?),
        AskKind::Form if version < NEWEST => {
            ask.params.remove("mode");
            ask.params.edit("requestedSchema", |schema| {
                edit_properties(schema, |field| titled_choices(&field.object()?).map(Raw::from));
            });
        }
        _ => {}
    }
    Ok(ask)
}

/// A cache of the last few tool lists, downgraded. An endpoint returns the same bytes until its
/// list changes, so each list is rewritten once.
#[derive(Debug, Default)]
pub(crate) struct ToolListCache(Mutex<VecDeque<Rewritten>>);

#[derive(Debug)]
struct Rewritten {
    current: Raw,
    has_structure: bool,
    downgraded: Raw,
}

impl ToolListCache {
    const CAPACITY: usize = 8;
    /// The latest list is kept whatever its size.
    const MAX_SIZE: usize = 16 << 20;

    fn downgrade(&self, result: &mut Object, has_structure: bool) {
        let Some(current) = result.get("tools").cloned() else { return };
        let is_same = |it: &&Rewritten| {
            it.current.is_shared_with(&current) && it.has_structure == has_structure
        };
        if let Some(rewritten) = self.0.lock().iter().find(is_same) {
            return result.insert("tools", rewritten.downgraded.clone());
        }
        result.edit_each("tools", |definition| tool(definition, has_structure));
        if let Some(downgraded) = result.get("tools").cloned() {
            let mut kept = self.0.lock();
            kept.truncate(Self::CAPACITY - 1);
            kept.push_front(Rewritten { current, has_structure, downgraded });
            let size = |it: &Rewritten| it.current.json().len() + it.downgraded.json().len();
            while kept.len() > 1 && kept.iter().map(size).sum::<usize>() > Self::MAX_SIZE {
                kept.pop_back();
            }
        }
    }
}

/// Legacy clients reject a whole list if one schema isn't an object whose properties are objects.
fn tool(tool: &mut Object, has_structure: bool) -> bool {
    let is_of_object = |schema: Object| schema.text("type").is_some_and(|kind| kind == "object");
    let keeps_output = has_structure && tool.object("outputSchema").is_some_and(is_of_object);
    let mut changed = !keeps_output && tool.remove("outputSchema").is_some();
    for key in ["inputSchema", "outputSchema"] {
        let Some(mut schema) = tool.object(key) else { continue };
        let spelled_out = |property: &Raw| match property.json() {
            "true" => Some(Raw::EMPTY_OBJECT),
            "false" => Some(Raw::literal(r#"{"not":{}}"#)),
            _ => None,
        };
        if edit_properties(&mut schema, spelled_out) {
            tool.insert(key, schema);
            changed = true;
        }
    }
    changed
}

/// Replaces each property for which `replacement` gives one, and says whether there was any.
fn edit_properties(schema: &mut Object, replacement: impl Fn(&Raw) -> Option<Raw>) -> bool {
    let properties = schema.object("properties").unwrap_or_default();
    let changes = properties.iter().any(|(_, property)| replacement(property).is_some());
    if changes {
        let replaced =
            properties.iter().map(|(name, it)| (name, replacement(it).unwrap_or(it.clone())));
        schema.insert("properties", Object::from_iter(replaced));
    }
    changes
}

/// Rewrites `oneOf` constants with titles as `enum` and `enumNames`.
fn titled_choices(field: &Object) -> Option<Object> {
    let choices: Vec<Object> = field.objects("oneOf");
    let column =
        |key| choices.iter().map(|choice| choice.get(key).cloned()).collect::<Option<Raw>>();
    let mut field = field.clone();
    field.remove("oneOf")?;
    Some(field.with("enum", column("const")?).with("enumNames", column("title")?))
}

fn tool_output(output: &mut Object, version: &str) {
    if version < STRUCTURED {
        output.edit_each("content", |block| {
            content(block, version).map(|it| *block = it.into()).is_some()
        });
    }
    if output.get("structuredContent").is_some_and(|it| version < STRUCTURED || !it.is_object())
        && let Some(value) = output.remove("structuredContent")
        && output.objects::<Content>("content").iter().all(|block| block.kind() != "text")
    {
        let blocks = output.get("content").and_then(Raw::items).unwrap_or_default();
        let text = Content::text(value.json()).into();
        output.insert("content", Raw::from_iter(blocks.into_iter().chain([text])));
    }
}

/// The replacement for a block whose type this revision, one before resource links, lacks.
fn content(block: &Object, version: &str) -> Option<Content> {
    let downgraded = match &*block.text("type")? {
        "resource_link" => {
            let name = block.text("name").unwrap_or_default();
            Content::text(&format!("Resource {name:?}: {}", block.text("uri")?))
        }
        "audio" if version < BATCHING => {
            let sound = ResourceContents(Object::new().with("blob", block.get("data")?.clone()));
            let mime_type = block.text("mimeType")?;
            Content::embedded(sound.with_uri("audio:inline").with_mime_type(&mime_type))
        }
        _ => return None,
    };
    Some(match block.get("annotations") {
        Some(annotations) => downgraded.with("annotations", annotations.clone()),
        None => downgraded,
    })
}
