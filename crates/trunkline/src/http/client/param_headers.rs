//! Which of each tool's arguments go in `Mcp-Param-*` headers, learned from `tools/list` results.

use std::collections::HashMap;

use antidote::RwLock;

use super::http_client::HttpClient;
use crate::model::{List, Tool};
use crate::schema::MirroredArguments;
use crate::schema::mirror::ANNOTATION;
use crate::wire::{Raw, Reply, Request, excerpt, one_line};

pub(super) struct ParamHeaders(RwLock<HashMap<String, MirroredArguments>>);

impl ParamHeaders {
    pub(super) fn new() -> Self {
        Self(RwLock::new(HashMap::new()))
    }

    /// Records a page of tools, and removes from it those whose header annotations are invalid.
    pub(super) fn learn(&self, page: &mut Reply, client: &HttpClient) {
        let is_annotated = |raw: &Raw| raw.json().contains(ANNOTATION);
        let tools = page
            .get(List::Tools.key())
            .filter(|tools| is_annotated(tools) || !self.0.read().is_empty());
        let Some(mut tools) = tools.and_then(Raw::items) else { return };
        let listed = tools.len();
        tools.retain(|raw| {
            let Some(tool) = raw.object().map(Tool::from) else { return true };
            let mirrored = MirroredArguments::of(&tool).inspect_err(|fault| {
                let (name, label, fault) = (tool.name(), &client.label, one_line(fault.message()));
                tracing::warn!("the tool {:?} of {label} is left out: {fault}", excerpt(&name));
            });
            let mut known = self.0.write();
            known.remove(&*tool.name());
            let Ok(mirrored) = mirrored else { return false };
            if is_annotated(raw) {
                // Only removed tools can fill it. The rest are learned again after a mismatch.
                if known.len() >= client.limits.list_items {
                    known.clear();
                }
                known.insert(tool.name().into(), mirrored);
            }
            true
        });
        if tools.len() < listed {
            page.insert(List::Tools.key(), Raw::from_iter(tools));
        }
    }

    pub(super) fn apply(&self, call: &mut Request) {
        if let Some(mirrored) = self.0.read().get(call.name()) {
            mirrored.apply(call);
        }
    }
}
