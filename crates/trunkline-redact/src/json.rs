//! One pass over a JSON text that replaces its secrets and copies every other byte.

use std::borrow::Cow;
use std::ops::Range;

use trunkline::wire::{Object, Raw};
use trunkline::work;

use crate::names::{
    can_be_secret, is_label, is_labelled, is_secret, is_secret_flag, is_secret_setting,
};
use crate::{REDACTED, Redactor, TextKind, digest};

/// Members that hold schemas or capabilities. A `password` in one is a name, not a secret.
const DEFINITIONS: [&str; 6] = [
    "inputSchema",
    "outputSchema",
    "requestedSchema",
    "capabilities",
    "io.modelcontextprotocol/clientCapabilities",
    "mcp/www_authenticate",
];
/// Endings of the names of tokens that only mark a position, and are no secret.
const CURSOR_ENDINGS: [&str; 4] = ["progresstoken", "pagetoken", "nexttoken", "continuationtoken"];
/// Base64 this long is a file, in which anything that looks like a token is chance.
const MIN_FILE_LENGTH: usize = 4096;
const MAX_MEMBERS: usize = 10_000;

/// How a value is redacted, which depends on where it is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Role {
    /// Part of a message, where some names are the protocol's.
    Protocol,
    /// A tool's arguments or result, where no name is the protocol's.
    #[default]
    Arguments,
    Secret,
    State,
    Sentence,
    Description,
    Definition,
    /// `inputRequests` or `inputResponses`, whose keys the server chose.
    Asks,
    /// A list of tools, prompts or resources, or an item of one.
    Listing,
}

/// An object or an array that is open.
#[derive(Default)]
struct Container {
    role: Role,
    is_object: bool,
    /// The role of the member whose name was just read.
    member: Option<Role>,
    is_label: bool,
    /// While the member `value` is read, where it starts. The label may come after it.
    value_start: Option<usize>,
    values: Vec<Range<usize>>,
    /// After `"name": "API_KEY"` in an object, or `"--token"` in an array.
    announces_secret: bool,
}

/// `json` must be valid. `None` if it holds no secret.
pub(crate) fn redact(json: &str, role: Role, redactor: &Redactor) -> Option<String> {
    let (mut edits, mut at) = (Vec::new(), 0);
    let (mut outer, mut container) = (Vec::new(), Container { role, ..Container::default() });
    while let Some(first) = json.as_bytes().get(at) {
        let token = json.get(at..at + token_length(&json.as_bytes()[at..])).unwrap_or_default();
        let replacement = match first {
            b'{' | b'[' => {
                let (role, is_object) = (container.next_role(), *first == b'{');
                let inner = Container { role, is_object, ..Container::default() };
                outer.push(std::mem::replace(&mut container, inner));
                None
            }
            b',' => {
                container.end_member(at);
                None
            }
            b'}' | b']' => {
                container.end_member(at);
                let values = container.values.drain(..).filter(|_| container.announces_secret);
                edits.extend(values.filter_map(|it| labelled_secret(json, it)));
                container = outer.pop().unwrap_or(container);
                None
            }
            b'"' => container.string(&unquote(token), at + token.len(), redactor),
            b'-' | b'0'..=b'9' => (container.next_role() == Role::Secret).then(|| REDACTED.into()),
            b't' | b'f' | b'n' => {
                container.next_role();
                None
            }
            _ => None,
        };
        edits.extend(replacement.map(|text| (at..at + token.len(), text)));
        at += token.len().max(1);
    }
    edits.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
    let (mut shown, mut copied) = (String::new(), 0);
    for (range, text) in edits {
        if range.start >= copied {
            shown.extend([&json[copied..range.start], Raw::from(text).json()]);
            copied = range.end;
        }
    }
    (copied > 0).then(|| shown + &json[copied..])
}

/// The members of an object, unless it has over 10,000: each takes 64 bytes however short it is.
/// It counts its [work], and is `None` once that is interrupted.
pub fn members(value: &Raw) -> Option<Object> {
    let json = value.json().as_bytes();
    value.is_object().then_some(())?;
    let colons = json.iter().filter(|byte| **byte == b':').count();
    work::spend(json.len() / 32 + colons).ok()?;
    let is_too_wide = colons > MAX_MEMBERS && parts(value.json()).nth(2 * MAX_MEMBERS).is_some();
    if is_too_wide { None } else { value.object() }
}

