//! The tools that each server listed, as evidence about the calls that follow.

use std::collections::HashMap;

use trunkline::schema::Schema;
use trunkline::wire::{Object, Raw, Reply, Request};
use trunkline::{Limits, Tool};

use super::bounded_table::{BoundedTable, Key};
use crate::protocol::filter_members;

/// The memory for one tool beside its text.
const OVERHEAD: usize = 96;
/// A larger list is dropped.
const MAX_LIST_BYTES: usize = 32 << 20;

#[derive(Debug, Default)]
pub(super) struct ToolLists(BoundedTable<ToolList>);

#[derive(Debug, Default)]
struct ToolList {
    tools: HashMap<Key, Raw>,
    bytes: usize,
    is_whole: bool,
}

/// What the list says about one call.
pub(super) enum ToolLookup {
    /// The file has no list, or only part of one.
    Unseen,
    Absent,
    /// The tool, and how the arguments fail its schema.
    Present(Raw, Option<String>),
}

impl ToolLists {
    pub(super) fn add_page(&mut self, peer: Key, request: &Request, page: &Reply) {
        let earlier = self.0.take(peer);
        let is_first = request.params().text("cursor").is_none();
        let Some(mut list) = (if is_first { Some(ToolList::default()) } else { earlier }) else {
            return;
        };
        let Some(tools) = page.get("tools").and_then(Raw::items) else { return };
        for tool in tools.iter().filter_map(Raw::object) {
            let name = Key::of(&*tool.text("name").unwrap_or_default());
            // A copy of what is needed, which doesn't keep the whole line alive.
            let kept = filter_members(&tool, |key, _| matches!(key, "name" | "inputSchema"));
            let kept = Raw::from(kept);
            list.bytes += kept.json().len() + OVERHEAD;
            list.tools.insert(name, kept);
        }
        list.is_whole = page.text("nextCursor").is_none();
        if list.bytes <= MAX_LIST_BYTES {
            self.0.set(peer, list.bytes, list);
        }
    }

    pub(super) fn forget(&mut self, peer: Key) {
        self.0.take(peer);
    }

    pub(super) fn look_up(&self, peer: Key, request: &Request) -> ToolLookup {
        let Some(list) = self.0.get(peer) else { return ToolLookup::Unseen };
        match list.tools.get(&Key::of(request.name())) {
            Some(tool) => ToolLookup::Present(tool.clone(), fault(tool, request)),
            None if list.is_whole => ToolLookup::Absent,
            None => ToolLookup::Unseen,
        }
    }
}

fn fault(tool: &Raw, request: &Request) -> Option<String> {
    let arguments = request.arguments().cloned().unwrap_or_else(|| Object::new().into());
    // What was redacted may have been of any type.
    if arguments.json().contains(trunkline_redact::REDACTED) {
        return None;
    }
    let schema = Schema::compile(Tool::from(tool.object()?).input_schema()?, &Limits::default());
    Some(schema.ok()?.check(&arguments).err()?.message().into())
}
