//! What passed a check without being checked.

use std::collections::BTreeSet;
use std::sync::Arc;

/// The parts of some arguments that may hold what their schema's author meant to refuse.
///
/// The default is none.
#[derive(Debug, Clone, Default)]
pub struct Unchecked {
    /// The only arguments of whose schema nothing was skipped. `None` stands for all.
    pub(super) except: Option<Arc<BTreeSet<String>>>,
    pub(super) texts: BTreeSet<String>,
}

impl Unchecked {
    /// For arguments that were held to no schema.
    pub fn everything() -> Self {
        Self { except: Some(Arc::default()), texts: BTreeSet::new() }
    }

    /// Whether any argument's schema was skipped or loosened, in whole or in part.
    pub fn has_arguments(&self) -> bool {
        self.except.is_some()
    }

    /// Whether this argument's may have been.
    pub fn has_argument(&self, name: &str) -> bool {
        self.except.as_ref().is_some_and(|checked| !checked.contains(name))
    }

    /// The strings, at any depth, that cost too much to match against their pattern.
    pub fn texts(&self) -> &BTreeSet<String> {
        &self.texts
    }
}
