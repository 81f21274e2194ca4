//! Pinning servers that are seen for the first time.
//!
//! A write of the lock file costs time for every pin, and makes every item be judged again. So the
//! writes of servers that start together are batched, with longer pauses as the pins grow.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trunkline::Result;

use super::lock_file::{ItemKey, LockFile, Pin};
use super::{Definition, Pins};

const PAUSE_PER_PIN: Duration = Duration::from_micros(200);
/// One large server must not make the others pause.
const MAX_COUNTED_PINS: usize = 100;
const MAX_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct FirstUses {
    waiting: Mutex<Vec<Arc<FirstUse>>>,
    /// When the next write may begin. Held by whoever makes it.
    next_write: Mutex<Option<Instant>>,
}

struct FirstUse {
    server: String,
    pins: Vec<(ItemKey, Pin)>,
    pinned: OnceLock<Result<Option<usize>>>,
}

impl Pins {
    /// Pins all that a server offers, unless another process was first. Returns how many items.
    pub(crate) fn pin_first_use(
        &self,
        server: String,
        definitions: &[Arc<Definition>],
    ) -> Result<Option<usize>> {
        // Made before any lock is taken, since other servers wait for those.
        let harmless = definitions.iter().filter(|definition| !definition.has_high_finding());
        let pins = harmless.map(|it| (it.key.clone(), it.unreviewed_pin())).collect();
        let own = Arc::new(FirstUse { server, pins, pinned: OnceLock::new() });
        self.first_uses.waiting.lock().push(own.clone());
        let mut next_write = self.first_uses.next_write.lock();
        if own.pinned.get().is_none() {
            let pause = next_write.map(|at| at.saturating_duration_since(Instant::now()));
            std::thread::sleep(pause.unwrap_or_default());
            self.pin_all_waiting();
            let pins: usize = self
                .current()
                .lock
                .servers
                .values()
                .map(|pins| pins.len().min(MAX_COUNTED_PINS))
                .sum();
            let pause = PAUSE_PER_PIN.mul_f64(pins as f64).min(MAX_PAUSE);
            *next_write = Some(Instant::now() + pause);
        }
        own.pinned.get().cloned().unwrap_or(Ok(None))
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
