//! Pinning servers that are seen for the first time.
//!
//! A write of the lock file costs time for every pin, and makes every item be judged again. So the
//! writes of servers that start together are batched, with longer pauses as the pins grow.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trunkline::{Result, work};

use super::lock_file::{ItemKey, LockFile, Pin};
use super::{Definition, Pins, blocking};

const PAUSE_PER_PIN: Duration = Duration::from_micros(200);
/// One large server must not make the others pause.
const MAX_COUNTED_PINS: usize = 100;
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// Making a pin costs about this many passes over its definition.
const PASSES_PER_PIN: usize = 16;

#[derive(Default)]
pub(crate) struct FirstUses {
    waiting: Mutex<Vec<Arc<FirstUse>>>,
    /// When the next write may begin. Held by whoever makes it.
    next_write: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

struct FirstUse {
    server: String,
    pins: Vec<(ItemKey, Pin)>,
    pinned: OnceLock<Result<Option<usize>>>,
}

impl Pins {
    /// Pins all that a server offers, unless another process was first. Returns how many items.
    pub(crate) async fn pin_first_use(
        self: Arc<Self>,
        server: String,
        definitions: Vec<Arc<Definition>>,
    ) -> Result<Option<usize>> {
        // Made before any lock is taken, since other servers wait for those.
        let cost = definitions.iter().map(|it| it.raw.json().len() * PASSES_PER_PIN).sum();
        let make_pins = move || {
            let harmless = definitions.iter().filter(|definition| !definition.has_high_finding());
            harmless.map(|it| (it.key.clone(), it.unreviewed_pin())).collect()
        };
        let pins = work::offload_if_large(&format!("server {server}"), cost, make_pins).await;
        let own = Arc::new(FirstUse { server, pins, pinned: OnceLock::new() });
        self.first_uses.waiting.lock().push(own.clone());
        // Only the writer takes a thread, since a thread's memory outlasts it.
        let mut next_write = self.first_uses.next_write.clone().lock_owned().await;
        if own.pinned.get().is_none() {
            blocking(move || {
                let pause = next_write.map(|at| at.saturating_duration_since(Instant::now()));
                std::thread::sleep(pause.unwrap_or_default());
                self.pin_all_waiting();
                *next_write = Some(Instant::now() + self.pause_after_write());
                Ok(())
            })
            .await?;
        }
        own.pinned.get().cloned().unwrap_or(Ok(None))
    }

    fn pause_after_write(&self) -> Duration {
        let current = self.current();
        let counts = current.lock.servers.values().map(|pins| pins.len().min(MAX_COUNTED_PINS));
        PAUSE_PER_PIN.mul_f64(counts.sum::<usize>() as f64).min(MAX_PAUSE)
    }

    fn pin_all_waiting(&self) {
        let batch = std::mem::take(&mut *self.first_uses.waiting.lock());
        let pin = |lock: &mut LockFile, FirstUse { server, pins, .. }: &FirstUse| {
            (!self.is_known(server) && !lock.servers.contains_key(server)).then(|| {
                *lock.pins_of(server) = pins.iter().cloned().collect();
                pins.len()
            })
        };
        let counts = self.update(|lock| batch.iter().map(|it| pin(lock, it)).collect::<Vec<_>>());
        for (index, first_use) in batch.iter().enumerate() {
            let count = counts.as_ref().map(|counts| counts[index]).map_err(Clone::clone);
            first_use.pinned.get_or_init(|| count);
        }
    }
}
