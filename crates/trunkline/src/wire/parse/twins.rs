//! Keys that two JSON readers would take differently.
//!
//! Some readers keep the first of two equal keys and some the last, and some ignore case. A request
//! with `name` twice, or with `name` and `Name`, could show one tool to a gateway and another to the
//! server behind it, so it is refused.

use std::collections::HashSet;

use super::scan::Members;
use crate::wire::{excerpt, key};
use crate::{Error, Result};

pub(super) fn refuse_in_params(members: &Members<'_>) -> Result<()> {
    let known = ["name", "uri", "arguments", "_meta", "requestState", "inputResponses", "ref"];
    refuse(members, &known)
}

pub(super) fn refuse_in_meta(members: &Members<'_>) -> Result<()> {
    let known = [key::VERSION, key::CAPABILITIES, key::CLIENT, key::LOG_LEVEL, key::PROGRESS_TOKEN];
    refuse(members, &known)
}

fn refuse(members: &Members<'_>, known: &[&str]) -> Result<()> {
    // One bit for each known key, so that the usual request allocates nothing.
    let mut seen = 0_u32;
    let mut others = None;
    for (key, _) in members {
        let is_twin = match known.iter().position(|known| known == key) {
            Some(index) => {
                let before = seen;
                seen |= 1 << index;
                seen == before
            }
            None => {
                imitates(key, known)
                    || !others.get_or_insert_with(HashSet::new).insert(String::from_iter(fold(key)))
            }
        };
        if is_twin {
            return Err(refusal(key));
        }
    }
    Ok(())
}

pub(super) fn imitates(key: &str, known: &[&str]) -> bool {
    known.iter().any(|known| fold(key).eq(fold(known)))
}

pub(super) fn refusal(key: &str) -> Error {
    Error::invalid_params(format!(
        "The key {:?} is repeated, or differs from another only in case. Send each key once.",
        excerpt(key)
    ))
}

/// Going through upper case also catches `ſ`, which case-blind readers take for `s`.
fn fold(key: &str) -> impl Iterator<Item = char> {
    key.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}
