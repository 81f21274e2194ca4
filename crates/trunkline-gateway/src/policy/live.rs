//! The policy in force, which follows its file.
//!
//! The file is read by name and compared by content. That sees a rename over it, a swapped link and
//! an edit within the clock's resolution alike, on any file system.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use trunkline::{Error, Outcome, Result};
use trunkline_policy::{Policy, Source};

use super::check::Monitor;
use crate::config::PolicyConfig;
use crate::upstream::{Launcher, Servers};

const BETWEEN_LOOKS: Duration = Duration::from_millis(200);
/// The first half of a file may be a valid policy that lacks its forbids, so an edit must rest.
const LOOKS_AT_REST: u32 = 5;

/// A policy that takes edits of its file within two seconds. Clones share it.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct LivePolicy(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    current: ArcSwap<Policy>,
    edits: watch::Sender<Edit>,
    /// `current` again, for whoever waits for the next.
    versions: watch::Sender<Arc<Policy>>,
    file: PathBuf,
    /// What doesn't fit the servers, one line each.
    faults: watch::Sender<Vec<String>>,
}

/// What became of the last edit.
#[derive(Debug, Clone, PartialEq, Eq)]
#[doc(hidden)]
pub enum Edit {
    /// It is in force.
    Loaded {
        /// See [`Policy::digest`].
        digest: String,
    },
    /// It can't be used, and the last good policy stays in force.
    Broken {
        /// The file, the line and the fault.
        reason: String,
    },
}

impl LivePolicy {
    /// Loads the file, and follows it until the last clone is dropped.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn start(config: &PolicyConfig) -> Result<Self> {
        let contents = Source::read(&config.file);
        let policy = Arc::new(contents.load()?);
        let edits = watch::Sender::new(Edit::Loaded { digest: policy.digest().to_owned() });
        let inner = Arc::new(Inner {
            current: ArcSwap::new(policy.clone()),
            edits,
            versions: watch::Sender::new(policy),
            file: config.file.clone(),
            faults: watch::Sender::default(),
        });
        tokio::spawn(follow(Arc::downgrade(&inner), config.file.clone(), contents));
        Ok(Self(inner))
    }

    /// The last good policy.
    pub fn current(&self) -> Arc<Policy> {
        self.0.current.load_full()
    }

    /// Tells of each edit, after [`LivePolicy::current`] has changed. Edits are also logged.
    pub fn subscribe(&self) -> watch::Receiver<Edit> {
        self.0.edits.subscribe()
    }

    pub(crate) fn monitor(
        &self,
        launcher: &Launcher,
        servers: watch::Receiver<Servers>,
        entry_names: Vec<String>,
    ) -> Monitor {
        let Inner { file, versions, faults, .. } = &*self.0;
        let (file, faults) = (file.clone(), faults.clone());
        let (events, pins) = (launcher.events.clone(), launcher.pins().cloned());
        Monitor { file, policy: versions.subscribe(), servers, events, pins, entry_names, faults }
    }

    /// What its [`Monitor`] last found.
    pub(crate) fn faults(&self) -> Vec<String> {
        self.0.faults.borrow().clone()
    }
}

impl Inner {
    fn take(&self, loaded: Result<Policy>) {
        let edit = match loaded {
            Ok(policy) => {
                tracing::info!("the edited policy {} is in force", self.file.display());
                let (digest, policy) = (policy.digest().to_owned(), Arc::new(policy));
                self.current.store(policy.clone());
                self.versions.send_replace(policy);
                Edit::Loaded { digest }
            }
            Err(error) => {
                tracing::error!("the last good policy stays in force: {error:#}");
                Edit::Broken { reason: error.message().into() }
            }
        };
        self.edits.send_replace(edit);
    }
}

async fn follow(policy: Weak<Inner>, file: PathBuf, mut taken: Source) -> Option<()> {
    let file: Arc<Path> = file.into();
    let (mut seen, mut looks) = (taken.clone(), 0_u32);
    while policy.strong_count() > 0 {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        let path = file.clone();
        let contents = spawn_blocking(move || Source::read(&path)).await.ok()?;
        looks = if contents == seen { looks.saturating_add(1) } else { 0 };
        seen = contents;
        if looks >= LOOKS_AT_REST && seen != taken {
            taken = seen.clone();
            let contents = seen.clone();
            // A panic in Cedar's parser must not end the watch.
            let loaded = spawn_blocking(move || contents.load()).await;
            let unusable =
                || Error::new(Outcome::Denied, format!("{} can't be used", file.display()));
            policy.upgrade()?.take(loaded.unwrap_or_else(|_| Err(unusable())));
        }
    }
    None
}
