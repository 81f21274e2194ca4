//! Recognises secrets by the name of their member, header, variable or flag.

use std::ffi::OsString;
use std::path::Path;

use trunkline::wire::Object;
use trunkline::work;

/// Anywhere in a name, as in `password_confirmation`.
const ANYWHERE: [&str; 4] = ["password", "passwd", "passphrase", "credential"];
/// At the end of a name, whatever divides its words. So `max_tokens` and `secretary` are not.
const ENDINGS: [&str; 27] = [
    "secret",
    "secrets",
    "secretid",
    "secretstring",
    "secretvalue",
    "token",
    "tokenvalue",
    "authorization",
    "cookie",
    "cookies",
    "apikey",
    "apikeys",
    "accesskey",
    "accountkey",
    "encryptionkey",
    "licensekey",
    "masterkey",
    "privatekey",
    "secretkey",
    "signingkey",
    "sshkey",
    "connectionstring",
    "passcode",
    "mnemonic",
    "seedphrase",
    "cardnumber",
    "recoverycode",
];
/// Too short to look for in other words: `bypass`, `spin`.
const LAST_WORDS: [&str; 11] =
    ["auth", "bearer", "cvc", "cvv", "jwt", "otp", "pass", "pin", "pw", "pwd", "totp"];
/// Last words of names such as `password_file`. They say which secret was used, which an audit
/// needs.
const ABOUT_A_SECRET: [&str; 7] = ["file", "length", "name", "path", "policy", "type", "url"];
const MAX_NAME: usize = 64;
/// Anywhere in the name of a setting, as in `SECRET_KEY_BASE` and `--keyfile`.
const IN_A_SETTING: [&str; 6] = ["auth", "credential", "key", "password", "secret", "token"];
/// Words that contain one of those by chance.
const FALSE_POSITIVES: [&str; 10] = [
    "author",
    "authority",
    "authors",
    "keyboard",
    "keymap",
    "keyword",
    "keywords",
    "tokenizer",
    "tokenizers",
    "xauthority",
];

/// Whether a JSON member of this name holds a secret. `api_key` and `STRIPE_KEY` do, and `key` and
/// `issue_key` don't.
pub fn is_secret(name: &str) -> bool {
    let name = &name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME))..];
    let name = name.trim_end_matches(|it: char| !it.is_ascii_alphabetic());
    let last = last_word(name);
    let is_last = |word: &&str| last.eq_ignore_ascii_case(word);

    let mut letters = name.to_ascii_lowercase();
    letters.retain(|it| it.is_ascii_alphabetic());
    LAST_WORDS.iter().any(is_last)
        || name.ends_with("_KEY")
        || name.ends_with("_PAT")
        || ENDINGS.iter().any(|ending| letters.ends_with(ending))
        || (ANYWHERE.iter().any(|word| letters.contains(word))
            && !ABOUT_A_SECRET.iter().any(is_last))
}

/// Whether a header, a variable or a flag of this name holds a secret. More names do than in JSON.
pub fn is_secret_setting(name: &str) -> bool {
    let suggests_secret = |word: &str| {
        let word = word.to_ascii_lowercase();
        IN_A_SETTING.iter().any(|it| word.contains(it)) && !FALSE_POSITIVES.contains(&&*word)
    };
    is_secret(name)
        || name.split(|it: char| !it.is_ascii_alphabetic()).any(suggests_secret)
        || ["pat", "signature"].iter().any(|it| last_word(name).eq_ignore_ascii_case(it))
}

/// Whether the next word of a command line is a secret.
#[inline]
pub fn is_secret_flag(word: &str) -> bool {
    word.starts_with('-') && !word.contains(['=', ' ']) && is_secret_setting(word)
}

/// Whether an object says that its [`value`](is_labelled) is a secret, as
/// `{"name": "API_KEY", "value": "…"}` does.
pub fn has_secret_label(object: &Object) -> bool {
    let mut labels =
        object.iter().filter(|(name, _)| is_label(name)).filter_map(|(_, it)| it.text());
    labels.any(|label| work::spend(label.len()).is_err() || is_secret_setting(&label))
}

/// Whether a JSON value can be a secret. `"reset_password": true` only says what was done.
#[inline]
pub fn can_be_secret(json: &str) -> bool {
    !matches!(json, "true" | "false" | "null")
}

/// This process's variables that are named like secrets. A server inherits them, and may print them.
pub fn inherited_secrets() -> impl Iterator<Item = (String, String)> {
    let text = |it: OsString| it.to_string_lossy().into_owned();
    // `PWD` and `GOOGLE_APPLICATION_CREDENTIALS` hold paths, not secrets.
    let names_a_file = |value: &str| Path::new(value).is_absolute() && Path::new(value).exists();
    let variables = std::env::vars_os().map(move |(name, value)| (text(name), text(value)));
    variables.filter(move |(name, value)| is_secret_setting(name) && !names_a_file(value))
}

pub(crate) fn is_label(name: &str) -> bool {
    name.eq_ignore_ascii_case("name") || name.eq_ignore_ascii_case("key")
}

/// Whether a member of this name holds what a `name` or `key` beside it describes.
pub fn is_labelled(name: &str) -> bool {
    name.eq_ignore_ascii_case("value")
}

fn last_word(name: &str) -> &str {
    let word = name.rsplit(|it: char| !it.is_ascii_alphabetic()).next().unwrap_or_default();
    let is_hump = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
    &word[word.as_bytes().windows(2).rposition(is_hump).map_or(0, |at| at + 1)..]
}
