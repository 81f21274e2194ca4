//! The other ways in which a server may read a text: in another case or Unicode form, trimmed, or
//! as a path.

use std::sync::OnceLock;

use icu_properties::CodePointSetData;
use icu_properties::props::DefaultIgnorableCodePoint;
use percent_encoding::percent_decode_str;
use trunkline::wire::keys::fold_case;
use unicode_normalization::UnicodeNormalization;

/// A proxy, a framework and a handler may each decode once.
const MAX_DECODINGS: usize = 3;

/// A string as it was sent. Its other spellings are worked out when they are first needed.
pub(super) struct Text {
    sent: String,
    spellings: OnceLock<Spellings>,
}

pub(super) struct Spellings {
    /// In one case and one Unicode form, with nothing invisible.
    pub(super) folded: String,
    /// `None` where that changes nothing.
    path: Option<String>,
    /// Whether it has a `..` part. Links decide where that leads, so it may be anywhere.
    pub(super) climbs: bool,
}

impl Text {
    pub(super) fn as_str(&self) -> &str {
        &self.sent
    }

    pub(super) fn spellings(&self) -> &Spellings {
        self.spellings.get_or_init(|| Spellings::of(fold_visible(&self.sent)))
    }
}

impl<T: Into<String>> From<T> for Text {
    fn from(sent: T) -> Self {
        Self { sent: sent.into(), spellings: OnceLock::new() }
    }
}

impl Spellings {
    pub(super) fn of(folded: String) -> Self {
        let trimmed = trim(&folded);
        if !trimmed.contains(['/', '\\', '%', '.']) {
            return Self { folded, path: None, climbs: false };
        }
        let (path, climbs) = resolve(&decode(trimmed));
        Self { path: Some(path).filter(|path| path != trimmed), folded, climbs }
    }

    pub(super) fn trimmed(&self) -> &str {
        trim(&self.folded)
    }

    /// Decoded, with `/` between its parts, and no `file:`, `~`, `.`, `..` or empty part.
    pub(super) fn path(&self) -> &str {
        self.path.as_deref().unwrap_or(self.trimmed())
    }
}

/// Decomposed, so that a text's pieces fold as the whole does.
pub(super) fn fold(text: &str) -> String {
    if text.is_ascii() { fold_case(text) } else { fold_case(&String::from_iter(text.nfkd())) }
}

/// Directories and databases that ignore case also pass over these characters.
fn fold_visible(text: &str) -> String {
    let (mut folded, ignorable) =
        (fold(text), CodePointSetData::new::<DefaultIgnorableCodePoint>());
    if !folded.is_ascii() {
        folded.retain(|character| !ignorable.contains(character));
    }
    folded
}

/// Between them, Python, Java and JavaScript trim all of these.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|character: char| character.is_whitespace() || character.is_control())
}

/// A URL parser also drops tabs and line ends, wherever they are.
fn decode(text: &str) -> String {
    let mut text = text.to_owned();
    for _ in 0..MAX_DECODINGS {
        if text.contains('%') {
            text = fold_visible(&percent_decode_str(&text).decode_utf8_lossy());
        }
    }
    text.retain(|character| !matches!(character, '\t' | '\n' | '\r'));
    text.replace('\\', "/")
}

/// Also says whether it had a `..` part.
fn resolve(text: &str) -> (String, bool) {
    let (mut root, path, mut climbs) = split_root(text);
    let mut parts = Vec::new();
    for part in path.split('/') {
        if is_parent(part) {
            climbs = true;
            parts.pop();
            continue;
        }
        // Windows drops these from the end of a name.
        parts.extend(Some(part.trim_end_matches(['.', ' '])).filter(|part| !part.is_empty()));
    }
    if root.len() > 1 && !parts.is_empty() {
        root.push('/');
    }
    (root + &parts.join("/"), climbs)
}

/// What no `..` can leave (`/`, a URL's origin, or nothing), the rest, and whether a `..` stands
/// where the host should.
fn split_root(text: &str) -> (String, &str, bool) {
    let is_scheme =
        |it: &str| it.len() > 1 && it.chars().all(|it| it.is_alphanumeric() || it == '+');
    let Some((scheme, rest)) = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme))
    else {
        let in_a_home = || Some(text.strip_prefix('~')?.split_once('/')?.1.trim_start_matches('/'));
        let path = text.strip_prefix("FILE:").or_else(in_a_home).unwrap_or(text);
        return (if path.starts_with('/') { "/" } else { "" }.into(), path, false);
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let host = authority.rsplit('@').next().unwrap_or(authority);
    let root = match scheme {
        "FILE" => "/".into(),
        _ => {
            let port = if scheme == "HTTP" { ":80" } else { ":443" };
            format!("{scheme}://{}", host.strip_suffix(port).unwrap_or(host).trim_end_matches('.'))
        }
    };
    (root, path, is_parent(authority))
}

/// Some servers end a part at a parameter, a query, a fragment or a NUL.
fn is_parent(part: &str) -> bool {
    part.split([';', '?', '#', '\0']).next().is_some_and(|name| trim(name) == "..")
}
