//! `[limits]`: sizes, counts, timeouts and the rate of requests.

use std::fmt;
use std::num::NonZeroU32;

use trunkline::Limits;

use super::keys::Section;
use crate::{Config, Fault, Node};

/// More than any machine can hold, and safe to double.
const MAX_COUNT: usize = 100_000_000;
/// Above this, the interval between two requests is too short to measure.
const MAX_RATE: u32 = 100_000_000;

/// How many requests one principal may make. They may all come at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is its unit")]
pub enum Rate {
    PerSecond(NonZeroU32),
    PerMinute(NonZeroU32),
    PerHour(NonZeroU32),
}

impl Rate {
    fn parse(text: &str) -> Option<Self> {
        let (count, unit) = text.split_once('/')?;
        let count =
            count.trim().parse().ok().filter(|count: &NonZeroU32| count.get() <= MAX_RATE)?;
        match unit.trim() {
            "s" | "sec" | "second" => Some(Self::PerSecond(count)),
            "m" | "min" | "minute" => Some(Self::PerMinute(count)),
            "h" | "hour" => Some(Self::PerHour(count)),
            _ => None,
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PerSecond(count) => write!(f, "{count}/s"),
            Self::PerMinute(count) => write!(f, "{count}/min"),
            Self::PerHour(count) => write!(f, "{count}/h"),
        }
    }
}

pub(super) const LIMITS: Section = Section {
    place: "under [limits]",
    known: &[
        "message_size",
        "nesting",
        "concurrent_calls",
        "list_pages",
        "list_items",
        "ask_rounds",
        "state_lifetime",
        "approval_lifetime",
        "header_timeout",
        "header_size",
        "concurrent_requests",
        "subscriptions",
        "connections",
        "receive_memory",
        "send_memory",
        "drain_timeout",
        "legacy_sessions",
        "session_idle",
        "rate",
    ],
};

pub(super) fn read(table: &Node, config: &mut Config) -> Result<(), Fault> {
    let limits = &mut config.limits;
    for node in LIMITS.check(table)? {
        match &*node.key {
            "message_size" => limits.message_size = node.size()?,
            "nesting" => limits.nesting = node.count(Limits::MAX_NESTING)?,
            "concurrent_calls" => limits.concurrent_calls = node.count(MAX_COUNT)?,
            "list_pages" => limits.list_pages = node.count(MAX_COUNT)?,
            "list_items" => limits.list_items = node.count(MAX_COUNT)?,
            "ask_rounds" => limits.ask_rounds = node.count(MAX_COUNT)?,
            "state_lifetime" => limits.state_lifetime = node.duration()?,
            "approval_lifetime" => config.approval_lifetime = node.duration()?,
            "header_timeout" => limits.header_timeout = node.duration()?,
            "header_size" => {
                limits.header_size = node.size()?;
                if limits.header_size < Limits::MIN_HEADER_SIZE {
                    return Err(node.invalid(r#"write "8KiB" or more"#));
                }
            }
            "concurrent_requests" => limits.concurrent_requests = node.count(MAX_COUNT)?,
            "subscriptions" => limits.subscriptions = node.count(MAX_COUNT)?,
            "connections" => limits.connections = node.count(MAX_COUNT)?,
            "receive_memory" => limits.receive_memory = node.size()?,
            "send_memory" => limits.send_memory = node.size()?,
            "drain_timeout" => limits.drain_timeout = node.duration()?,
            "rate" => {
                let help = r#"write a count and a unit of s, min or h, such as "20/s""#;
                config.rate = Some(Rate::parse(node.text()?).ok_or_else(|| node.invalid(help))?);
            }
            "session_idle" => limits.session_idle = node.duration()?,
            "legacy_sessions" => limits.legacy_sessions = node.count(MAX_COUNT)?,
            _ => return Err(LIMITS.unknown(node)),
        }
    }
    Ok(())
}
