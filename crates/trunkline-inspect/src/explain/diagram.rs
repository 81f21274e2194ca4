//! Entries as a Mermaid sequence diagram.

use std::fmt::Write;

use trunkline::Outcome;
use trunkline_redact::escape;

use super::TimelineEntry;
use crate::Status;

const MAX_PARTIES: usize = 64;
const MAX_LABEL_CHARS: usize = 160;

/// Draws entries one at a time, declaring each party where it first appears.
#[derive(Debug, Default)]
pub struct Diagram {
    parties: Vec<String>,
}

impl Diagram {
    /// The first line of a diagram.
    pub const START: &'static str = "sequenceDiagram\n";

    /// The lines for this entry, which may be none.
    pub fn draw(&mut self, entry: &TimelineEntry) -> String {
        let mut lines = String::new();
        let (client, server, text) = match entry {
            TimelineEntry::Message(arrow) | TimelineEntry::Step(arrow) => {
                let [from, to] = [&arrow.from, &arrow.to].map(|name| self.party(name, &mut lines));
                let line = if arrow.is_answer { "-->>" } else { "->>" };
                return format!("{lines}    p{from}{line}p{to}: {}\n", label(&arrow.text));
            }
            TimelineEntry::Note(note) => (&*note.party, &*note.party, label(&note.text)),
            TimelineEntry::Call(call) if call.outcome != Outcome::Ok => {
                let verdict = label(&format!("{}: {}", call.outcome, call.detail));
                (&*call.client, &*call.server, format!("{verdict}<br/>{}", call.path()))
            }
            TimelineEntry::Check(check) if matches!(check.status, Status::Warn | Status::Fail) => {
                ("client", "client", label(&format!("{}: {}", check.status, check.detail)))
            }
            _ => return lines,
        };
        let [first, last] = [client, server].map(|name| self.party(name, &mut lines));
        let span = if first == last { format!("p{first}") } else { format!("p{first},p{last}") };
        format!("{lines}    Note over {span}: {text}\n")
    }

    fn party(&mut self, name: &str, lines: &mut String) -> usize {
        let find = |name: &str| self.parties.iter().position(|it| it == name);
        let name =
            if self.parties.len() < MAX_PARTIES || find(name).is_some() { name } else { "others" };
        find(name).unwrap_or_else(|| {
            let _ = writeln!(lines, "    participant p{} as {}", self.parties.len(), label(name));
            self.parties.push(name.into());
            self.parties.len() - 1
        })
    }
}

/// Escapes every character that isn't known to be harmless in Mermaid, HTML and Markdown.
fn label(text: &str) -> String {
    let mut label = String::new();
    for character in text.chars().take(MAX_LABEL_CHARS) {
        match character {
            _ if character.is_control() => label.push(' '),
            _ if escape::is_hidden(character) => {
                label += &self::label(&escape::line(&character.to_string()))
            }
            _ if character.is_alphanumeric() || " .,_/-?!()'=".contains(character) => {
                label.push(character)
            }
            _ => {
                let _ = write!(label, "#{};", u32::from(character));
            }
        }
    }
    if label.trim().is_empty() || text.chars().nth(MAX_LABEL_CHARS).is_some() {
        label += "...";
    }
    label
}
