//! Guesses whether an entry contains a literal secret. In doubt, the answer is yes.

use serde_json::{Map, Value};
use trunkline_redact::MASK;
use trunkline_redact::names::{is_secret_flag, is_secret_setting};

use crate::variables::inheritance::has_secret;
use crate::variables::references::Reference;
use crate::variables::{is_name_character, looks_like_variable, split_name};

/// A word this long with a digit in it is more likely an API key than a name.
const MIN_KEY_LENGTH: usize = 16;
/// A word this long may be a password, if it mixes letters and digits or is a number after a flag.
const MIN_PASSWORD_LENGTH: usize = 6;
/// Short flags of shells, runtimes and Docker. After any other, a word may be a password.
const HARMLESS_FLAGS: [&str; 10] = ["-c", "-lc", "-e", "-i", "-it", "-m", "-v", "-y", "-q", "-jar"];
/// The value of these flags is often a credential.
const SUSPECT_FLAGS: [&str; 5] = ["--header", "--headers", "--env", "--user", "--login"];

/// `table` has the keys and the variable syntax of `trunkline.toml`.
pub(super) fn in_table(table: &Map<String, Value>) -> bool {
    let get = |key| table.get(key).unwrap_or(&Value::Null);
    let pairs = ["env", "headers"].into_iter().filter_map(|key| get(key).as_object());
    let mut values = pairs.flat_map(Map::values).filter_map(Value::as_str);

    let args = get("args").as_array().into_iter().flatten();
    let texts = [get("command"), get("url")].into_iter().chain(args).filter_map(Value::as_str);
    values.any(|value| !["", MASK].contains(&without_references(value).trim()))
        || in_command(&texts.collect::<Vec<_>>())
}

/// Any of the texts may be a whole line for a shell.
pub(super) fn in_command(texts: &[&str]) -> bool {
    let texts: Vec<_> = texts.iter().map(|text| without_references(text)).collect();
    let words = texts.iter().flat_map(|text| text.split_whitespace()).flat_map(|word| {
        let word = word.trim_matches(['"', '\'', ';', '}']);
        let flag = word.split_once('=').filter(|_| word.starts_with('-'));
        let (flag, value) = flag.unwrap_or(("", word));
        [flag, value.trim_matches(['"', '\''])].into_iter().filter(|it| !it.is_empty())
    });
    let words: Vec<_> = words.collect();
    texts.iter().any(|text| has_secret(text) || has_opaque_word(text))
        || words.iter().any(|word| has_value(word))
        // The first is the program, such as `python3`.
        || words.windows(2).any(|pair| is_secret_argument(pair[0], pair[1]) || is_password(pair[1]))
}

/// The text with [`MASK`] for each variable, and for a scheme before one. A default stays, with its `}`.
fn without_references(text: &str) -> String {
    let mut pieces = text.split('$');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (bare, _) = split_name(piece);
        let (mask, rest) = match piece.strip_prefix('{').map(Reference::at) {
            Some(it) if it.is_known() && it.has_default => ("", piece.split_once(":-")),
            Some(it) if it.is_known() => (MASK, piece.split_once('}')),
            None if looks_like_variable(bare, plain.ends_with(is_name_character)) => {
                (MASK, piece.split_once(bare))
            }
            // The first half of `$${`, which a shell or the server fills in.
            _ if piece.is_empty() => ("", None),
            _ => ("$", None),
        };
        match rest.map_or(piece, |(_, rest)| rest) {
            rest if mask.is_empty() && rest.starts_with('}') => plain.extend([MASK, &rest[1..]]),
            rest => plain.extend([mask, rest]),
        }
    }
    let schemes = ["Bearer", "bearer", "Basic", "Token"];
    let plain =
        schemes.iter().fold(plain, |plain, it| plain.replace(&format!("{it} {MASK}"), MASK));
    let plain = plain.replace(&format!(": {MASK}"), &format!(":{MASK}"));
    if plain.trim() == format!("token {MASK}") { MASK.into() } else { plain }
}

fn has_opaque_word(text: &str) -> bool {
    let is_opaque = |word: &str| word.len() >= MIN_KEY_LENGTH && word.contains(char::is_numeric);
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').any(is_opaque)
}

/// `NAME=value` in a query or for a child's environment, `token:value`, or `-pVALUE`.
fn has_value(word: &str) -> bool {
    let is_written = |value: &str| !["", MASK].contains(&value);
    let is_pair = |part: &str| {
        part.split_once('=').is_some_and(|(_, value)| is_written(value))
            || part
                .split_once(':')
                .is_some_and(|(it, value)| is_secret_setting(it) && is_written(value))
    };
    without_version(word).split(['?', '&', ';']).any(is_pair)
        || (is_suspect_short_flag(word) && word.trim_end_matches(MASK).len() > "-abc".len())
}

fn is_suspect_short_flag(word: &str) -> bool {
    let name = word.strip_prefix('-').filter(|name| name.starts_with(char::is_alphabetic));
    name.is_some() && !HARMLESS_FLAGS.contains(&word)
}

fn is_secret_argument(flag: &str, value: &str) -> bool {
    let is_number = value.len() < MIN_PASSWORD_LENGTH && value.parse::<f32>().is_ok();
    let is_plain = is_number || value.starts_with("--") || value.starts_with('/');
    let is_variable = value.rsplit(['=', ':']).next() == Some(MASK);
    let is_suspect = is_suspect_short_flag(flag) || SUSPECT_FLAGS.contains(&flag);
    (is_secret_flag(flag) && value != MASK) || (is_suspect && !is_plain && !is_variable)
}

/// `hunter22`, `ada:sesame` or `ada/sesame@db`, but no path, URL, package or address.
fn is_password(word: &str) -> bool {
    let word = without_version(word);
    if word.contains("://") || word.starts_with(['/', '~', '@']) || word.starts_with("--") {
        return false;
    }
    let is_filled_in = |part: &str| ["", MASK].contains(&part) || part.parse::<u16>().is_ok();
    let login = word.rsplit_once('@').and_then(|(login, _)| login.split_once([':', '/']));
    let login = login.or(word.split_once(':').filter(|_| !word.contains('/')));
    let is_mixed = word.contains(char::is_numeric) && word.contains(char::is_alphabetic);
    match login {
        Some((_, password)) => !password.starts_with('\\') && !is_filled_in(password),
        None => is_mixed && word.len() >= MIN_PASSWORD_LENGTH && !word.contains(['/', '\\']),
    }
}

/// `server@1.2` and `server==1.2` as `server`.
fn without_version(word: &str) -> &str {
    let is_version = |it: &str| it.contains('.') && it.chars().all(|c| c.is_numeric() || c == '.');
    let split =
        word.rsplit_once("==").or(word.rsplit_once('@').filter(|(it, _)| !it.contains(':')));
    split.filter(|(_, version)| is_version(version)).map_or(word, |(name, _)| name)
}
