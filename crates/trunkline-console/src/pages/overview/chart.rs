//! The overview's charts: a total for the hour, and a bar for each minute.

use std::time::Duration;

use super::activity::{CallStats, Hour, MINUTES};
use crate::view::{count, duration};

/// In SVG units. The minimum keeps a small value visible.
const MIN_HEIGHT: f64 = 1.5;
const MAX_HEIGHT: f64 = 40.0;

pub(super) struct Chart {
    pub(super) title: &'static str,
    pub(super) figure: String,
    pub(super) remark: String,
    /// What the tallest bar stands for.
    pub(super) peak: String,
    pub(super) bars: Vec<Bar>,
}

pub(super) struct Bar {
    pub(super) minute: u64,
    pub(super) height: f64,
    pub(super) label: String,
}

impl Chart {
    pub(super) fn all(hour: &Hour) -> [Self; 3] {
        let total = hour.total();
        let share = 100.0 * total.failures as f64 / total.calls.max(1) as f64;
        let percentile = |percent| total.percentile(percent).map_or("–".into(), duration);
        let slowest = |it: &CallStats| it.percentile(95).map_or(0, |it| it.as_micros() as u64);
        let micros = |it| duration(Duration::from_micros(it));
        let calls = (count(total.calls), "in the last hour".into());
        let failures = (count(total.failures), format!("{share:.1}% of calls"));
        let latency = (percentile(95), format!("p95 · median {}", percentile(50)));
        [
            Self::new("Calls", calls, hour, |it| it.calls, count),
            Self::new("Failures", failures, hour, |it| it.failures, count),
            Self::new("Latency", latency, hour, slowest, micros),
        ]
    }

    fn new(
        title: &'static str,
        (figure, remark): (String, String),
        hour: &Hour,
        value: fn(&CallStats) -> u64,
        word: fn(u64) -> String,
    ) -> Self {
        let values: Vec<_> = hour.minutes.iter().map(value).collect();
        let peak = values.iter().copied().max().filter(|peak| *peak > 0);
        let bar = |(minute, value): (u64, u64)| Bar {
            minute,
            height: (MAX_HEIGHT * value as f64 / peak.unwrap_or(1) as f64).round().max(MIN_HEIGHT),
            label: match MINUTES - 1 - minute {
                0 => format!("{} this minute", word(value)),
                ago => format!("{}, {ago} min ago", word(value)),
            },
        };
        Self {
            title,
            figure,
            remark,
            peak: peak.map(|peak| format!("peak {}", word(peak))).unwrap_or_default(),
            bars: (0..).zip(values).filter(|(_, value)| *value > 0).map(bar).collect(),
        }
    }
}
