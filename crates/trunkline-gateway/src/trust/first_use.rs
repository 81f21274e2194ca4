//! Pinning servers that are seen for the first time.
//!
//! Each write of the lock file takes time for all its pins, and has every item judged again. So
//! servers that start together share writes, and the more pins there are, the rarer those get.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trunkline::Result;

use super::lock::Lock;
use super::{Claim, Pins};

const PAUSE_FOR_EACH_PIN: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct FirstUses {
    waiting: Mutex<Vec<Arc<FirstUse>>>,
    /// When the next write may begin. Held by whoever makes it.
    next_write: Mutex<Option<Instant>>,
}

struct FirstUse {
    server: String,
    claims: Vec<Arc<Claim>>,
    pinned: OnceLock<Result<Option<usize>>>,
}

impl Pins {
    /// Pins all that a server offers, unless another process was first. Returns how many items.
    pub(super) fn pin_first_use(
        &self,
        server: String,
        mut claims: Vec<Arc<Claim>>,
    ) -> Result<Option<usize>> {
        claims.retain(|claim| !claim.is_poisoned());
        let own = Arc::new(FirstUse { server, claims, pinned: OnceLock::new() });
        self.first_uses.waiting.lock().push(own.clone());
        let mut next_write = self.first_uses.next_write.lock();
        if own.pinned.get().is_none() {
            let pause = next_write.map(|at| at.saturating_duration_since(Instant::now()));
            std::thread::sleep(pause.unwrap_or_default());
            self.pin_all_waiting();
            let pins: usize = self.current().lock.servers.values().map(|pins| pins.len()).sum();
            let pause = PAUSE_FOR_EACH_PIN.mul_f64(pins as f64).min(LONGEST_PAUSE);
            *next_write = Some(Instant::now() + pause);
        }
        own.pinned.get().cloned().unwrap_or(Ok(None))
    }

    fn pin_all_waiting(&self) {
        let batch = std::mem::take(&mut *self.first_uses.waiting.lock());
        let pin = |lock: &mut Lock, FirstUse { server, claims, .. }: &FirstUse| {
            (!self.has_seen(server) && !lock.servers.contains_key(server)).then(|| {
                lock.pins_of(server);
                claims.iter().for_each(|claim| lock.take(server, claim));
                claims.len()
            })
        };
        let counts = self.update(|lock| batch.iter().map(|it| pin(lock, it)).collect::<Vec<_>>());
        for (index, first_use) in batch.iter().enumerate() {
            let count = counts.as_ref().map(|counts| counts[index]).map_err(Clone::clone);
            first_use.pinned.get_or_init(|| count);
        }
    }
}
