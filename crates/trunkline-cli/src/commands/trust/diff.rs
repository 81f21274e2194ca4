//! Shows the difference between an item and its pin.

use trunkline_gateway::admin::{DiffLine, DiffSide, PinStatus, ReviewItem};
use trunkline_scan::Severity;

use crate::terminal::colour::{Colour, Page};

/// The unchanged lines that are shown on each side of a change.
const CONTEXT: usize = 3;

pub(super) fn page(items: &[&ReviewItem]) -> Page {
    let mut page = Page::default();
    items.iter().for_each(|item| add_item(item, &mut page));
    page
}

fn add_item(item: &ReviewItem, page: &mut Page) {
    page.add(Colour::Bold, &format!("{} {}/{}: ", item.kind, item.server, item.name));
    page.add(colour_of(item.status), &item.status.to_string()).line(remark(item));
    for finding in &item.findings {
        let colour = if finding.severity == Severity::High { Colour::Red } else { Colour::Yellow };
        page.add(colour, &format!("! {} {}", finding.severity, finding.rule));
        page.line(&format!(": {}", finding.excerpt));
    }
    let lines = item.diff();
    let has_change = |lines: &[DiffLine<'_>]| lines.iter().any(|line| line.side != DiffSide::Both);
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

pub(super) fn remark(item: &ReviewItem) -> &'static str {
    if item.is_kept { " (served as pinned)" } else { "" }
}

pub(super) fn colour_of(status: PinStatus) -> Colour {
    match status {
        PinStatus::Pinned => Colour::Green,
        PinStatus::Flagged | PinStatus::Changed => Colour::Red,
        _ => Colour::Yellow,
    }
}

fn add(DiffLine { side, text, changed, .. }: &DiffLine<'_>, page: &mut Page) {
    let (sign, marks, colour) = match side {
        DiffSide::Both => ("  ", ["", ""], Colour::Plain),
        DiffSide::Pinned => ("- ", ["[-", "-]"], Colour::Red),
        DiffSide::Offered => ("+ ", ["{+", "+}"], Colour::Green),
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
