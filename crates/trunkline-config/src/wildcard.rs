//! Patterns of names, as clients' rules and the host's tool filters write them.

/// Whether `text` fits `pattern`, in which each `*` stands for any text.
pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return text == pattern };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    let after = |text, piece| str::split_once(text, piece).map(|(_, after)| after);
    between.and_then(|text| middle.split('*').try_fold(text, after)).is_some()
}
