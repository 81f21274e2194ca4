//! Runs ahead in a chain to find outcomes, so that a long call holds back no whole records.
//!
//! The search for an outcome that never came passes all the others. So one scout stays near, and
//! another, which may go to the end, remembers only the few that are far from their intents.

use std::collections::HashMap;

use trunkline::Outcome;

use super::Part;
use super::lines::Lines;
use super::record::{Record, number};

/// How many records after its intent an outcome is still near.
const NEAR: u64 = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Near,
    Far,
}

pub(super) struct Scout {
    lines: Lines,
    reach: Reach,
    /// The number of the last record that it read.
    at: u64,
    /// With their durations, by intent.
    outcomes: HashMap<u64, (Outcome, Option<u64>)>,
}

impl Scout {
    pub(super) fn new(parts: Vec<Part>, reach: Reach) -> Self {
        Self { lines: Lines::new(parts), reach, at: 0, outcomes: HashMap::new() }
    }

    /// What it can't read is reported by the reader that follows it.
    pub(super) fn find(&mut self, intent: u64) -> Option<(Outcome, Option<u64>)> {
        while !self.outcomes.contains_key(&intent)
            && (self.reach == Reach::Far || self.at.saturating_sub(intent) < NEAR)
            && self.lines.advance().unwrap_or(true)
        {
            let Ok(Record { sequence, fields, .. }) = Record::parse(&self.lines.text) else {
                continue;
            };
            self.at = sequence;
            if let Some(intent) = number(&fields, "intent")
                && (sequence.saturating_sub(intent) > NEAR) == (self.reach == Reach::Far)
                && let Some(outcome) = fields.get("outcome").and_then(|it| it.decode().ok())
            {
                self.outcomes.insert(intent, (outcome, number(&fields, "duration_us")));
            }
        }
        self.outcomes.remove(&intent)
    }
}
