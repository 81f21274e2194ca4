//! Which patterns a backtracking engine can be trusted with.
//!
//! Its limit counts only steps back. Between two of them it may run forward for as long as the
//! pattern makes it, so that has to be bounded by the pattern's form.

use super::patterns::token_length;

/// With their counts written out. Each may read the whole text between two steps back.
const MAX_GROUPS: usize = 32;

#[derive(Default)]
struct Group {
    is_lookaround: bool,
    has_repetition: bool,
    /// Whether it holds a lookaround that may read any length of text.
    has_scan: bool,
    groups: usize,
}

/// False if a lookaround that repeats something is itself repeated, which multiplies their costs.
///
/// And for a backreference in a pattern that repeats a group or a backreference: that may go on
/// without reading anything, and JavaScript forgets captures at each round, unlike the engine.
pub(super) fn is_bounded(pattern: &str) -> bool {
    let (mut outer, mut group, mut rest, mut in_class) =
        (Vec::new(), Group::default(), pattern, false);
    let (mut has_backreference, mut repeats_a_group) = (false, false);
    while let Some(length) = token_length(rest, in_class) {
        let token;
        (token, rest) = rest.split_at(length);
        match token.as_bytes() {
            b"[" | b"]" => in_class = token == "[",
            _ if in_class => {}
            b"(" => {
                let is_lookaround =
                    ["?=", "?!", "?<=", "?<!"].iter().any(|it| rest.starts_with(it));
                let inner = Group { is_lookaround, ..Group::default() };
                outer.push(std::mem::replace(&mut group, inner));
            }
            b")" => {
                let inner = std::mem::replace(&mut group, outer.pop().unwrap_or_default());
                let scans = inner.has_scan || (inner.is_lookaround && inner.has_repetition);
                let count = least_count(rest);
                if scans && count.is_some() {
                    return false;
                }
                repeats_a_group |= count.is_some();
                group.has_repetition |= inner.has_repetition;
                group.has_scan |= scans;
                let copies = (inner.groups + 1).saturating_mul(count.unwrap_or(1).max(1));
                group.groups = group.groups.saturating_add(copies);
                if group.groups > MAX_GROUPS {
                    return false;
                }
            }
            [b'\\', kind @ (b'1'..=b'9' | b'k')] => {
                let after = match kind {
                    b'k' => rest.split_once('>').unwrap_or_default().1,
                    _ => rest.trim_start_matches(|it: char| it.is_ascii_digit()),
                };
                has_backreference = true;
                repeats_a_group |= after.starts_with('{');
            }
            _ => group.has_repetition |= least_count(token).is_some(),
        }
    }
    !(has_backreference && repeats_a_group)
}

/// Of the repetition that `text` starts with, if it does.
pub(super) fn least_count(text: &str) -> Option<usize> {
    match text.strip_prefix('{') {
        Some(counts) => counts.split([',', '}']).next().map(|it| it.parse().unwrap_or(usize::MAX)),
        None => text.starts_with(['*', '+']).then_some(1),
    }
}
