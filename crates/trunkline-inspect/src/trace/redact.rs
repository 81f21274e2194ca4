//! Redacts credentials from trace events, and changes nothing else.

use parking_lot::RwLock;
use trunkline::trace::{Event, Headers};
use trunkline::wire::Raw;
use trunkline_redact::command::{mask_arguments, masked_part};
use trunkline_redact::names::{inherited_secrets, is_secret_setting};
use trunkline_redact::{MASK, REDACTED, Redactor, TextKind, digest};

use super::arguments::ListedTools;

/// Learns secrets from the events that pass, and hides them in those that follow.
#[derive(Debug, Default)]
pub(crate) struct EventRedactor {
    redactor: RwLock<Redactor>,
    tools: RwLock<ListedTools>,
}

impl EventRedactor {
    pub(super) fn of_this_process() -> Self {
        let redactor = Self::default();
        inherited_secrets().for_each(|(_, value)| redactor.conceal(&value));
        redactor
    }

    pub(super) fn conceal(&self, secret: &str) {
        self.redactor.write().known().add(secret, REDACTED);
    }

    pub(crate) fn redact(&self, event: Event) -> Event {
        match event {
            Event::Open { transport, target } => {
                let target = match &*transport {
                    "stdio" => self.command_line(&target),
                    _ => self.redactor.read().url(&target),
                };
                Event::Open { transport, target }
            }
            Event::Request { method, path, headers } => {
                let headers = self.headers(headers);
                Event::Request { method, path: self.redactor.read().url(&path), headers }
            }
            Event::Response { status, headers } => {
                Event::Response { status, headers: self.headers(headers) }
            }
            Event::Message(message) => Event::Message(self.json(message)),
            Event::Text(it) => Event::Text(self.redactor.read().line(&it)),
            Event::Stderr(it) => Event::Stderr(self.redactor.read().line(&it)),
            Event::Unsent(it) => Event::Unsent(self.text(&it, TextKind::Sentence)),
            Event::End(it) => Event::End(self.text(&it, TextKind::Sentence)),
            Event::Step { name, data } => {
                Event::Step { name, data: self.json(data.into()).object().unwrap_or_default() }
            }
            _ => Event::Text(REDACTED.into()),
        }
    }

    fn text(&self, text: &str, kind: TextKind) -> String {
        self.redactor.read().text(text, kind).into_owned()
    }

    fn json(&self, message: Raw) -> Raw {
        if message.json().contains("inputSchema") {
            self.tools.write().learn(&message);
        }
        let (message, hidden) = self.tools.read().hide(message);
        for secret in hidden.texts() {
            self.redactor.write().known().add_transient(secret, REDACTED);
        }
        self.redactor.read().message(message)
    }

    fn headers(&self, mut headers: Headers) -> Headers {
        for (name, value) in &mut headers {
            *value = match name.as_str() {
                "mcp-session-id" => digest(value),
                "www-authenticate" | "proxy-authenticate" => {
                    self.text(value, TextKind::Documentation)
                }
                "location" | "content-location" | "referer" => self.redactor.read().url(value),
                name if is_secret_setting(name) && !name.starts_with("access-control-") => {
                    self.redactor.write().known().add_transient(value, REDACTED);
                    REDACTED.into()
                }
                _ => self.text(value, TextKind::Data),
            };
        }
        headers
    }

    fn command_line(&self, line: &str) -> String {
        let words =
            shlex::split(line).unwrap_or_else(|| line.split(' ').map(String::from).collect());
        let masked = mask_arguments(&words);
        words
            .iter()
            .zip(&masked)
            .for_each(|(real, shown)| self.conceal(masked_part(real, shown).0));
        let shown = words.iter().zip(masked).map(|(real, shown)| {
            let shown = if shown == *real { shown } else { shown.replace(MASK, REDACTED) };
            match self.text(&shown, TextKind::Data) {
                word if word.contains(' ') => format!("'{word}'"),
                word => word,
            }
        });
        shown.collect::<Vec<_>>().join(" ")
    }
}
