//! Normalises a string as a server might: case, Unicode form, trimming, and resolving it as a path
//! or a URL.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use icu_properties::CodePointSetData;
use icu_properties::props::DefaultIgnorableCodePoint;
use percent_encoding::percent_decode_str;
use trunkline::wire::keys::fold_case;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::decompose_compatible;
use url::{Position, Url};

use super::budget;
use super::uri::WEB_SCHEMES;

/// A proxy, a framework and a handler may each decode once.
const MAX_DECODINGS: usize = 3;
/// One Arabic ligature stands for 18 letters, which would let a caller multiply the work.
const MAX_EXPANSION: usize = 8;

/// A string as it was sent. Its other spellings are worked out when they are first needed.
pub(super) struct Text {
    sent: String,
    spellings: OnceLock<Spellings>,
}

pub(super) struct Spellings {
    /// In one case and one Unicode form, with nothing invisible.
    pub(super) folded: String,
    trimmed: Range<usize>,
    /// The resolved path, then variants such as a URL parser's. Empty if it can't be a path.
    paths: Vec<String>,
    /// If it has a `..` segment: all its other segments, each between slashes of its own. Servers
    /// differ on which segment a `..` removes, so any of them may remain.
    pub(super) loose_parts: Option<String>,
    /// Whether it starts with `~`.
    pub(super) is_in_a_home: bool,
}

impl Text {
    pub(super) fn as_str(&self) -> &str {
        &self.sent
    }

    pub(super) fn spellings(&self) -> &Spellings {
        static NONE: Spellings = Spellings {
            folded: String::new(),
            trimmed: 0..0,
            paths: Vec::new(),
            loose_parts: None,
            is_in_a_home: false,
        };
        self.spellings.get().unwrap_or_else(|| {
            let spellings = Spellings::of(fold(&self.sent, false));
            // They may be unfinished, and a rule's or a caller's text outlasts this decision.
            if budget::is_spent() { &NONE } else { self.spellings.get_or_init(|| spellings) }
        })
    }
}

impl<T: Into<String>> From<T> for Text {
    fn from(sent: T) -> Self {
        Self { sent: sent.into(), spellings: OnceLock::new() }
    }
}

impl Spellings {
    pub(super) fn of(folded: String) -> Self {
        let start = folded.len() - folded.trim_start_matches(is_space).len();
        let trimmed = start..start + trim(&folded).len();
        let text = &folded[trimmed.clone()];
        let (mut paths, mut loose_parts) = (Vec::new(), None);
        if text.contains(['/', '\\', '%', '.', ':', '\0']) {
            let decoded = decode(text);
            paths.push(resolve(&decoded));
            // C ends a string at a NUL, and on Windows `a::$DATA` is `a`.
            paths.extend(
                decoded.find('\0').or(decoded.find("::$")).map(|end| resolve(&decoded[..end])),
            );
            paths.extend(as_urls(text).iter().map(|url| resolve(&decode(&fold(url, false)))));
            if decoded.contains("..")
                && decoded.split('/').any(is_parent)
                && budget::allocate(2 * decoded.len()).is_ok()
            {
                let names = decoded.split('/').filter_map(name);
                loose_parts = Some(names.flat_map(|name| ["/", name, "/"]).collect());
            }
        }
        let is_in_a_home = text == "~" || in_a_home(text).is_some();
        Self { folded, trimmed, paths, loose_parts, is_in_a_home }
    }

    pub(super) fn trimmed(&self) -> &str {
        &self.folded[self.trimmed.clone()]
    }

    /// Decoded, with `/` between its parts, and no `file:`, `~`, `.`, `..` or empty part.
    pub(super) fn path(&self) -> &str {
        self.paths.first().map_or(self.trimmed(), String::as_str)
    }

    /// [`Spellings::path`], and the others that it may be.
    pub(super) fn paths(&self) -> impl Iterator<Item = &str> {
        [self.path()].into_iter().chain(self.paths.iter().skip(1).map(String::as_str))
    }
}

/// Folds case and Unicode form. It can drop invisible characters too, as directories and databases
/// that ignore case do.
pub(super) fn fold(text: &str, keeps_invisible: bool) -> String {
    if budget::allocate(text.len()).is_err() {
        return String::new();
    } else if text.is_ascii() {
        return fold_case(text);
    }
    let (invisible, mut plain) =
        (CodePointSetData::new::<DefaultIgnorableCodePoint>(), String::new());
    for character in text.chars().filter(|it| keeps_invisible || !invisible.contains(*it)) {
        let (start, mut count) = (plain.len(), 0);
        decompose_compatible(character, |part| {
            plain.push(part);
            count += 1;
        });
        if count > MAX_EXPANSION {
            plain.truncate(start);
            plain.push(character);
        }
        // This counts the passes below too.
        let growth = (plain.len() - start).saturating_sub(character.len_utf8());
        if budget::spend(6 * count).and_then(|()| budget::allocate(3 * growth)).is_err() {
            return String::new();
        }
    }
    fold_case(&plain).nfc().collect()
}

pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(is_space)
}

/// The `SCHEME://HOST` that a resolved path starts with.
pub(super) fn origin(path: &str) -> Option<&str> {
    budget::spend(path.len() / 32).ok()?;
    let scheme = path.find(|it: char| !it.is_ascii_alphanumeric() && it != '+')?;
    let rest = path[scheme..].strip_prefix("://").filter(|_| scheme > 1)?;
    Some(&path[..path.len() - rest.len() + rest.find('/').unwrap_or(rest.len())])
}

/// Between them, Python, Java and JavaScript trim all of these.
fn is_space(character: char) -> bool {
    character.is_whitespace() || character.is_control()
}

/// Percent-decodes. Like a URL parser, it also drops tabs and line ends, wherever they are.
fn decode(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    if !text.bytes().any(|byte| matches!(byte, b'%' | b'\t' | b'\n' | b'\r' | b'\\')) {
        return text;
    } else if budget::allocate(text.len()).is_err() {
        return "".into();
    }
    for _ in 0..MAX_DECODINGS {
        let Cow::Owned(decoded) = percent_decode_str(&text).decode_utf8_lossy() else { break };
        text = fold(&decoded, false).into();
    }
    text.replace(['\t', '\n', '\r'], "").replace('\\', "/").into()
}

/// A web address as a browser reads it, without its query and with it.
fn as_urls(text: &str) -> Vec<String> {
    let has_scheme =
        |it: &&str| text.get(..it.len()).is_some_and(|start| start.eq_ignore_ascii_case(it));
    // Parsing may write three bytes for each.
    let url = WEB_SCHEMES.into_iter().find(has_scheme);
    let url = url.and_then(|_| budget::allocate(3 * text.len()).ok());
    let url = url.and_then(|()| Url::parse(text).ok());
    let ends = [Position::AfterPath, Position::AfterQuery];
    url.map_or_else(Vec::new, |url| ends.map(|end| url[..end].to_owned()).into())
}

fn resolve(text: &str) -> String {
    if budget::allocate(text.len()).is_err() {
        return String::new();
    }
    let (mut resolved, path) = split_root(text);
    let root = resolved.len();
    resolved.reserve(path.len());
    for part in path.split('/').take_while(|_| budget::spend(2).is_ok()) {
        if is_parent(part) {
            resolved.truncate(root + resolved[root..].rfind('/').unwrap_or_default());
        } else if let Some(name) = name(part) {
            resolved.extend([if matches!(&*resolved, "" | "/") { "" } else { "/" }, name]);
        }
    }
    resolved
}

/// The root that `..` can't go above (`/`, a URL's origin, or nothing), and the rest.
fn split_root(text: &str) -> (String, &str) {
    let Some((origin, (scheme, authority))) =
        origin(text).and_then(|it| Some((it, it.split_once("://")?)))
    else {
        return match (text.strip_prefix("FILE:"), in_a_home(text)) {
            (Some(path), _) => ("/".into(), path),
            (_, Some(path)) => (String::new(), path),
            _ => (if text.starts_with('/') { "/" } else { "" }.into(), text),
        };
    };
    let host = authority.rsplit('@').next().unwrap_or(authority);
    let host = host.strip_suffix(if scheme == "HTTP" { ":80" } else { ":443" }).unwrap_or(host);
    let root = match scheme {
        "FILE" => "/".into(),
        _ => format!("{scheme}://{}", host.trim_end_matches('.')),
    };
    (root, &text[origin.len()..])
}

/// What follows `~/` or `~NAME/`.
fn in_a_home(text: &str) -> Option<&str> {
    let (user, path) = text.strip_prefix('~')?.split_once(['/', '\\'])?;
    (!user.contains(char::is_whitespace)).then_some(path)
}

/// Windows drops dots and spaces from the end of a name.
fn name(part: &str) -> Option<&str> {
    Some(part.trim_end_matches(['.', ' '])).filter(|name| !name.is_empty())
}

/// Whether a segment is `..`. Some servers end one at a parameter, a query, a fragment or a NUL.
fn is_parent(part: &str) -> bool {
    let rest = part.trim_start_matches(is_space).strip_prefix("..");
    rest.is_some_and(|rest| rest.split([';', '?', '#', '\0']).next().map(trim) == Some(""))
}
