//! Quoting for the commands that messages tell a user to run.

use std::path::Path;

/// `word` as one word of a POSIX shell's command line.
pub fn quote(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:/".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// A space, the flag `name` and its quoted `path`, to append to a command. Empty without a path.
pub fn flag(name: &str, path: Option<&Path>) -> String {
    path.map(|path| format!(" {name} {}", quote(&path.to_string_lossy()))).unwrap_or_default()
}
