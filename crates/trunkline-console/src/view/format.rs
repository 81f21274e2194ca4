//! Formats times, numbers, outcomes and JSON for a page.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use askama::Template;
use askama::filters::HtmlSafe;
use trunkline::Outcome;
use trunkline_redact::escape;

/// Past this, lines are indented no further, so that size stays in proportion.
const MAX_INDENT: usize = 16;

/// A time in UTC, which the script turns into the reader's own.
#[derive(Clone, Copy)]
pub(crate) struct Timestamp(pub(crate) SystemTime);

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exact = humantime::format_rfc3339_millis(self.0.max(UNIX_EPOCH)).to_string();
        let shown = exact.split('.').next().unwrap_or_default().replace('T', " ");
        write!(f, r#"<time datetime="{exact}">{shown} UTC</time>"#)
    }
}

impl HtmlSafe for Timestamp {}

/// A status label. `tone` is a CSS class: `good`, `warn`, `bad` or `calm`.
#[derive(Template, Clone, Copy)]
#[template(ext = "html", source = r#"<span class="badge {{ tone }}">{{ word }}</span>"#)]
pub(crate) struct Badge {
    pub(crate) tone: &'static str,
    pub(crate) word: &'static str,
}

impl HtmlSafe for Badge {}

impl From<Outcome> for Badge {
    fn from(outcome: Outcome) -> Self {
        let tone = match outcome {
            Outcome::Ok => "good",
            Outcome::InputRequired | Outcome::Cancelled | Outcome::OutcomeUnknown => "warn",
            _ => "bad",
        };
        Self { tone, word: outcome.as_str() }
    }
}

/// With thousands separators.
pub(crate) fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

pub(crate) fn duration(duration: Duration) -> String {
    match duration.as_secs_f64() * 1000.0 {
        millis @ ..10.0 => format!("{millis:.1} ms"),
        millis @ ..1000.0 => format!("{millis:.0} ms"),
        millis => format!("{:.1} s", millis / 1000.0),
    }
}

/// The first `max_bytes` bytes, with an ellipsis if there are more.
pub(crate) fn truncate(text: &str, max_bytes: usize) -> String {
    let end = text.floor_char_boundary(max_bytes);
    [&text[..end], if end < text.len() { "…" } else { "" }].concat()
}

/// Indents JSON without parsing it, so that numbers and repeated keys stay exactly as written.
pub(crate) fn pretty(json: &str) -> String {
    let json = escape::json(json);
    let mut shown = String::with_capacity(json.len());
    let (mut depth, mut is_in_string, mut is_escaped, mut previous) = (0_usize, false, false, ' ');
    for character in json.chars() {
        if is_in_string {
            is_in_string = is_escaped || character != '"';
            is_escaped = !is_escaped && character == '\\';
        } else if character == ' ' {
            continue;
        } else {
            let (has_opened, closes) =
                (matches!(previous, '{' | '['), matches!(character, '}' | ']'));
            depth = (depth + usize::from(has_opened)).saturating_sub(usize::from(closes));
            if has_opened != closes || previous == ',' {
                shown.push('\n');
                shown.extend(std::iter::repeat_n("  ", depth.min(MAX_INDENT)));
            } else if previous == ':' {
                shown.push(' ');
            }
            (is_in_string, previous) = (character == '"', character);
        }
        shown.push(character);
    }
    shown
}
