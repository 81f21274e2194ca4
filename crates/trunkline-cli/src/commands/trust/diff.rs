//! One item beside its pin, in a terminal.

use trunkline_gateway::scan::Severity;
use trunkline_gateway::trust::{Item, Line, Side, Status};

use crate::terminal::colour::{Colour, Page};

/// The unchanged lines that are shown on each side of a change.
const CONTEXT: usize = 3;

pub(super) fn show(item: &Item, page: &mut Page) {
    page.add(Colour::Bold, &format!("{} {}/{}: ", item.kind, item.server, item.name));
    page.add(colour_of(item.status), &item.status.to_string()).line(remark(item));
    for finding in &item.findings {
        let colour = if finding.severity == Severity::High { Colour::Red } else { Colour::Yellow };
        page.add(colour, &format!("! {} {}", finding.severity, finding.rule));
        page.line(&format!(": {}", finding.excerpt));
    }
    let lines = item.diff();
    let has_change = |lines: &[Line<'_>]| lines.iter().any(|line| line.side != Side::Both);
    let (is_changed, mut last_shown) = (has_change(&lines), None);
    for (index, line) in lines.iter().enumerate() {
        let around = &lines[index.saturating_sub(CONTEXT)..lines.len().min(index + CONTEXT + 1)];
        if is_changed && !has_change(around) {
            continue;
        }
        if last_shown.replace(index).is_some_and(|last| last + 1 < index) {
            page.line("…");
        }
        add(line, page);
    }
    page.line("");
}

pub(super) fn remark(item: &Item) -> &'static str {
    if item.is_kept { " (served as pinned)" } else { "" }
}

pub(super) fn colour_of(status: Status) -> Colour {
    match status {
        Status::Pinned => Colour::Green,
        Status::Flagged | Status::Changed => Colour::Red,
        _ => Colour::Yellow,
    }
}

fn add(Line { side, text, changed, .. }: &Line<'_>, page: &mut Page) {
    let (sign, marks, colour) = match side {
        Side::Both => ("  ", ["", ""], Colour::Plain),
        Side::Pinned => ("- ", ["[-", "-]"], Colour::Red),
        Side::Offered => ("+ ", ["{+", "+}"], Colour::Green),
    };
    let Some(changed) = changed else { return page.add(colour, &format!("{sign}{text}")).line("") };
    page.add(colour, sign);
    let mut at = 0;
    for run in changed {
        page.add(Colour::Plain, &text[at..run.start]).add(colour, &marks.join(&text[run.clone()]));
        at = run.end;
    }
    page.line(&text[at..]);
}
