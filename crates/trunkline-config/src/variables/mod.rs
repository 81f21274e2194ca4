//! Environment variables: how files refer to them, and which of them a server inherits.

pub(crate) mod inheritance;
pub(crate) mod placeholders;
pub(crate) mod references;
pub(crate) mod scope;

pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_name_character)
}

/// Whether a bare `$name` is surely a variable, and not a part of a password.
pub(crate) fn looks_like_variable(name: &str, mid_word: bool) -> bool {
    is_variable_name(name) && !mid_word && !name.contains(char::is_lowercase)
}

/// Splits `text` after the variable name that it starts with, which may be empty.
pub(crate) fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_name_character(c)).unwrap_or(text.len()))
}

pub(crate) fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
