//! What validation left unchecked in a call.

use std::collections::BTreeSet;
use std::sync::Arc;

/// The arguments that weren't fully validated, because a part of their schema was unusable.
///
/// A policy can distrust them. The default is none.
#[derive(Debug, Clone, Default)]
pub struct Unchecked {
    /// The only arguments that were fully validated. `None` stands for all.
    pub(super) except: Option<Arc<BTreeSet<String>>>,
    pub(super) texts: BTreeSet<String>,
}

impl Unchecked {
    /// For arguments that weren't validated at all.
    pub fn everything() -> Self {
        Self { except: Some(Arc::default()), texts: BTreeSet::new() }
    }

    /// Whether any argument's schema was skipped or loosened, in whole or in part.
    pub fn has_arguments(&self) -> bool {
        self.except.is_some()
    }

    /// Whether this argument's schema may have been skipped or loosened.
    pub fn has_argument(&self, name: &str) -> bool {
        self.except.as_ref().is_some_and(|checked| !checked.contains(name))
    }

    /// The strings, at any depth, that cost too much to match against their pattern.
    pub fn texts(&self) -> &BTreeSet<String> {
        &self.texts
    }
}
