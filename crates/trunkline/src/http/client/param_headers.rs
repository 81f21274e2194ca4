//! Which of each tool's arguments go in `Mcp-Param-*` headers, learned from `tools/list` results.

use std::collections::HashMap;
use std::sync::Arc;

use antidote::RwLock;

use crate::model::{List, Tool};
use crate::schema::MirroredArguments;
use crate::schema::mirror::ANNOTATION;
use crate::transport::link::Label;
use crate::wire::{Raw, Reply, Request, excerpt, one_line};
use crate::work;

/// The bytes of names and paths. What is forgotten is learned again after a mismatch.
const MAX_SIZE: usize = 16 << 20;

pub(super) struct ParamHeaders(RwLock<Known>);

#[derive(Default)]
struct Known {
    tools: HashMap<String, MirroredArguments>,
    size: usize,
}

impl ParamHeaders {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(RwLock::new(Known::default())))
    }

    /// Records a page of tools, and removes from it those whose header annotations are invalid.
    pub(super) async fn learn(self: &Arc<Self>, mut page: Reply, label: &Label) -> Reply {
        let (this, owned_label, size) = (self.clone(), label.clone(), page.size());
        let learn = move || {
            this.learn_here(&mut page, &owned_label);
            page
        };
        work::offload_if_large(&label.name, size, learn).await
    }

    fn learn_here(&self, page: &mut Reply, label: &Label) {
        let is_annotated = |raw: &Raw| raw.json().contains(ANNOTATION);
        let tools = page
            .get(List::Tools.key())
            .filter(|tools| is_annotated(tools) || !self.0.read().tools.is_empty());
        let Some(mut tools) = tools.and_then(Raw::items) else { return };
        let listed = tools.len();
        tools.retain(|raw| {
            let Some(tool) = raw.object().map(Tool::from) else { return true };
            let mirrored = MirroredArguments::of(&tool).inspect_err(|fault| {
                let (name, fault) = (tool.name(), one_line(fault.message()));
                tracing::warn!("the tool {:?} of {label} is left out: {fault}", excerpt(&name));
            });
            let mut known = self.0.write();
            known.remove(&tool.name());
            let Ok(mirrored) = mirrored else { return false };
            if is_annotated(raw) {
                known.insert(tool.name().into(), mirrored);
            }
            true
        });
        if tools.len() < listed {
            page.insert(List::Tools.key(), Raw::from_iter(tools));
        }
    }

    pub(super) fn apply(&self, call: &mut Request) {
        if let Some(mirrored) = self.0.read().tools.get(call.name()) {
            mirrored.apply(call);
        }
    }
}

impl Known {
    fn remove(&mut self, name: &str) {
        self.size -= self.tools.remove(name).map_or(0, |it| name.len() + it.size());
    }

    fn insert(&mut self, name: String, mirrored: MirroredArguments) {
        let size = name.len() + mirrored.size();
        if self.size + size > MAX_SIZE {
            *self = Self::default();
        }
        self.size += size;
        self.tools.insert(name, mirrored);
    }
}
