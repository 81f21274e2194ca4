//! The results of checks, and how they are ordered into a report.

use std::fmt;

use crate::Status;
use crate::text::{lowercase_name, truncate};

const MAX_LINE_CHARS: usize = 300;
/// Enough for all that is kept of stdout and stderr, since the last line often names the cause.
const MAX_LINES: usize = 16;

/// What was found out about one server, or about a configuration file.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Report {
    /// The server's name in its configuration.
    pub server: Option<String>,
    /// Its command line or URL without credentials, or the file's path.
    pub subject: String,
    /// In the order of their layers.
    pub checks: Vec<Check>,
}

/// The result of one check. Its text may quote the server, so escape it where it is shown.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Check {
    /// Where the fault is, if there is one.
    pub layer: Layer,
    /// How bad it is.
    pub status: Status,
    /// What was seen, in a sentence.
    pub summary: String,
    /// The lines that show it.
    pub evidence: Vec<String>,
    /// What to do next. Empty if there is nothing to do.
    pub advice: String,
    pub(super) name: &'static str,
}

/// The layers between a client and a tool, lowest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[expect(missing_docs, reason = "docs/doctor.md describes each")]
pub enum Layer {
    Config,
    Process,
    Connection,
    Tls,
    Http,
    Authorization,
    Framing,
    Era,
    Capabilities,
    Lists,
    Schemas,
    Context,
    Errors,
    Calls,
    Shutdown,
    Trust,
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&lowercase_name(self))
    }
}

impl Layer {
    pub(super) fn pass(self, summary: impl Into<String>) -> Check {
        self.check(Status::Pass, "", summary.into())
    }

    pub(super) fn skip(self, summary: impl Into<String>) -> Check {
        self.check(Status::Skip, "", summary.into())
    }

    pub(super) fn warn(self, name: &'static str, summary: impl Into<String>) -> Check {
        self.check(Status::Warn, name, summary.into())
    }

    pub(super) fn fail(self, name: &'static str, summary: impl Into<String>) -> Check {
        self.check(Status::Fail, name, summary.into())
    }

    fn check(self, status: Status, name: &'static str, summary: String) -> Check {
        Check { layer: self, status, summary, evidence: Vec::new(), advice: String::new(), name }
    }
}

impl Check {
    /// `LAYER.FAULT`, or the layer alone for a pass or a skip. Scripts may rely on it.
    pub fn id(&self) -> String {
        let dot = if self.name.is_empty() { "" } else { "." };
        format!("{}{dot}{}", self.layer, self.name)
    }

    pub(super) fn evidence(mut self, lines: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.evidence.extend(lines.into_iter().map(Into::into));
        self
    }

    pub(super) fn advice(self, advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), ..self }
    }

    /// Moves a transport failure to `layer`: the transport worked until this request.
    pub(super) fn blame(self, layer: Layer) -> Self {
        match self.layer {
            Layer::Process | Layer::Connection | Layer::Http => {
                let advice = "Earlier requests were answered, so look at this one's handler and \
                    at the server's log. If it is only slow, raise --timeout.";
                Self { layer, name: "unanswered", ..self }.advice(advice)
            }
            _ => self,
        }
    }

    /// Redacts before it truncates, since a truncated secret wouldn't be recognised.
    pub(super) fn for_display(mut self, hide: &dyn Fn(&str) -> String) -> Self {
        let left_out = self.evidence.len().saturating_sub(MAX_LINES);
        self.evidence.truncate(MAX_LINES);
        self.evidence.iter_mut().for_each(|line| *line = truncate(hide(line), MAX_LINE_CHARS));
        self.evidence.extend((left_out > 0).then(|| format!("and {left_out} more")));
        self.summary = truncate(hide(&self.summary), 2 * MAX_LINE_CHARS);
        self.advice = truncate(hide(&self.advice), 2 * MAX_LINE_CHARS);
        self
    }
}

/// Checks in the order that they were made.
#[derive(Default)]
pub(super) struct Findings(Vec<Check>);

impl Findings {
    /// Skips a duplicate, as when both eras show the same thing.
    pub(super) fn add(&mut self, check: Check) {
        let is_same = |it: &Check| {
            (it.layer, it.name, it.status) == (check.layer, check.name, check.status)
                && it.layer != Layer::Calls
                && (it.summary == check.summary || it.status == Status::Pass)
        };
        if !self.0.iter().any(is_same) {
            self.0.push(check);
        }
    }

    /// Keeps only the first with this id, for a check whose numbers differ each time.
    pub(super) fn add_first(&mut self, check: Check) {
        if !self.0.iter().any(|it| (it.layer, it.name) == (check.layer, check.name)) {
            self.0.push(check);
        }
    }

    /// Adds the warnings and failures of `other`, each with a line that says where it was seen.
    pub(super) fn add_faults(&mut self, other: Self, place: &str) {
        let faults = other.0.into_iter().filter(|it| it.status != Status::Pass);
        faults.for_each(|check| self.add(check.evidence([place])));
    }

    pub(super) fn replace_pass(&mut self, check: Check) {
        self.0.retain(|it| (it.layer, it.status) != (check.layer, Status::Pass));
        self.0.push(check);
    }

    /// Adds the check only if there are cases of it.
    pub(super) fn add_cases(&mut self, check: Check, cases: Vec<String>) {
        if !cases.is_empty() {
            self.add(check.evidence(cases));
        }
    }

    pub(super) fn failed(&self) -> Option<Layer> {
        self.0.iter().filter(|it| it.status == Status::Fail).map(|it| it.layer).min()
    }

    /// At least one check for each layer. Layers above a failure are reported as skipped, except
    /// for calls, since a tool that ran must be reported.
    pub(super) fn in_order(self, layers: &[Layer], hide: &dyn Fn(&str) -> String) -> Vec<Check> {
        let failed = self.failed();
        let mut checks = Vec::new();
        for &layer in layers {
            let is_shown = failed.is_none_or(|failed| layer <= failed) || layer == Layer::Calls;
            let mut own: Vec<_> =
                self.0.iter().filter(|it| is_shown && it.layer == layer).collect();
            if layer != Layer::Calls && own.iter().any(|it| it.status != Status::Pass) {
                own.retain(|it| it.status != Status::Pass);
            }
            if own.is_empty() {
                checks.push(layer.skip(match failed {
                    Some(failed) => format!("Not checked, since the {failed} layer failed"),
                    None => "Not checked".into(),
                }));
            }
            checks.extend(own.into_iter().map(|it| it.clone().for_display(hide)));
        }
        checks
    }
}
