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

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The first half of a file may be a valid policy that lacks its forbids, so an edit is loaded only
/// once it has stayed the same for this many polls.
const STABLE_POLLS: u32 = 5;

#[derive(Debug)]
pub(super) struct LivePolicy {
    pub(super) file: PathBuf,
    current: ArcSwap<Policy>,
    /// Sent after `current` has changed.
    pub(super) edits: watch::Sender<Edit>,
    /// `current` again, for whoever waits for the next.
    pub(super) versions: watch::Sender<Arc<Policy>>,
    /// The rules that don't fit the servers, one line each.
    pub(super) faults: watch::Sender<Vec<String>>,
}

/// What became of the last edit. After a broken one, the last good policy stays in force.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Edit {
    Loaded { digest: String },
    Broken { reason: String },
}

impl LivePolicy {
    /// Loads the file, and follows it until the policy is dropped.
    pub(super) fn start(file: &Path) -> Result<Arc<Self>> {
        let source = Source::read(file);
        let policy = Arc::new(source.load()?);
        let live = Arc::new(Self {
            file: file.into(),
            current: ArcSwap::new(policy.clone()),
            edits: watch::Sender::new(Edit::Loaded { digest: policy.digest().to_owned() }),
            versions: watch::Sender::new(policy),
            faults: watch::Sender::default(),
        });
        tokio::spawn(follow(Arc::downgrade(&live), source));
        Ok(live)
    }

    pub(super) fn current(&self) -> Arc<Policy> {
        self.current.load_full()
    }

    pub(super) fn is_current(&self, policy: &Policy) -> bool {
        std::ptr::eq(&**self.current.load(), policy)
    }

    async fn load(&self, source: Source) {
        // A panic in Cedar's parser must not end the polling.
        let unusable =
            |_| Error::new(Outcome::Denied, format!("{} can't be used", self.file.display()));
        let edit = match spawn_blocking(move || source.load()).await.map_err(unusable).flatten() {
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

async fn follow(policy: Weak<LivePolicy>, mut loaded: Source) -> Option<()> {
    let (mut seen, mut stable_polls) = (loaded.clone(), 0_u32);
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let file = policy.upgrade()?.file.clone();
        let source = spawn_blocking(move || Source::read(&file)).await.ok()?;
        stable_polls = if source == seen { stable_polls.saturating_add(1) } else { 0 };
        seen = source;
        if stable_polls >= STABLE_POLLS && seen != loaded {
            loaded = seen.clone();
            policy.upgrade()?.load(seen.clone()).await;
        }
    }
}

#[cfg(test)]
mod tests;
