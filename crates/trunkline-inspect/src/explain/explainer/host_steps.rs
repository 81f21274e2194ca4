//! Turns the steps that a host recorded, between user, host and model, into timeline entries.

use trunkline::trace::Side;
use trunkline::wire::{Object, Raw};

use super::{Context, Explainer};
use crate::explain::{TimelineEntry, brief};

const MAX_FAILURES: usize = 10;

impl Explainer {
    pub(super) fn on_step(&mut self, cx: &Context, name: &str, data: &Object) {
        let [text, tool, outcome] = ["text", "tool", "outcome"].map(|key| field(data, key));
        let (from, text) = match name {
            "prompt" => {
                self.told_failures.clear();
                (Side::Client, text)
            }
            "request" => {
                let [model, tools, messages] =
                    ["model", "tools", "messages"].map(|key| field(data, key));
                (Side::Client, format!("asks {model} (tools: {tools}, messages: {messages})"))
            }
            "reply" => {
                let calls = data.objects::<Object>("calls").into_iter();
                let calls = calls
                    .map(|it| format!("call {} {}", field(&it, "tool"), field(&it, "arguments")));
                let parts: Vec<_> =
                    [text].into_iter().filter(|it| !it.is_empty()).chain(calls).collect();
                (Side::Server, brief(&parts.join("; ")))
            }
            "result" => {
                if outcome != "ok" && self.told_failures.len() < MAX_FAILURES {
                    self.told_failures.push(format!("{tool} ({outcome})"));
                }
                let text = format!("Was told that {tool} ended as {outcome}: {text}");
                return self.ready.push_back(cx.note(Side::Server, text));
            }
            "consent" => (Side::Client, format!("May {tool} be called? {}", field(data, "answer"))),
            "failure" => (cx.from, format!("failed as {outcome}: {text}")),
            "answer" => (Side::Server, text),
            _ => (cx.from, brief(&format!("{name} {}", Raw::from(data)))),
        };
        self.ready.push_back(TimelineEntry::Step(cx.arrow(from, from == Side::Server, text)));
        if name == "answer" && !self.told_failures.is_empty() {
            let failures = std::mem::take(&mut self.told_failures).join(", ");
            let warning = format!(
                "Before this answer the model was told of a failure: {failures}. If the answer hides that, the meaning was lost in the model."
            );
            self.ready.push_back(cx.note(Side::Server, warning));
        }
    }
}

fn field(data: &Object, key: &str) -> String {
    let value = data.get(key).filter(|it| it.json() != "null");
    value.map(|it| brief(&it.text().unwrap_or(it.json().into()))).unwrap_or_default()
}
