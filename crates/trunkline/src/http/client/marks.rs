//! Which of each tool's arguments go in `Mcp-Param-*` headers, learned from the lists that pass by.

use std::collections::HashMap;

use antidote::RwLock;

use super::agent::Agent;
use crate::model::{List, Tool};
use crate::schema::MirroredArguments;
use crate::schema::mirror::ANNOTATION;
use crate::wire::{Raw, Reply, Request, excerpt, one_line};

pub(super) struct Marks(RwLock<HashMap<String, MirroredArguments>>);

impl Default for Marks {
    fn default() -> Self {
        Self(RwLock::new(HashMap::new()))
    }
}

impl Marks {
    /// Takes note of a page of tools, and removes from it those whose marks are invalid.
    pub(super) fn learn(&self, page: &mut Reply, agent: &Agent) {
        let is_marked = |raw: &Raw| raw.json().contains(ANNOTATION);
        let tools = page
            .get(List::Tools.key())
            .filter(|tools| is_marked(tools) || !self.0.read().is_empty());
        let Some(mut tools) = tools.and_then(Raw::items) else { return };
        let listed = tools.len();
        tools.retain(|raw| {
            let Some(tool) = raw.object().map(Tool::from) else { return true };
            let marks = MirroredArguments::of(&tool).inspect_err(|fault| {
                let (name, fault) = (tool.name(), one_line(fault.message()));
                tracing::warn!(
                    "the tool {:?} of {} is left out: {fault}",
                    excerpt(&name),
                    agent.label
                );
            });
            let is_valid = marks.is_ok();
            self.note(&tool.name(), marks.ok().filter(|_| is_marked(raw)), agent.limits.list_items);
            is_valid
        });
        if tools.len() < listed {
            page.insert(List::Tools.key(), Raw::from_iter(tools));
        }
    }

    pub(super) fn apply(&self, call: &mut Request) {
        if let Some(marks) = self.0.read().get(call.name()) {
            marks.apply(call);
        }
    }

    fn note(&self, tool: &str, marks: Option<MirroredArguments>, limit: usize) {
        let mut known = self.0.write();
        known.remove(tool);
        if let Some(marks) = marks {
            // Only tools that are gone can fill it. The others are learned again when a call is refused.
            if known.len() >= limit {
                known.clear();
            }
            known.insert(tool.to_owned(), marks);
        }
    }
}
