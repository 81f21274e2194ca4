//! Decides which patterns are safe to run on a backtracking engine.
//!
//! The engine's limit counts only backtracks. Between two of them it may run forward for as long as
//! the pattern makes it, so the pattern's structure must bound that.

use super::patterns::token_length;

/// The most groups in a pattern, with counted repetitions expanded.
const MAX_GROUPS: usize = 32;
/// The cost, in groups, of a lookaround that may read the whole text between two backtracks.
const GROUPS_PER_SCAN: usize = 4;

#[derive(Default)]
struct Group {
    is_lookaround: bool,
    has_repetition: bool,
    repeats_a_group: bool,
    /// Whether it holds a lookaround that may read any length of text.
    has_scan: bool,
    groups: usize,
}

/// False where costs multiply: a lookaround repeats a group, or repeats anything and is repeated.
///
/// And for a backreference in a pattern that repeats a group or a backreference: that may go on
/// without reading anything, and JavaScript forgets captures at each round, unlike the engine.
pub(super) fn is_bounded(pattern: &str) -> bool {
    let (mut outer, mut group, mut rest, mut in_class) =
        (Vec::new(), Group::default(), pattern, false);
    let mut has_backreference = false;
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
                let is_scan = inner.is_lookaround && inner.has_repetition;
                let scans = is_scan || inner.has_scan;
                let count = min_count(rest);
                if (scans && count.is_some()) || (is_scan && inner.repeats_a_group) {
                    return false;
                }
                group.repeats_a_group |= inner.repeats_a_group || count.is_some();
                group.has_repetition |= inner.has_repetition;
                group.has_scan |= scans;
                let own = if is_scan { GROUPS_PER_SCAN } else { 1 };
                let copies = (inner.groups + own).saturating_mul(count.unwrap_or(1).max(1));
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
                group.repeats_a_group |= after.starts_with('{');
            }
            _ => group.has_repetition |= min_count(token).is_some(),
        }
    }
    !(has_backreference && group.repeats_a_group)
}

/// The minimum count of the quantifier that `text` starts with, if any.
pub(super) fn min_count(text: &str) -> Option<usize> {
    match text.strip_prefix('{') {
        Some(counts) => counts.split([',', '}']).next().map(|it| it.parse().unwrap_or(usize::MAX)),
        None => text.starts_with(['*', '+']).then_some(1),
    }
}
