//! Parses one line of the log.

use std::borrow::Cow;
use std::time::SystemTime;

use serde::Deserialize;
use trunkline::Outcome;
use trunkline::wire::{Object, Raw};

use crate::audit::chain::VERSION;

pub(super) struct Record {
    pub(super) sequence: u64,
    pub(super) time: SystemTime,
    pub(super) fields: Object,
}

/// The few fields that a scan needs, borrowed from the line. Much cheaper than a [`Record`].
#[derive(Deserialize)]
pub(super) struct RecordSummary<'a> {
    #[serde(rename = "seq")]
    pub(super) sequence: u64,
    time: &'a str,
    #[serde(rename = "type")]
    pub(super) kind: &'a str,
    #[serde(borrow, default)]
    pub(super) principal: Cow<'a, str>,
    pub(super) intent: Option<u64>,
    pub(super) outcome: Option<Outcome>,
    pub(super) duration_us: Option<u64>,
    pub(super) count: Option<u64>,
}

impl<'a> RecordSummary<'a> {
    /// Also returns the record's time. `None` if the line isn't a record.
    pub(super) fn parse(line: &'a [u8]) -> Option<(Self, SystemTime)> {
        let summary: Self = serde_json::from_str(str::from_utf8(line).ok()?).ok()?;
        let time = humantime::parse_rfc3339(summary.time).ok()?;
        Some((summary, time))
    }
}

pub(super) enum ParseError {
    Damaged,
    Newer(u64),
}

impl Record {
    pub(super) fn parse(line: &[u8]) -> Result<Self, ParseError> {
        let fields = str::from_utf8(line).ok().and_then(|it| Raw::parse(it).ok()?.object());
        let fields = fields.ok_or(ParseError::Damaged)?;
        let time = fields.text("time").and_then(|it| humantime::parse_rfc3339(&it).ok());
        match (number(&fields, "v"), number(&fields, "seq"), time) {
            (Some(version), ..) if version > VERSION.into() => Err(ParseError::Newer(version)),
            (Some(_), Some(sequence), Some(time)) => Ok(Self { sequence, time, fields }),
            _ => Err(ParseError::Damaged),
        }
    }

    pub(super) fn has(&self, name: &str, text: &str) -> bool {
        self.fields.text(name).is_some_and(|it| it == text)
    }
}

pub(super) fn number(fields: &Object, name: &str) -> Option<u64> {
    fields.get(name)?.json().parse().ok()
}
