//! A rate of requests, such as `20/s`.

use std::fmt;
use std::num::NonZeroU32;

/// Past this the time between two requests is too short to measure.
const MOST: u32 = 100_000_000;

/// How many requests one principal may make. They may all come at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is its unit")]
pub enum Rate {
    PerSecond(NonZeroU32),
    PerMinute(NonZeroU32),
    PerHour(NonZeroU32),
}

impl Rate {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (count, unit) = text.split_once('/')?;
        let count = count.trim().parse().ok().filter(|count: &NonZeroU32| count.get() <= MOST)?;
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
