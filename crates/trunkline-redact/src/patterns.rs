//! Regular expressions for secrets in free text, such as JWTs, private keys and `password=…`.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Match, Regex};
use sha2::{Digest, Sha256};

use crate::{MASK, REDACTED};

/// The prefix of the tokens that a gateway issues.
pub const TOKEN_PREFIX: &str = "trunkline_";

/// The SDK's HTTP client puts this in place of the credentials that it sent.
const HIDDEN_BY_CLIENT: &str = "[hidden]";
const DIGEST_MARK: &str = "[digest:";
/// How far past a cut to look for the end of a secret that starts before it.
const LOOKAHEAD: usize = 4096;
/// Shorter text can match only if it has one of `SEPARATORS`.
const MIN_TOKEN_LENGTH: usize = 16;
const SEPARATORS: [char; 3] = [':', '=', ' '];

/// What kind of text is searched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TextKind {
    /// Any data, or a program's output.
    Data,
    /// A message for a person, in which `invalid token: expired` holds no token.
    Sentence,
    /// Text about credentials. Only what is a secret by its own format is hidden.
    Documentation,
}

static BY_FORMAT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(&by_format()).ok());
static ALL: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!("{}|{}", by_format(), by_label())).ok());

/// Secrets with a format of their own. Each pattern has one group, which is the secret.
fn by_format() -> String {
    let token = "[A-Za-z0-9_-]";
    let patterns = [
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
    patterns.join("|")
}

/// Secrets that are recognised by the word before them.
fn by_label() -> String {
    let name = "(?i-u:password|passwd|passphrase|pwd|secret|token|(?:api|access|account|private|secret)[_-]?key)";
    let value = r#""[^"]*"?|'[^']*'?|[^[:space:]&;"']+"#;
    let patterns = [
        r#"(?i-u:authorization|cookie)["']?[ ]*:[ ]*["']?([^\r\n"']+)"#.to_owned(),
        r"(?i-u:\bbearer)[ ]+([A-Za-z0-9._~+/=-]{6,})".to_owned(),
        r"[?&](?i-u:key|auth|sig|[a-z-]*signature)=([^[:space:]&#]+)".to_owned(),
        // OAuth has its codes in a query or a form, and the old HTTP+SSE transport its session.
        r#"[?&]code(?:_verifier)?=([^[:space:]&#"']+)"#.to_owned(),
        r#"\Acode(?:_verifier)?=(?<in_form>[^[:space:]&#"']+)"#.to_owned(),
        r#"[?&](?i-u:session[_-]?id)=(?<session>[^[:space:]&#"']+)"#.to_owned(),
        format!(r#"{name}(?:["']?[ ]*=|["'][ ]*:)[ ]*({value})"#),
        format!(r"--[a-z-]*{name}[ ]+({value})"),
        format!(r"{name}:[ ]+(?<after_colon>{value})"),
    ];
    patterns.join("|")
}

/// A short hash to show in place of a value that must be recognisable, in any process, but not
/// usable.
pub fn digest(value: &str) -> String {
    // A client of a replay sends a digest back.
    if value.len() == DIGEST_MARK.len() + 13 && value.starts_with(DIGEST_MARK) {
        return value.into();
    }
    let hex: String = Sha256::digest(value)[..6].iter().map(|it| format!("{it:02x}")).collect();
    format!("{DIGEST_MARK}{hex}]")
}

/// The first `limit` bytes of a text, without the secrets that start in them.
pub(crate) fn hide(text: &str, limit: usize, kind: TextKind) -> Cow<'_, str> {
    let end = text.floor_char_boundary(limit);
    if text.len() < MIN_TOKEN_LENGTH && !text.contains(SEPARATORS) {
        return text[..end].into();
    }
    let patterns = if kind == TextKind::Documentation { &BY_FORMAT } else { &ALL };
    let Some(patterns) = &**patterns else { return REDACTED.into() };
    let searched = &text[..text.floor_char_boundary(limit + LOOKAHEAD)];
    if !patterns.is_match(searched) {
        return text[..end].into();
    }

    let (mut shown, mut done) = (String::new(), 0);
    for (secret, is_session) in
        find(patterns, searched, kind).take_while(|(it, _)| it.start() < end)
    {
        let mark = if is_session { digest(secret.as_str()) } else { REDACTED.into() };
        shown.extend([&text[done..secret.start()], &mark]);
        done = secret.end();
    }
    (shown + &text[done.min(end)..end]).into()
}

/// The parts of a value that are secrets by their shape, such as the password in a URL.
pub fn secrets_in(text: &str) -> impl Iterator<Item = &str> {
    let found = ALL.iter().flat_map(move |patterns| find(patterns, text, TextKind::Data));
    found.map(|(secret, _)| secret.as_str().trim_matches(['"', '\'']))
}

/// Each secret, and whether it is a session's id.
fn find<'a>(
    patterns: &Regex,
    text: &'a str,
    kind: TextKind,
) -> impl Iterator<Item = (Match<'a>, bool)> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let found = patterns.captures_at(text, from)?;
            let secret = found.iter().skip(1).flatten().next()?;
            let is_harmless = (kind == TextKind::Sentence && found.name("after_colon").is_some())
                || (found.name("in_form").is_some() && !text.contains("&grant_type="))
                || is_redacted(secret.as_str());
            from = if is_harmless { secret.start() } else { secret.end() };
            if !is_harmless {
                return Some((secret, found.name("session").is_some()));
            }
        }
    })
}

/// Whether this is already the replacement of a secret. `${NAME}` says more than `[redacted]`
/// would.
fn is_redacted(value: &str) -> bool {
    let mut words = value.split(' ').map(|word| word.trim_matches(['"', '\'']));
    let word = words.find(|word| !word.eq_ignore_ascii_case("bearer")).unwrap_or_default();
    let variable = word.strip_prefix("${").and_then(|it| it.strip_suffix('}'));
    let is_name =
        |name: &str| name.bytes().all(|it| matches!(it, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    matches!(word, MASK | HIDDEN_BY_CLIENT) || variable.is_some_and(is_name)
}
