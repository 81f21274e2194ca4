//! What one configuration has running. A reload replaces it as a whole.

use std::sync::Arc;

use foldhash::HashMap;

use crate::catalog::{Caches, Catalog, View};
use crate::config::Config;
use crate::guard::{Guard, GuardedCatalog};
use crate::upstream::{Launcher, Servers};

pub(super) struct Generation {
    pub(super) config: Arc<Config>,
    pub(super) guard: Arc<Guard>,
    caches: Arc<Caches>,
    /// By the names that [`View::all`] gives them.
    pub(super) views: HashMap<Option<String>, Arc<GuardedCatalog>>,
}

impl Generation {
    /// A view that is unchanged from `before` is reused, so its subscribers notice nothing.
    pub(super) fn new(
        config: Config,
        servers: &Servers,
        guard: Arc<Guard>,
        launcher: &Arc<Launcher>,
        before: Option<&Self>,
    ) -> Self {
        let caches = before.map(|before| before.caches.clone()).unwrap_or_else(Caches::start);
        let before = before.filter(|before| Arc::ptr_eq(&before.guard, &guard));
        let guarded = |(name, view): (Option<String>, View)| {
            let old =
                before.and_then(|it| it.views.get(&name)).filter(|it| it.catalog.view == view);
            let new = || {
                let catalog = Arc::new(Catalog::new(view, launcher.clone(), caches.clone()));
                Arc::new(GuardedCatalog { guard: guard.clone(), catalog })
            };
            (name, old.cloned().unwrap_or_else(new))
        };
        let views = View::all(servers).map(guarded).collect();
        Self { config: Arc::new(config), guard, caches, views }
    }
}
