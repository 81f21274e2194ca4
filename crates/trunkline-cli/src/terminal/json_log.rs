//! Standard error as one JSON object a line, for a program that collects logs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use serde_json::{Map, json};
use tracing::Level;

use super::escape;

static IS_ENABLED: AtomicBool = AtomicBool::new(false);

pub(super) fn enable() {
    IS_ENABLED.store(true, Ordering::Relaxed);
}

pub(super) fn is_enabled() -> bool {
    IS_ENABLED.load(Ordering::Relaxed)
}

/// Logs a [`note`](super::note). An error is one entry, and otherwise each line is one.
pub(super) fn note(text: &str) {
    if let Some(error) = text.strip_prefix("error: ") {
        return write(Level::ERROR, error);
    }
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        match line.strip_prefix("warning: ") {
            Some(warning) => write(Level::WARN, warning),
            None => write(Level::INFO, line.trim()),
        }
    }
}

/// One line, with its end.
pub(super) fn entry(level: Level, message: &str, fields: &[(&str, String)]) -> String {
    let fields = fields.iter().map(|(name, value)| ((*name).to_owned(), value.as_str().into()));
    let entry = json!({
        "time": humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
        "level": level.as_str().to_ascii_lowercase(),
        "message": message,
        "fields": Map::from_iter(fields),
    });
    escape::json(&entry.to_string()) + "\n"
}

fn write(level: Level, message: &str) {
    super::write_stderr(&entry(level, message, &[]));
}
