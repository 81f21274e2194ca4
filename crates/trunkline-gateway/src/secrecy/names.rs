//! Which names say that their value is a secret.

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
/// These tell which secret was used, and that is what an audit wants to know.
const ABOUT_A_SECRET: [&str; 7] = ["file", "length", "name", "path", "policy", "type", "url"];
const MAX_NAME: usize = 64;

/// Whether a member, a header or a variable of this name holds a secret.
pub fn is_secret(name: &str) -> bool {
    let name = &name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME))..];
    let name = name.trim_end_matches(|it: char| !it.is_ascii_alphabetic());
    let last = last_word(name);
    let is_last = |word: &&str| last.eq_ignore_ascii_case(word);

    let mut letters = name.to_ascii_lowercase();
    letters.retain(|it| it.is_ascii_alphabetic());
    LAST_WORDS.iter().any(is_last)
        || ENDINGS.iter().any(|ending| letters.ends_with(ending))
        || (ANYWHERE.iter().any(|word| letters.contains(word))
            && !ABOUT_A_SECRET.iter().any(is_last))
}

/// Whether the next word of a command line is a secret.
pub fn is_secret_flag(word: &str) -> bool {
    word.starts_with('-') && !word.contains(['=', ' ']) && is_secret(word)
}

fn last_word(name: &str) -> &str {
    let word = name.rsplit(|it: char| !it.is_ascii_alphabetic()).next().unwrap_or_default();
    let is_hump = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
    &word[word.as_bytes().windows(2).rposition(is_hump).map_or(0, |at| at + 1)..]
}
