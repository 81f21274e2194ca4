//! Secrets that give themselves away inside any text.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use trunkline::trace::REDACTED as HIDDEN;

use crate::store::TOKEN_PREFIX;

/// How far past a cut to look for the end of a secret that starts before it.
const LOOKAHEAD: usize = 4096;
/// Shorter text needs one of `JOINERS` to have any of the shapes.
const SHORTEST_TOKEN: usize = 16;
const JOINERS: [char; 3] = [':', '=', ' '];

/// What kind of text is searched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Prose {
    /// A sentence, in which `invalid token: expired` gives no token.
    Yes,
    /// Any data.
    No,
    /// Documentation, which speaks of credentials. Only what is one by its own form counts.
    Manual,
}

static CERTAIN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(&certain()).ok());
static SHAPES: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!("{}|{}", certain(), labelled())).ok());

/// Each shape has one group, which is the secret.
fn certain() -> String {
    let token = "[A-Za-z0-9_-]";
    let shapes = [
        r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----((?s:.*?))(?:-----END|\z)".to_owned(),
        r"\ABasic ([A-Za-z0-9+/]{12,}={0,2})\z".to_owned(),
        format!(r"(eyJ{token}{{8,}}(?:\.{token}*){{2,4}})"),
        r"://[^[:space:]/:]*:([^[:space:]/]+)@".to_owned(),
        format!("://({token}{{20,}})@"),
        format!(
            r"(?-u:\b)((?:sk-|[sr]k_live_|[sr]k_test_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AIza){token}{{16,}})"
        ),
        format!("({TOKEN_PREFIX}[0-9a-f]{{32,}})"),
        r"(?-u:\b)((?:AKIA|ASIA)[A-Z0-9]{16}|(?:npm|hf)_[A-Za-z0-9]{30,})".to_owned(),
    ];
    shapes.join("|")
}

/// Those that are known by the word before them.
fn labelled() -> String {
    let name = "(?i-u:password|passwd|passphrase|pwd|secret|token|(?:api|access|account|private|secret)[_-]?key)";
    let value = r#""[^"]*"?|'[^']*'?|[^[:space:]&;"']+"#;
    let shapes = [
        r#"(?i-u:authorization|cookie)["']?[ ]*:[ ]*["']?([^\r\n"']+)"#.to_owned(),
        r"(?i-u:\bbearer)[ ]+([A-Za-z0-9._~+/=-]{6,})".to_owned(),
        r"[?&](?i-u:key|auth|sig|[a-z-]*signature)=([^[:space:]&#]+)".to_owned(),
        format!(r#"{name}(?:["']?[ ]*=|["'][ ]*:)[ ]*({value})"#),
        format!(r"--[a-z-]*{name}[ ]+({value})"),
        format!(r"{name}:[ ]+(?<after_colon>{value})"),
    ];
    shapes.join("|")
}

/// A text without whatever has the shape of a secret.
pub fn hide_shapes(text: &str, prose: Prose) -> Cow<'_, str> {
    hide(text, text.len(), prose)
}

/// The first `limit` bytes of a text, without the secrets that start in them.
pub(crate) fn hide(text: &str, limit: usize, prose: Prose) -> Cow<'_, str> {
    let end = text.floor_char_boundary(limit);
    if text.len() < SHORTEST_TOKEN && !text.contains(JOINERS) {
        return text[..end].into();
    }
    let shapes = if prose == Prose::Manual { &CERTAIN } else { &SHAPES };
    let Some(shapes) = &**shapes else { return HIDDEN.into() };
    let searched = &text[..text.floor_char_boundary(limit + LOOKAHEAD)];
    if !shapes.is_match(searched) {
        return text[..end].into();
    }

    let (mut shown, mut done, mut from) = (String::new(), 0, 0);
    while let Some(found) = shapes.captures_at(searched, from) {
        let secret = found.iter().skip(1).flatten().next();
        let Some(secret) = secret.filter(|secret| secret.start() < end) else { break };
        if prose == Prose::Yes && found.name("after_colon").is_some() {
            from = secret.start();
            continue;
        }
        shown.extend([&text[done..secret.start()], HIDDEN]);
        (done, from) = (secret.end(), secret.end());
    }
    (shown + &text[done.min(end)..end]).into()
}
