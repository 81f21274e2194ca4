//! One line of the log, opened.

use std::time::SystemTime;

use trunkline::wire::{Object, Raw};

use crate::audit::chain::VERSION;

pub(super) struct Record {
    pub(super) sequence: u64,
    pub(super) time: SystemTime,
    pub(super) fields: Object,
}

pub(super) enum Unreadable {
    Damaged,
    Newer(u64),
}

impl Record {
    pub(super) fn parse(line: &[u8]) -> Result<Self, Unreadable> {
        let fields = str::from_utf8(line).ok().and_then(|it| Raw::parse(it).ok()?.object());
        let fields = fields.ok_or(Unreadable::Damaged)?;
        let time = fields.text("time").and_then(|it| humantime::parse_rfc3339(&it).ok());
        match (number(&fields, "v"), number(&fields, "seq"), time) {
            (Some(version), ..) if version > VERSION.into() => Err(Unreadable::Newer(version)),
            (Some(_), Some(sequence), Some(time)) => Ok(Self { sequence, time, fields }),
            _ => Err(Unreadable::Damaged),
        }
    }

    pub(super) fn has(&self, name: &str, text: &str) -> bool {
        self.fields.text(name).is_some_and(|it| it == text)
    }
}

pub(super) fn number(fields: &Object, name: &str) -> Option<u64> {
    fields.get(name)?.json().parse().ok()
}
