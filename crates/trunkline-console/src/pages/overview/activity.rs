//! Statistics of the last hour. They come from the audit log, so they survive a restart and cover
//! every process of the state directory. Nothing is counted until the overview is opened.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use trunkline::{Outcome, Result};
use trunkline_gateway::audit::{FinishedCall, Follower, Log};

use crate::app::blocking;

pub(super) const MINUTES: u64 = 60;
/// How long a page waits for the count. Counting then continues in the background.
const COUNT_TIMEOUT: Duration = Duration::from_millis(150);
/// Durations go into logarithmic buckets, which keep them to within 5%.
const BUCKETS_PER_DOUBLING: f64 = 8.0;

pub(crate) struct Activity {
    follower: Arc<tokio::sync::Mutex<Follower>>,
    /// By minutes since 1970.
    minutes: Arc<Mutex<BTreeMap<u64, CallStats>>>,
}

pub(super) struct Hour {
    /// The current one last.
    pub(super) minutes: Vec<CallStats>,
    pub(super) is_complete: bool,
}

#[derive(Clone, Default)]
pub(super) struct CallStats {
    pub(super) calls: u64,
    pub(super) failures: u64,
    /// The number of calls in each bucket.
    durations: BTreeMap<u16, u64>,
}

impl Activity {
    pub(crate) fn of(log: Log) -> Self {
        Self { follower: Arc::new(Follower::new(log).into()), minutes: Arc::default() }
    }

    pub(super) async fn last_hour(&self) -> Result<Hour> {
        let first = (minute_of(SystemTime::now()) + 1).saturating_sub(MINUTES);
        let counting = async {
            let (mut follower, minutes) =
                (self.follower.clone().lock_owned().await, self.minutes.clone());
            let add = move |it: FinishedCall| {
                minutes.lock().entry(minute_of(it.time)).or_default().add(it)
            };
            blocking(move || follower.catch_up(UNIX_EPOCH + Duration::from_secs(first * 60), add))
                .await?
        };
        let is_complete =
            tokio::time::timeout(COUNT_TIMEOUT, counting).await.ok().transpose()?.is_some();
        let mut minutes = self.minutes.lock();
        minutes.retain(|minute, _| *minute >= first);
        let minutes =
            (first..first + MINUTES).map(|it| minutes.get(&it).cloned().unwrap_or_default());
        Ok(Hour { minutes: minutes.collect(), is_complete })
    }
}

impl Hour {
    pub(super) fn total(&self) -> CallStats {
        let mut total = CallStats::default();
        for minute in &self.minutes {
            total.calls = total.calls.saturating_add(minute.calls);
            total.failures = total.failures.saturating_add(minute.failures);
            for (bucket, count) in &minute.durations {
                *total.durations.entry(*bucket).or_default() += count;
            }
        }
        total
    }
}

impl CallStats {
    fn add(&mut self, FinishedCall { outcome, count, duration, .. }: FinishedCall) {
        self.calls = self.calls.saturating_add(count);
        // A call that asks something hasn't failed.
        if !matches!(outcome, Outcome::Ok | Outcome::InputRequired) {
            self.failures = self.failures.saturating_add(count);
        }
        if let Some(duration) = duration {
            let bucket =
                ((duration.as_micros() as f64).log2() * BUCKETS_PER_DOUBLING).round() as u16;
            *self.durations.entry(bucket).or_default() += 1;
        }
    }

    /// A percentile of the durations of forwarded calls.
    pub(super) fn percentile(&self, percent: u64) -> Option<Duration> {
        let (wanted, mut seen) =
            ((self.durations.values().sum::<u64>() * percent).div_ceil(100), 0);
        let (bucket, _) = self.durations.iter().find(|(_, count)| {
            seen += **count;
            seen >= wanted
        })?;
        Some(Duration::from_micros((f64::from(*bucket) / BUCKETS_PER_DOUBLING).exp2() as u64))
    }
}

fn minute_of(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / 60
}
