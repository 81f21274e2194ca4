//! One pass over a JSON text that replaces its secrets and copies every other byte.

use std::borrow::Cow;

use trunkline::trace::REDACTED;
use trunkline::wire::Raw;
use trunkline_gateway::secrecy::{Prose, is_secret, is_secret_flag};

use super::text::{Known, digest};

/// These describe, so a `password` in one is the name of something.
const DEFINITIONS: [&str; 6] = [
    "inputSchema",
    "outputSchema",
    "requestedSchema",
    "capabilities",
    "io.modelcontextprotocol/clientCapabilities",
    "mcp/www_authenticate",
];
/// How the names end of tokens that only mark a place.
const BOOKMARKS: [&str; 4] = ["progresstoken", "pagetoken", "nexttoken", "continuationtoken"];
/// Base64 of this length is a file, in which a token's shape would be chance.
const SHORTEST_FILE: usize = 4096;

/// What a value is, by where it stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Data,
    Secret,
    State,
    Sentence,
    Description,
    Definition,
    /// An object whose names the server chose for its asks.
    Asks,
    /// A list of tools, prompts or resources, or an item of one.
    Listing,
}

/// An object or an array that is open.
struct Level {
    role: Role,
    is_object: bool,
    /// That of the member whose name was just read.
    member: Option<Role>,
    is_label: bool,
    /// After `"name": "API_KEY"` in an object, or `"--token"` in an array.
    announces_secret: bool,
}

/// `json` must be valid. `None` if it holds no secret.
pub(super) fn redact(json: &str, known: &Known) -> Option<String> {
    let (mut shown, mut copied, mut at) = (String::new(), 0, 0);
    let (mut outer, mut level) = (Vec::new(), Level::new(Role::Data, false));
    while let Some(first) = json.as_bytes().get(at) {
        let token = json.get(at..at + token_length(&json.as_bytes()[at..])).unwrap_or_default();
        let replacement = match first {
            b'{' | b'[' => {
                let inner = Level::new(level.next_role(), *first == b'{');
                outer.push(std::mem::replace(&mut level, inner));
                None
            }
            b'}' | b']' => {
                level = outer.pop().unwrap_or(level);
                None
            }
            b'"' => level.string(&unquote(token), known),
            b'-' | b'0'..=b'9' => (level.next_role() == Role::Secret).then(|| REDACTED.into()),
            b't' | b'f' | b'n' => {
                level.next_role();
                None
            }
            _ => None,
        };
        if let Some(text) = replacement {
            shown.extend([&json[copied..at], Raw::from(&*text).json()]);
            copied = at + token.len();
        }
        at += token.len().max(1);
    }
    (copied > 0).then(|| shown + &json[copied..])
}

impl Level {
    fn new(role: Role, is_object: bool) -> Self {
        Self { role, is_object, member: None, is_label: false, announces_secret: false }
    }

    /// The role of the value that starts here.
    fn next_role(&mut self) -> Role {
        if self.is_object {
            return self.member.take().unwrap_or(Role::Data);
        }
        if std::mem::take(&mut self.announces_secret) { Role::Secret } else { self.role }
    }

    /// What to write in place of a name or a string, if anything.
    fn string(&mut self, text: &str, known: &Known) -> Option<String> {
        let shown = if self.is_object && self.member.is_none() {
            self.member = Some(self.role_of(text));
            self.is_label = ["name", "key"].iter().any(|it| text.eq_ignore_ascii_case(it));
            known.text(text, Prose::Manual)
        } else {
            let role = self.next_role();
            self.announces_secret |= match role {
                Role::Data if self.is_object => self.is_label && is_secret(text),
                Role::Data => is_secret_flag(text),
                _ => false,
            };
            match role {
                Role::Secret => REDACTED.into(),
                Role::State => digest(text).into(),
                Role::Definition | Role::Description => known.text(text, Prose::Manual),
                Role::Sentence => known.text(text, Prose::Yes),
                _ if is_file(text) => return None,
                _ => known.text(text, Prose::No),
            }
        };
        (shown != text).then(|| shown.into_owned())
    }

    fn role_of(&self, name: &str) -> Role {
        match (self.role, name) {
            (Role::Secret | Role::Definition, _) => self.role,
            (Role::Asks, _) => Role::Data,
            (Role::Listing, "arguments") => Role::Listing,
            (Role::Listing, "description" | "title") | (_, "instructions") => Role::Description,
            (_, "tools" | "prompts" | "resources" | "resourceTemplates") => Role::Listing,
            (_, "requestState") => Role::State,
            (_, "inputRequests" | "inputResponses") => Role::Asks,
            (_, "message") => Role::Sentence,
            _ if DEFINITIONS.contains(&name) => Role::Definition,
            _ if self.announces_secret && name.eq_ignore_ascii_case("value") => Role::Secret,
            _ if is_secret(name) && !is_bookmark(name) => Role::Secret,
            _ => Role::Data,
        }
    }
}

fn is_bookmark(name: &str) -> bool {
    let letters = name.replace(['_', '-'], "").to_ascii_lowercase();
    BOOKMARKS.iter().any(|it| letters.ends_with(it))
}

fn is_file(text: &str) -> bool {
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    text.len() >= SHORTEST_FILE && text.trim_end_matches('=').bytes().all(is_base64)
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

fn unquote(string: &str) -> Cow<'_, str> {
    if !string.contains('\\') {
        return string.trim_matches('"').into();
    }
    Raw::parse(string).ok().and_then(|it| Some(it.text()?.into_owned())).unwrap_or_default().into()
}
