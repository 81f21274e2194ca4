//! Turns the steps that a host recorded, between user, host and model, into timeline entries.

use trunkline::trace::Side;
use trunkline::wire::{Object, Raw};

use super::{Arrow, Note, Position, TimelineEntry, brief};

const MAX_FAILURES: usize = 10;

/// The failures that the model has been told of since the user last spoke.
#[derive(Debug, Default)]
pub(super) struct HostSteps(Vec<String>);

impl HostSteps {
    pub(super) fn step(
        &mut self,
        position: Position,
        (client, server): (&str, &str),
        from: Side,
        name: &str,
        data: &Object,
    ) -> Vec<TimelineEntry> {
        let arrow = |side: Side, text: String| {
            let is_answer = side == Side::Server;
            let (from, to) = if is_answer { (server, client) } else { (client, server) };
            let arrow = Arrow { position, from: from.into(), to: to.into(), is_answer, text };
            TimelineEntry::Step(arrow)
        };
        let note = |text| TimelineEntry::Note(Note { position, party: server.into(), text });
        let [text, tool, outcome] = ["text", "tool", "outcome"].map(|key| field(data, key));
        match name {
            "prompt" => {
                self.0.clear();
                vec![arrow(Side::Client, text)]
            }
            "request" => {
                let [model, tools, messages] =
                    ["model", "tools", "messages"].map(|key| field(data, key));
                let text = format!("asks {model} (tools: {tools}, messages: {messages})");
                vec![arrow(Side::Client, text)]
            }
            "reply" => {
                let calls = data.objects::<Object>("calls").into_iter();
                let calls = calls
                    .map(|it| format!("call {} {}", field(&it, "tool"), field(&it, "arguments")));
                let parts: Vec<_> =
                    [text].into_iter().filter(|it| !it.is_empty()).chain(calls).collect();
                vec![arrow(Side::Server, brief(&parts.join("; ")))]
            }
            "result" => {
                if outcome != "ok" && self.0.len() < MAX_FAILURES {
                    self.0.push(format!("{tool} ({outcome})"));
                }
                vec![note(format!("Was told that {tool} ended as {outcome}: {text}"))]
            }
            "consent" => {
                let answer = field(data, "answer");
                vec![arrow(Side::Client, format!("May {tool} be called? {answer}"))]
            }
            "failure" => vec![arrow(from, format!("failed as {outcome}: {text}"))],
            "answer" if self.0.is_empty() => vec![arrow(Side::Server, text)],
            "answer" => {
                let failures = std::mem::take(&mut self.0).join(", ");
                let warning = format!(
                    "Before this answer the model was told of a failure: {failures}. If the answer hides that, the meaning was lost in the model."
                );
                vec![arrow(Side::Server, text), note(warning)]
            }
            _ => vec![arrow(from, brief(&format!("{name} {}", Raw::from(data))))],
        }
    }
}

fn field(data: &Object, key: &str) -> String {
    let value = data.get(key).filter(|it| it.json() != "null");
    value.map(|it| brief(&it.text().unwrap_or(it.json().into()))).unwrap_or_default()
}
