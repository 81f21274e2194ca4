//! Reads ahead in a chain for the outcome of an intent, so that entries stream without buffering.
//!
//! Looking for an outcome that never came passes all the others. To bound memory, one reader stays
//! near, and a second, which may go to the end, remembers only outcomes far from their intents.

use std::collections::HashMap;

use trunkline::Outcome;

use super::lines::Lines;
use super::record::{Record, number};

/// How many records after its intent an outcome is still near.
const NEAR_RECORDS: u64 = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Distance {
    Near,
    Far,
}

pub(super) struct Lookahead {
    lines: Lines,
    distance: Distance,
    /// The number of the last record that it read.
    at: u64,
    /// Outcomes and durations that it has passed, by their intent's number.
    outcomes: HashMap<u64, (Outcome, Option<u64>)>,
}

impl Lookahead {
    pub(super) fn new(lines: Lines, distance: Distance) -> Self {
        Self { lines, distance, at: 0, outcomes: HashMap::new() }
    }

    /// It skips unreadable lines, which the main reader reports.
    pub(super) fn find(&mut self, intent: u64) -> Option<(Outcome, Option<u64>)> {
        while !self.outcomes.contains_key(&intent)
            && (self.distance == Distance::Far || self.at.saturating_sub(intent) < NEAR_RECORDS)
            && self.lines.advance().unwrap_or(true)
        {
            let Ok(Record { sequence, fields, .. }) = Record::parse(&self.lines.text) else {
                continue;
            };
            self.at = sequence;
            if let Some(intent) = number(&fields, "intent")
                && (sequence.saturating_sub(intent) > NEAR_RECORDS)
                    == (self.distance == Distance::Far)
                && let Some(outcome) = fields.get("outcome").and_then(|it| it.decode().ok())
            {
                self.outcomes.insert(intent, (outcome, number(&fields, "duration_us")));
            }
        }
        self.outcomes.remove(&intent)
    }
}
