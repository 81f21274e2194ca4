//! Redacts text, JSON-RPC messages and URLs, by known values, patterns and names.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};

use trunkline::wire::Raw;
use trunkline::{KnownSecrets, work};

use crate::REDACTED;
use crate::command::{mask_arguments, masked_part};
use crate::json::{self, Role};
use crate::names::inherited_secrets;
use crate::patterns::{self, TextKind, digest};

/// The largest JSON in a text of which [`Redactor::start`] shows anything.
const MAX_JSON: usize = 64 << 10;
/// A shorter word after a private key's first line may be an ordinary one.
const MIN_KEY_LINE: usize = 16;

/// Takes secrets out of text. The default knows no value, and goes by names and shapes.
#[derive(Debug, Default)]
pub struct Redactor {
    known: KnownSecrets,
    is_in_private_key: AtomicBool,
}

impl Redactor {
    /// For the output of a child process, which inherits this one's environment. A secret among its
    /// arguments is shown as [`MASK`](crate::MASK), and one in a variable as `${NAME}`.
    pub fn for_program(arguments: &[String]) -> Self {
        let mut redactor = Self::default();
        for (real, shown) in arguments.iter().zip(mask_arguments(arguments)) {
            let (secret, mark) = masked_part(real, &shown);
            redactor.known.add(secret, mark);
        }
        redactor.add_inherited();
        redactor
    }

    /// Adds the [inherited secrets](inherited_secrets), each to be shown as `${NAME}`.
    pub fn add_inherited(&mut self) {
        inherited_secrets()
            .for_each(|(name, value)| self.known.add(&value, &format!("${{{name}}}")));
    }

    /// The values that it hides wherever they appear.
    pub fn known(&mut self) -> &mut KnownSecrets {
        &mut self.known
    }

    /// A text without its secrets. One that is JSON, as a tool's often is, stays JSON.
    pub fn text<'a>(&self, text: &'a str, kind: TextKind) -> Cow<'a, str> {
        if kind != TextKind::Documentation && is_json(text) {
            // A log line or a stray answer may hold a whole message.
            let role = if text.contains("\"jsonrpc\"") { Role::Protocol } else { Role::Arguments };
            return json::redact(text, role, self).map_or(text.into(), Cow::Owned);
        }
        match self.known.hide(text) {
            Cow::Borrowed(text) => patterns::hide(text, text.len(), kind),
            Cow::Owned(text) => patterns::hide(&text, text.len(), kind).into_owned().into(),
        }
    }

    /// Redacts the first `limit` bytes, and drops the rest. A secret that starts in them is hidden
    /// whole, and the cost doesn't grow with the rest. It uses no known values.
    #[inline]
    pub fn start(text: &str, limit: usize, kind: TextKind) -> Cow<'_, str> {
        if !is_json(text) {
            return patterns::hide(text, limit, kind);
        }
        if text.len() > MAX_JSON || work::spend(2 * text.len()).is_err() {
            return "".into();
        }
        let shown = Self::default().text(text, kind);
        let end = if text.len() <= limit { shown.len() } else { shown.floor_char_boundary(limit) };
        shown[..end].to_owned().into()
    }

    /// The next line of a program's output. A private key is hidden on each of its lines.
    pub fn line(&self, line: &str) -> String {
        let (begin, end) = (line.rfind("-----BEGIN "), line.rfind("-----END "));
        let was_in_key = self.is_in_private_key.load(Ordering::Relaxed);
        if begin.is_some() || end.is_some() {
            let is_in_key = begin > end && line.contains("PRIVATE KEY");
            self.is_in_private_key.store(is_in_key, Ordering::Relaxed);
        }
        let shown = self.text(line, TextKind::Data);
        let before = shown.trim_end().trim_end_matches(is_base64);
        let word = &shown.trim_end()[before.len()..];
        let is_key_line = word.len() >= MIN_KEY_LINE
            || word.ends_with('=')
            || (!word.is_empty() && before.trim().is_empty());
        if was_in_key && is_key_line { [before, REDACTED].concat() } else { shown.into_owned() }
    }

    /// A JSON-RPC message without its secrets, and with every other byte as it was.
    ///
    /// A `requestState` becomes its [`digest`]. The names in schemas, capabilities and asks stay.
    pub fn message(&self, message: Raw) -> Raw {
        match json::redact(message.json(), Role::Protocol, self) {
            Some(changed) => Raw::parse(&changed).unwrap_or_else(|_| REDACTED.into()),
            None => message,
        }
    }

    /// A URL or a path, with no value left in its query.
    pub fn url(&self, url: &str) -> String {
        let Some((path, query)) = url.split_once('?') else {
            return self.text(url, TextKind::Data).into_owned();
        };
        let pairs = query.split('&').map(|pair| match pair.split_once('=') {
            Some((name, value)) if is_session(name) => format!("{name}={}", digest(value)),
            Some((name, value)) if !value.trim_matches('=').is_empty() => {
                format!("{name}={REDACTED}")
            }
            _ => REDACTED.into(),
        });
        format!("{}?{}", self.text(path, TextKind::Data), pairs.collect::<Vec<_>>().join("&"))
    }
}

#[inline]
fn is_json(text: &str) -> bool {
    matches!(text.as_bytes().trim_ascii_start(), [b'{' | b'[', ..]) && Raw::parse(text).is_ok()
}

fn is_base64(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '+' | '/' | '=')
}

fn is_session(name: &str) -> bool {
    name.replace(['_', '-'], "").eq_ignore_ascii_case("sessionid")
}
