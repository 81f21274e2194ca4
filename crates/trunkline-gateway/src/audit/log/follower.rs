//! Follows the log as it grows.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use trunkline::{Outcome, Result};

use super::record::RecordSummary;
use super::reverse_lines::ReverseLines;
use super::{Log, latest_possible};

/// Follows a growing log and reports each finished call once, as for statistics.
#[derive(Debug)]
pub struct Follower {
    log: Log,
    /// The number of the last record that was reported, by chain.
    reported: HashMap<String, u64>,
}

/// The end of a call, or a refusal.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct FinishedCall {
    /// When it ended.
    pub time: SystemTime,
    /// How it ended.
    pub outcome: Outcome,
    /// How many refusals it stands for, or else 1.
    pub count: u64,
    /// How long it took, if it was forwarded.
    pub duration: Option<Duration>,
}

impl Follower {
    /// A follower that has read nothing yet.
    pub fn new(log: Log) -> Self {
        Self { log, reported: HashMap::new() }
    }

    /// Reports each call that ended at `since` or later and wasn't reported before. Within a chain
    /// the latest comes first.
    pub fn catch_up(
        &mut self,
        since: SystemTime,
        mut report: impl FnMut(FinishedCall),
    ) -> Result<()> {
        for (chain, files) in self.log.chains()? {
            if latest_possible(&files) < since {
                self.reported.remove(&chain);
                continue;
            }
            let mut lines = ReverseLines::before(files, |_, _| true)?;
            let newest = self.reported.entry(chain).or_default();
            let reported = *newest;
            while lines.step_back()? {
                let Some((summary, time)) = RecordSummary::parse(lines.line()) else { continue };
                if summary.sequence <= reported || time < since {
                    break;
                }
                *newest = summary.sequence.max(*newest);
                let Some(outcome) = summary.outcome else { continue };
                let duration = summary.duration_us.map(Duration::from_micros);
                report(FinishedCall { time, outcome, count: summary.count.unwrap_or(1), duration });
            }
        }
        Ok(())
    }
}
