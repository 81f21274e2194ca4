//! The allocator, and giving back the memory that a large list or call needed for a moment.

use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Each thread holds a few MiB of pages until it ends. Idle ones take turns at the periodic jobs,
/// so with a longer time none would ever end.
pub(crate) const THREAD_KEEP_ALIVE: Duration = Duration::from_millis(250);
const RELEASE_INTERVAL: Duration = Duration::from_secs(1);

/// Left alone, mimalloc returns memory only when more is freed, so an idle process keeps its peak.
pub(crate) fn keep_releasing() {
    let release = || loop {
        std::thread::sleep(RELEASE_INTERVAL);
        mimalloc::collect(true);
    };
    let _only_saves_memory =
        std::thread::Builder::new().name("trunkline-memory".into()).spawn(release);
}
