//! Names that every provider accepts, for tools and for properties.

use std::collections::{BTreeSet, HashMap, HashSet};

use sha2::{Digest, Sha256};

pub(super) const MAX_LENGTH: usize = 63;

/// Hexadecimal digits that tell adapted names apart.
const HASH_DIGITS: usize = 8;

/// It depends on nothing but `name`, so it stays as other tools come and go.
pub(super) fn of_tool(name: &str) -> String {
    match plain(name, "-") {
        plain if plain == name => plain,
        plain => with_hash(&plain, name),
    }
}

/// New names for those of a schema's properties that need one. None is a name already in use.
pub(super) fn of_properties(names: &BTreeSet<&str>) -> HashMap<String, String> {
    let mut given = HashSet::new();
    let mut renamed = HashMap::new();
    for &name in names {
        let mut new = plain(name, "");
        if new == name {
            continue;
        }
        while names.contains(new.as_str()) || !given.insert(new.clone()) {
            new = with_hash(&new, &format!("{name}{new}"));
        }
        renamed.insert(name.to_owned(), new);
    }
    renamed
}

fn plain(name: &str, also_allowed: &str) -> String {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || also_allowed.contains(it);
    let mut plain: String =
        name.chars().take(MAX_LENGTH).map(|it| if is_allowed(it) { it } else { '_' }).collect();
    if !plain.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_') {
        plain.insert(0, '_');
    }
    plain.truncate(MAX_LENGTH);
    plain
}

fn with_hash(plain: &str, original: &str) -> String {
    let digest = Sha256::digest(original);
    let hash: String =
        digest.iter().take(HASH_DIGITS / 2).map(|byte| format!("{byte:02x}")).collect();
    format!("{plain:.room$}_{hash}", room = MAX_LENGTH - HASH_DIGITS - 1)
}