/// The items of an array, or the names and values of an object in turn. `json` must be valid.
pub(crate) fn parts(json: &str) -> impl Iterator<Item = &str> {
    let mut at = 1;
    std::iter::from_fn(move || {
        let (mut start, mut depth) = (at, 0_usize);
        loop {
            let rest = json.as_bytes().get(at..)?;
            at += token_length(rest);
            match rest.first()? {
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth = depth.checked_sub(1)?,
                b',' | b':' | ..=b' ' if depth == 0 => start = at,
                _ => {}
            }
            if depth == 0 && start < at {
                return json.get(start..at);
            }
        }
    })
}

/// The edit for a `value` that came before its label. `member` starts after its name.
fn labelled_secret(json: &str, member: Range<usize>) -> Option<(Range<usize>, String)> {
    let rest = json.get(member.clone())?.trim_start().strip_prefix(':')?.trim_start();
    let (start, value) = (member.end - rest.len(), rest.trim_end());
    can_be_secret(value).then(|| (start..start + value.len(), REDACTED.into()))
}

impl Container {
    fn end_member(&mut self, at: usize) {
        self.values.extend(self.value_start.take().map(|start| start..at));
    }

    /// The role of the value that starts here.
    fn next_role(&mut self) -> Role {
        if self.is_object {
            return self.member.take().unwrap_or(Role::Arguments);
        }
        if std::mem::take(&mut self.announces_secret) { Role::Secret } else { self.role }
    }

    /// The replacement, if any, for a key or a string that ends at `end`.
    fn string(&mut self, text: &str, end: usize, redactor: &Redactor) -> Option<String> {
        let shown = if self.is_object && self.member.is_none() {
            self.member = Some(self.role_of(text));
            self.is_label = is_label(text);
            self.value_start = (is_labelled(text) && !self.announces_secret).then_some(end);
            redactor.text(text, TextKind::Documentation)
        } else {
            let role = self.next_role();
            self.announces_secret |= matches!(role, Role::Protocol | Role::Arguments)
                && match self.is_object {
                    true => self.is_label && is_secret_setting(text),
                    false => is_secret_flag(text),
                };
            match role {
                Role::Secret => REDACTED.into(),
                Role::State => digest(text).into(),
                Role::Definition | Role::Description => {
                    redactor.text(text, TextKind::Documentation)
                }
                Role::Sentence => redactor.text(text, TextKind::Sentence),
                _ if is_file(text) => return None,
                _ => redactor.text(text, TextKind::Data),
            }
        };
        (shown != text).then(|| shown.into_owned())
    }

    fn role_of(&self, name: &str) -> Role {
        match (self.role, name) {
            (Role::Secret | Role::Definition, _) => self.role,
            (Role::Asks, _) => Role::Protocol,
            (_, "requestState") => Role::State,
            (Role::Arguments, _) if self.is_secret(name) => Role::Secret,
            (Role::Arguments, _) => Role::Arguments,
            (Role::Listing, "arguments") => Role::Listing,
            (_, "arguments" | "structuredContent") => Role::Arguments,
            (Role::Listing, "description" | "title") | (_, "instructions") => Role::Description,
            (_, "tools" | "prompts" | "resources" | "resourceTemplates") => Role::Listing,
            (_, "inputRequests" | "inputResponses") => Role::Asks,
            (_, "message") => Role::Sentence,
            _ if DEFINITIONS.contains(&name) => Role::Definition,
            _ if self.is_secret(name) => Role::Secret,
            _ => Role::Protocol,
        }
    }

    fn is_secret(&self, name: &str) -> bool {
        (self.announces_secret && is_labelled(name)) || (is_secret(name) && !is_cursor(name))
    }
}

fn is_cursor(name: &str) -> bool {
    let letters = name.replace(['_', '-'], "").to_ascii_lowercase();
    CURSOR_ENDINGS.iter().any(|it| letters.ends_with(it))
}

fn is_file(text: &str) -> bool {
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    text.len() >= MIN_FILE_LENGTH && text.trim_end_matches('=').bytes().all(is_base64)
}

/// The length of the string, number or word that starts here, and otherwise 1.
fn token_length(rest: &[u8]) -> usize {
    if rest.first() != Some(&b'"') {
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        return rest.iter().take_while(is_part).count().max(1);
    }
    let mut at = 1;
    while let Some(byte) = rest.get(at).filter(|byte| **byte != b'"') {
        at += if *byte == b'\\' { 2 } else { 1 };
    }
    rest.len().min(at + 1)
}

pub(crate) fn unquote(string: &str) -> Cow<'_, str> {
    if !string.contains('\\') {
        return string.trim_matches('"').into();
    }
    Raw::parse(string).ok().and_then(|it| Some(it.text()?.into_owned())).unwrap_or_default().into()
}
