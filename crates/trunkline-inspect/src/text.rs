//! Helpers for the text of reports.

/// Cuts after `max_chars` characters, and marks the cut.
pub(crate) fn truncate(text: String, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// Such as "1 tool" or "3 tools".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn help_of(error: &trunkline::Error) -> Option<&str> {
    error.details().find_map(|(label, text)| (label == "help").then_some(text))
}

/// An enum variant's name in reports, so renaming the variant changes the output.
pub(crate) fn lowercase_name(variant: &impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}
