//! Bounds what the keys of `patternProperties` cost `jsonschema`.
//!
//! It matches them with an engine that can't be replaced or stopped, and that writes a class out for
//! each repetition. So their size is estimated before it compiles them, and a value's names are
//! matched on a budget here before it sees them.

use jsonschema::{FancyRegex, PatternOptions};
use serde_json::Value;

use crate::schema::pattern::{Matcher, Pattern, Syntax};
use crate::schema::walk::parts;
use crate::work::Budget;

const MAX_BYTES: usize = 16 << 20;

/// How much more than ranges its automata take, one for each direction.
const GROWTH: usize = 4;
/// What one automaton may remember as it matches.
const CACHE_BYTES: usize = 32 << 10;
/// For one name, with a pattern that it backtracks in.
const MAX_BACKTRACKS: usize = 10_000;

/// Each with the steps that a name may cost beyond matching it here.
#[derive(Debug)]
pub(in crate::schema) struct KeyPatterns(Vec<(Pattern, usize)>);

impl KeyPatterns {
    /// A reference may lead anywhere, so it looks in every part of the schema.
    pub(in crate::schema) fn of(schema: &Value) -> Result<Self, String> {
        let (mut patterns, mut bytes, mut unread) = (Vec::new(), 0_usize, vec![schema]);
        while let Some(part) = unread.pop() {
            for (key, _) in part["patternProperties"].as_object().into_iter().flatten() {
                let syntax =
                    Syntax::parse(key).ok_or_else(|| format!("{key:?} is not a usable pattern"))?;
                let backtracks =
                    syntax.has_lookaround || syntax.has_backreference || syntax.has_atomic_group;
                // Backtracking has an automaton for each plain stretch of the pattern.
                let automata = if backtracks { key.len().div_ceil(4) } else { 1 };
                let size = syntax.unshared_bytes.saturating_mul(GROWTH);
                bytes = bytes.saturating_add(size).saturating_add(automata * CACHE_BYTES);
                if bytes > MAX_BYTES {
                    return Err(format!(
                        "its `patternProperties` take more than the limit of {} MiB of memory; \
                         simplify them, or write the schema in draft 2020-12",
                        MAX_BYTES >> 20
                    ));
                }
                patterns.push((Pattern::new(key, false), usize::from(backtracks) * MAX_BACKTRACKS));
            }
            unread.extend(parts(part));
        }
        Ok(Self(patterns))
    }

    pub(super) fn options() -> PatternOptions<FancyRegex> {
        PatternOptions::fancy_regex().dfa_size_limit(CACHE_BYTES).backtrack_limit(MAX_BACKTRACKS)
    }

    /// Spends what matching every name in `value` against every pattern costs.
    pub(super) fn spend_on(&self, value: &Value, matcher: &mut Matcher, budget: &Budget) {
        if self.0.is_empty() || budget.is_stopped() {
            return;
        }
        for (name, _) in value.as_object().into_iter().flatten() {
            for (pattern, _) in self.0.iter().take_while(|(_, steps)| budget.spend(*steps)) {
                matcher.matches(pattern, name, budget);
            }
        }
        parts(value).for_each(|part| self.spend_on(part, matcher, budget));
    }
}
