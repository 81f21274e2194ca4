//! Standard error as one JSON object a line, for a program that collects logs.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Level};

use super::escape;

static IS_ENABLED: AtomicBool = AtomicBool::new(false);

pub(super) fn enable() {
    IS_ENABLED.store(true, Ordering::Relaxed);
    std::panic::set_hook(Box::new(|panic| write(Level::ERROR, panic.to_string(), Map::new())));
}

pub(super) fn is_enabled() -> bool {
    IS_ENABLED.load(Ordering::Relaxed)
}

/// Logs a [`note`](super::note). An error is one entry, and otherwise each line is one.
pub(super) fn note(text: &str) {
    if let Some(error) = text.strip_prefix("error: ") {
        return write(Level::ERROR, error, Map::new());
    }
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        match line.strip_prefix("warning: ") {
            Some(warning) => write(Level::WARN, warning, Map::new()),
            None => write(Level::INFO, line.trim(), Map::new()),
        }
    }
}

pub(super) fn event(event: &Event<'_>) {
    let mut fields = Fields(Map::new());
    event.record(&mut fields);
    let message = fields.0.shift_remove("message").unwrap_or_else(|| "".into());
    write(*event.metadata().level(), message, fields.0);
}

fn write(level: Level, message: impl Into<Value>, fields: Map<String, Value>) {
    let entry = json!({
        "time": humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
        "level": level.as_str().to_ascii_lowercase(),
        "message": message.into(),
        "fields": fields,
    });
    super::write_stderr(&(escape::json(&entry.to_string()) + "\n"));
}

struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
