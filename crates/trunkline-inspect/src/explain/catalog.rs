//! The tools that each server listed, as evidence about the calls that follow.

use std::collections::HashMap;

use trunkline::schema::Schema;
use trunkline::wire::{Object, Raw, Reply, Request};
use trunkline::{Limits, Tool};

use super::table::{Key, Table};

/// The memory for one tool beside its text.
const OVERHEAD: usize = 96;
/// Past this, a list that is still paging is no longer kept.
const LARGEST_LIST: usize = 32 << 20;

#[derive(Debug, Default)]
pub(super) struct Catalogs(Table<Catalog>);

#[derive(Debug, Default)]
struct Catalog {
    tools: HashMap<Key, Raw>,
    bytes: usize,
    is_whole: bool,
}

/// What the list says about one call.
pub(super) enum Listed {
    /// The file has no list, or only part of one.
    Unseen,
    Absent,
    /// The tool, and how the arguments fail its schema.
    Present(Raw, Option<String>),
}

impl Catalogs {
    pub(super) fn add_page(&mut self, peer: Key, request: &Request, page: &Reply) {
        let earlier = self.0.take(peer);
        let is_first = request.params().text("cursor").is_none();
        let Some(mut catalog) = (if is_first { Some(Catalog::default()) } else { earlier }) else {
            return;
        };
        let Some(tools) = page.get("tools").and_then(Raw::items) else { return };
        for tool in tools.iter().filter_map(Raw::object) {
            let name = Key::of(&*tool.text("name").unwrap_or_default());
            // A copy of what is needed, which doesn't keep the whole line alive.
            let kept = tool.iter().filter(|(key, _)| matches!(*key, "name" | "inputSchema"));
            let kept = Raw::from(kept.map(|(key, it)| (key, it.clone())).collect::<Object>());
            catalog.bytes += kept.json().len() + OVERHEAD;
            catalog.tools.insert(name, kept);
        }
        catalog.is_whole = page.text("nextCursor").is_none();
        if catalog.bytes <= LARGEST_LIST {
            self.0.set(peer, catalog.bytes, catalog);
        }
    }

    pub(super) fn forget(&mut self, peer: Key) {
        self.0.take(peer);
    }

    pub(super) fn look_up(&self, peer: Key, request: &Request) -> Listed {
        let Some(catalog) = self.0.get(peer) else { return Listed::Unseen };
        match catalog.tools.get(&Key::of(request.name())) {
            Some(tool) => Listed::Present(tool.clone(), fault(tool, request)),
            None if catalog.is_whole => Listed::Absent,
            None => Listed::Unseen,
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
