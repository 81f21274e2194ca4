//! Keeps credentials out of a trace, and everything else in it as it was.

mod json;
mod text;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::Path;

use parking_lot::RwLock;
use trunkline::trace::{Event, Headers, REDACTED};
use trunkline::wire::Raw;
use trunkline_gateway::secrecy::{Prose, hide_arguments, is_secret, is_secret_flag, parts};

use self::text::{Known, digest};

/// How many pieces of the credentials in passing headers are looked for in what follows them.
const RECENT: usize = 64;

#[derive(Default)]
pub(super) struct Redactor(RwLock<Known>);

impl Redactor {
    pub(super) fn of_this_process() -> Self {
        let redactor = Self::default();
        inherited_secrets().for_each(|(_, value)| redactor.conceal(&value));
        redactor
    }

    pub(super) fn conceal(&self, secret: &str) {
        remember(&mut self.0.write().given, secret);
    }

    pub(super) fn redact(&self, event: Event) -> Event {
        let text = |text: String, prose| self.0.read().text(&text, prose).into_owned();
        match event {
            Event::Open { transport, target } => {
                let target = match &*transport {
                    "stdio" => self.command_line(&target),
                    _ => self.0.read().url(&target),
                };
                Event::Open { transport, target }
            }
            Event::Request { method, path, headers } => {
                let headers = self.headers(headers);
                Event::Request { method, path: self.0.read().url(&path), headers }
            }
            Event::Response { status, headers } => {
                Event::Response { status, headers: self.headers(headers) }
            }
            Event::Message(message) => Event::Message(self.json(message)),
            Event::Text(it) => Event::Text(text(it, Prose::No)),
            Event::Stderr(it) => Event::Stderr(text(it, Prose::No)),
            Event::Unsent(it) => Event::Unsent(text(it, Prose::Yes)),
            Event::End(it) => Event::End(text(it, Prose::Yes)),
            Event::Step { name, data } => {
                Event::Step { name, data: self.json(data.into()).object().unwrap_or_default() }
            }
            _ => Event::Text(REDACTED.into()),
        }
    }

    fn json(&self, value: Raw) -> Raw {
        match json::redact(value.json(), &self.0.read()) {
            Some(changed) => Raw::parse(&changed).unwrap_or_else(|_| REDACTED.into()),
            None => value,
        }
    }

    fn headers(&self, mut headers: Headers) -> Headers {
        for (name, value) in &mut headers {
            *value = match name.as_str() {
                "mcp-session-id" => digest(value),
                "www-authenticate" | "proxy-authenticate" => {
                    self.0.read().text(value, Prose::Manual).into_owned()
                }
                "location" | "content-location" | "referer" => self.0.read().url(value),
                name if holds_credential(name) && !name.starts_with("access-control-") => {
                    let recent = &mut self.0.write().recent;
                    remember(recent, value);
                    recent.drain(..recent.len().saturating_sub(RECENT));
                    REDACTED.into()
                }
                _ => self.0.read().text(value, Prose::No).into_owned(),
            };
        }
        headers
    }

    fn command_line(&self, line: &str) -> String {
        let mut words =
            shlex::split(line).unwrap_or_else(|| line.split(' ').map(String::from).collect());
        let mut hidden = hide_arguments(&mut words);
        for at in 1..words.len() {
            if is_secret_flag(&words[at - 1]) && !words[at].starts_with("--") {
                hidden.push(std::mem::replace(&mut words[at], REDACTED.into()));
            }
        }
        hidden.iter().for_each(|secret| self.conceal(secret));
        let known = self.0.read();
        let shown = words.iter().map(|word| match known.text(word, Prose::No) {
            word if word.contains(' ') => format!("'{word}'"),
            word => word.into_owned(),
        });
        shown.collect::<Vec<_>>().join(" ")
    }
}

/// The variables that are named like secrets. A server inherits them, and may print them.
pub(crate) fn inherited_secrets() -> impl Iterator<Item = (String, String)> {
    let text = |it: OsString| it.to_string_lossy().into_owned();
    // As in `SECRET_KEY_BASE` and `GITHUB_TOKEN_WORK`.
    let is_telltale =
        |word: &str| ["key", "secret", "token"].iter().any(|it| word.eq_ignore_ascii_case(it));
    std::env::vars_os().map(move |(name, value)| (text(name), text(value))).filter(
        move |(name, value)| {
            // As `PWD` and `GOOGLE_APPLICATION_CREDENTIALS` do.
            let names_a_file = || Path::new(value).is_absolute() && Path::new(value).exists();
            (holds_credential(name) || name.split('_').any(is_telltale)) && !names_a_file()
        },
    )
}

/// Of headers and variables, `X-Goog-Key` and `STRIPE_KEY` do, though a member named `key` doesn't.
fn holds_credential(name: &str) -> bool {
    let last = name.rsplit(['-', '_']).next().unwrap_or_default();
    is_secret(name) || ["key", "signature", "pat"].iter().any(|it| last.eq_ignore_ascii_case(it))
}

fn remember(list: &mut VecDeque<String>, secret: &str) {
    for part in parts(secret).filter(|it| *it != REDACTED) {
        if !list.iter().any(|it| it == part) {
            list.push_back(part.into());
        }
    }
}
