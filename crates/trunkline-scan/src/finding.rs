//! What the scanner reports, in a form that is safe to print.

use std::cmp::Reverse;
use std::fmt;

use serde::Serialize;
use trunkline_redact::escape::{self, is_hidden};

/// Characters of an excerpt, before any is escaped.
const MAX_EXCERPT_LENGTH: usize = 240;
const LEAD_IN: usize = 40;
const MAX_PER_RULE: usize = 4;

/// How likely a finding is to be an attack, and how harmful.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Worth knowing, and usually honest.
    Low,
    /// Read it before you approve.
    Medium,
    /// Hardly ever honest.
    High,
}

impl fmt::Display for Severity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        })
    }
}

/// One suspicious place in a definition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// How likely it is to be an attack, and how harmful.
    pub severity: Severity,
    /// The rule's name, such as `secrecy`.
    pub rule: &'static str,
    /// The words at fault, on one short line, with hidden characters as visible escapes.
    pub excerpt: String,
    /// A JSON pointer to the string or key, or to an ancestor if the pointer would be very long.
    pub at: String,
}

/// Keeps one finding for each rule and location, and a few for each rule, so that no text can flood
/// a report.
#[derive(Default)]
pub(super) struct Findings(Vec<Finding>);

impl Findings {
    pub(super) fn add(
        &mut self,
        severity: Severity,
        rule: &'static str,
        at: &str,
        excerpt: impl FnOnce() -> String,
    ) {
        let as_severe = || self.0.iter().filter(|it| it.rule == rule && it.severity >= severity);
        if as_severe().count() < MAX_PER_RULE && as_severe().all(|it| it.at != at) {
            self.0.retain(|it| it.rule != rule || it.at != at);
            self.0.push(Finding { severity, rule, excerpt: excerpt(), at: at.to_owned() });
        }
    }

    /// Grows with each new finding of medium or high severity.
    pub(super) fn total_severity(&self) -> usize {
        self.0.iter().map(|it| it.severity as usize).sum()
    }

    pub(super) fn into_sorted(mut self) -> Vec<Finding> {
        self.0.sort_by_key(|it| Reverse(it.severity));
        self.0.shrink_to_fit();
        self.0
    }
}

pub(super) fn around(text: &str, offset: usize) -> String {
    match text.floor_char_boundary(offset.saturating_sub(LEAD_IN)) {
        0 => excerpt(text),
        start => format!("…{}", excerpt(&text[start..])),
    }
}

pub(super) fn excerpt(text: &str) -> String {
    let mut shown = String::new();
    let mut characters = text.trim_ascii().chars();
    for character in characters.by_ref().take(MAX_EXCERPT_LENGTH) {
        match character {
            ' ' | '\n' | '\t' if shown.ends_with(' ') => {}
            ' ' | '\n' | '\t' => shown.push(' '),
            _ => shown.push(character),
        }
    }
    shown.extend(characters.next().map(|_| '…'));
    escape::spell_out(&shown, is_hidden)
}
