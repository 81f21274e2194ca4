//! The output of `trust status`, `diff` and `approve`, as text or JSON.

use serde_json::{Value, json};
use trunkline::Outcome;
use trunkline::wire::{Object, Raw};
use trunkline_gateway::admin::{DiffLine, DiffSide, PinStatus, Review, ReviewItem, Selector};
use trunkline_scan::Severity;

use crate::failure::Failure;
use crate::terminal::colour::{Colour, Page};
use crate::{pins, terminal};

/// The unchanged lines that are shown on each side of a change.
const CONTEXT: usize = 3;

pub(super) fn status(review: &Review, items: &[&ReviewItem], as_json: bool) -> Result<(), Failure> {
    let withheld = items.iter().filter(|item| item.is_withheld).count();
    let kept = items.iter().filter(|item| item.is_kept).count();
    if as_json {
        print_json(review, items.iter().map(|item| describe(item)))?;
    } else {
        let mut page = Page::default();
        for item @ ReviewItem { server, kind, name, status, .. } in items {
            page.add(colour_of(*status), &format!("{status:7}"));
            page.line(&format!("  {kind:12}  {server}/{name}{}", remark(item)));
        }
        let counts = [(withheld, "withheld"), (kept, "served as pinned")];
        let counts = counts.iter().filter(|it| it.0 > 0).map(|(n, what)| format!("{n} {what}"));
        page.line(&match counts.reduce(|all, count| format!("{all}, {count}")) {
            Some(counts) => format!("{counts}. `{}` shows why.", review.command("diff", None)),
            None if !review.unchecked().is_empty() => "Not every server was checked.".into(),
            None => {
                format!("Nothing is withheld. The pins are in {}.", review.lock().display())
            }
        });
        page.print()?;
    }
    // Exit with 1 on a difference, and never with 0 if a server couldn't be checked.
    match (withheld + kept, review.unchecked()) {
        (0, []) => Ok(()),
        (0, _) => Err(Failure::Reported(Outcome::Transport)),
        _ => Err(Failure::CHECK_FAILED),
    }
}

pub(super) fn differences(
    review: &Review,
    items: &[&ReviewItem],
    conclusion: &str,
    as_json: bool,
) -> Result<(), Failure> {
    if as_json {
        let with_texts = |item: &&ReviewItem| {
            let [pinned, offered] = [&item.pinned, &item.offered].map(|text| {
                let definition = text.as_deref().and_then(|text| Raw::parse(text).ok());
                definition.unwrap_or_else(|| Value::Null.into())
            });
            describe(item).with("pinned", pinned).with("offered", offered)
        };
        return print_json(review, items.iter().map(with_texts));
    }
    let mut page = diff_page(items);
    conclusion.lines().for_each(|line| page.line(line));
    page.print()
}

pub(super) fn how_to_approve(
    review: &Review,
    items: &[&ReviewItem],
    target: Option<&Selector>,
) -> String {
    let advise = |items: &[&ReviewItem]| {
        let target = target.map_or(items[0].server.clone(), Selector::to_string);
        format!("To approve this, run `{}`.\n", review.command("approve", Some(&target)))
    };
    items.chunk_by(|a, b| a.server == b.server).map(advise).collect()
}

fn describe(item: &ReviewItem) -> Object {
    let findings = item.findings.iter().map(
        |it| json!({ "severity": it.severity.to_string(), "rule": it.rule, "excerpt": it.excerpt }),
    );
    Object::new()
        .with("server", &*item.server)
        .with("name", &*item.name)
        .with("status", item.status.to_string())
        .with("kind", item.kind.to_string())
        .with("withheld", item.is_withheld)
        .with("kept", item.is_kept)
        .with("findings", Raw::from_iter(findings))
}

fn print_json(review: &Review, items: impl Iterator<Item = Object>) -> Result<(), Failure> {
    let report = Object::new().with("items", Raw::from_iter(items));
    terminal::print_json(report.with("unchecked", pins::unchecked_json(review.unchecked())))
}

pub(super) fn diff_page(items: &[&ReviewItem]) -> Page {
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
        add_line(line, page);
    }
    page.line("");
}

fn remark(item: &ReviewItem) -> &'static str {
    if item.is_kept { " (served as pinned)" } else { "" }
}

fn colour_of(status: PinStatus) -> Colour {
    match status {
        PinStatus::Pinned => Colour::Green,
        PinStatus::Flagged | PinStatus::Changed => Colour::Red,
        _ => Colour::Yellow,
    }
}

fn add_line(DiffLine { side, text, changed, .. }: &DiffLine<'_>, page: &mut Page) {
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
