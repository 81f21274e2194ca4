//! Keeps work whose size a peer chooses off the threads that serve calls.
//!
//! One thread serves many callers, and they all wait while it computes. So a job that is large goes
//! to another thread with [`offload`]. One whose cost shows only on the way is given a moment by
//! [`try_inline`], and counts its steps with [`spend`].
//!
//! ```
//! use trunkline::work::{self, Interrupted};
//!
//! fn sum(count: u64) -> Result<u64, Interrupted> {
//!     (0..count).try_fold(0, |sum, number| work::spend(1).map(|()| sum + number))
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! assert_eq!(work::try_inline(|| sum(10)), Some(Ok(45)));
//! assert_eq!(work::try_inline(|| sum(1_000_000)), None);
//! assert_eq!(work::offload("ann", || sum(1_000_000)).await, Ok(499_999_500_000));
//! # }
//! ```

mod budget;
#[cfg(feature = "full-schema")]
mod cache;
mod priority;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use tokio::sync::{Semaphore, oneshot};

use crate::task::Task;

pub(crate) use self::budget::Budget;
#[cfg(feature = "full-schema")]
pub use self::cache::Cache;

/// The bytes from which one pass over a message is worth another thread.
pub const LARGE: usize = 512 << 10;

/// The steps that a job may take on a serving thread: about a millisecond.
const INLINE_STEPS: usize = 50_000;

/// The jobs in each [`Lane`] that one serving thread has running. Each may need several times its input.
const MAX_RUNNING: usize = 4;

thread_local! {
    static ALLOWANCE: RefCell<Allowance> = const { RefCell::new(Allowance::Unlimited) };
    static QUEUES: RefCell<Queues> = RefCell::new(Queues {
        lanes: std::array::from_fn(|_| Arc::new(Semaphore::new(MAX_RUNNING))),
        by_owner: HashMap::new(),
    });
}

/// Tells a job to stop. Nobody will read its result, so it may return anything, but it must not put
/// an unfinished answer in a cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Interrupted;

enum Allowance {
    Unlimited,
    /// `None` once they are spent.
    Steps(Option<usize>),
    WhileAwaited(Weak<()>),
}

/// Jobs wait only for those of their own kind.
#[derive(Clone, Copy)]
enum Lane {
    Usual,
    /// A large input may be given a budget of many seconds.
    Long,
    /// A process inherits the priority of the thread that starts it.
    Starts,
}

struct Queues {
    lanes: [Arc<Semaphore>; 3],
    by_owner: HashMap<String, Weak<Semaphore>>,
}

/// Counts a job's steps, each of about 20 ns. It fails from the moment that [`try_inline`]'s are
/// spent, or that the future of [`offload`] is dropped. Outside those two it never fails.
pub fn spend(steps: usize) -> Result<(), Interrupted> {
    let may_go_on = ALLOWANCE.with_borrow_mut(|allowance| match allowance {
        Allowance::Unlimited => true,
        Allowance::Steps(left) => {
            *left = left.and_then(|left| left.checked_sub(steps));
            left.is_some()
        }
        Allowance::WhileAwaited(caller) => caller.strong_count() > 0,
    });
    if may_go_on { Ok(()) } else { Err(Interrupted) }
}

/// Runs a job on this thread. `None` if it was interrupted, and so is one for [`offload`].
pub fn try_inline<T>(job: impl FnOnce() -> T) -> Option<T> {
    let _allowed = Allowed::new(Allowance::Steps(Some(INLINE_STEPS)));
    Some(job()).filter(|_| spend(0).is_ok())
}

/// Runs a job on another thread, on Linux at a lower priority. `owner` names the principal or the
/// server that caused it. Owners take turns, so one with many jobs delays only itself.
///
/// Dropping the future interrupts the job. It is for computing: a job that waits holds up others.
pub async fn offload<T: Send + 'static>(
    owner: &str,
    job: impl FnOnce() -> T + Send + 'static,
) -> T {
    run_in(Lane::Usual, owner, job).await
}

/// As [`offload`], for a job that starts a process.
pub(crate) async fn offload_start<T: Send + 'static>(
    owner: &str,
    job: impl FnOnce() -> T + Send + 'static,
) -> T {
    run_in(Lane::Starts, owner, job).await
}

async fn run_in<T: Send + 'static>(
    lane: Lane,
    owner: &str,
    job: impl FnOnce() -> T + Send + 'static,
) -> T {
    let (own, running) =
        QUEUES.with_borrow_mut(|it| (it.of(owner), it.lanes[lane as usize].clone()));
    let awaited = Arc::new(());
    let allowance = Allowance::WhileAwaited(Arc::downgrade(&awaited));
    let (sender, started) = oneshot::channel();
    // In a task, since a call isn't polled while its client doesn't read, and would keep its turn.
    let _waiting = Task::spawn(async move {
        let turn = (own.acquire_owned().await, running.acquire_owned().await);
        let _unwanted = sender.send(tokio::task::spawn_blocking(move || {
            let job = move || {
                let _held = (turn, Allowed::new(allowance));
                job()
            };
            if matches!(lane, Lane::Starts) { job() } else { priority::run_lower(job) }
        }));
    });
    let Ok(finished) = started.await else { return std::future::pending().await };
    match finished.await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Runs a job that makes a pass over so many `bytes`: here, or by [`offload`] if they are [`LARGE`].
pub async fn offload_if_large<T: Send + 'static>(
    owner: &str,
    bytes: usize,
    job: impl FnOnce() -> T + Send + 'static,
) -> T {
    // Boxed, so that small jobs don't pay for that future's size.
    if bytes < LARGE { job() } else { Box::pin(offload(owner, job)).await }
}

/// Runs a job on an input of so many `bytes`, and gives the input back. A small one is tried here
/// first, so the job must have no effect but its result.
pub async fn compute<I: Send + 'static, T: Send + 'static>(
    owner: &str,
    bytes: usize,
    input: I,
    job: impl Fn(&I) -> T + Send + 'static,
) -> (T, I) {
    if bytes < LARGE
        && let Some(result) = try_inline(|| job(&input))
    {
        return (result, input);
    }
    let lane = if bytes < LARGE { Lane::Usual } else { Lane::Long };
    Box::pin(run_in(lane, owner, move || (job(&input), input))).await
}

/// A number that this process gives only once. It names a value in a cache's key, without keeping
/// that value alive.
pub fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Queues {
    fn of(&mut self, owner: &str) -> Arc<Semaphore> {
        self.by_owner.get(owner).and_then(Weak::upgrade).unwrap_or_else(|| {
            self.by_owner.retain(|_, queue| queue.strong_count() > 0);
            let queue = Arc::new(Semaphore::new(1));
            self.by_owner.insert(owner.into(), Arc::downgrade(&queue));
            queue
        })
    }
}

/// Gives this thread an allowance, and puts the one before back when it is dropped.
struct Allowed(Allowance);

impl Allowed {
    fn new(allowance: Allowance) -> Self {
        Self(ALLOWANCE.replace(allowance))
    }
}

impl Drop for Allowed {
    fn drop(&mut self) {
        ALLOWANCE.with_borrow_mut(|current| std::mem::swap(current, &mut self.0));
    }
}
