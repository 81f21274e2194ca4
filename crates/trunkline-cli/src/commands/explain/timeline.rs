//! The default output of `explain`: a timeline as text.

use trunkline::Outcome;
use trunkline_inspect::explain::{Call, Check, Summary, TimelineEntry};

use crate::failure::Failure;
use crate::report::counted;
use crate::terminal::colour::{Colour, Page};

pub(super) fn print(entry: &TimelineEntry) -> Result<(), Failure> {
    let mut page = Page::default();
    match entry {
        TimelineEntry::Call(call) => add_call(&mut page, call),
        TimelineEntry::Check(check) => add_check(&mut page, check),
        TimelineEntry::Step(step) => {
            page.line(&format!("{}  {} → {}  {}", step.position, step.from, step.to, step.text));
        }
        TimelineEntry::Note(it) => {
            page.line(&format!("{}  {}  {}", it.position, it.party, it.text))
        }
        _ => return Ok(()),
    }
    page.print()
}

fn add_call(page: &mut Page, call: &Call) {
    let is_ok = call.outcome == Outcome::Ok;
    let name = call.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
    let took = call.duration.map(|it| format!("  {:.1} ms", it.as_secs_f64() * 1000.0));
    let rounds = (call.rounds > 1).then(|| format!("  {} rounds", call.rounds));
    page.add(Colour::Plain, &format!("{}  {} → {}  ", call.position, call.client, call.server))
        .add(Colour::Bold, &format!("{}{name}  ", call.method))
        .add(if is_ok { Colour::Green } else { Colour::Red }, call.outcome.as_str())
        .line(&[took, rounds].into_iter().flatten().collect::<String>());
    let mut row = |label: &str, text: &str| page.line(&format!("    {label:10} {text}"));
    call.arguments.iter().for_each(|arguments| row("arguments:", arguments));
    row("detail:", &call.detail);
    // A successful handshake or list needs no layers or advice.
    let is_routine = is_ok && call.name.is_none();
    if !is_routine {
        row("layers:", &call.path());
    }
    call.evidence.iter().for_each(|evidence| row("evidence:", evidence));
    call.doubt.iter().for_each(|doubt| row("uncertain:", doubt));
    if !is_routine {
        row("advice:", call.advice);
    }
}

fn add_check(page: &mut Page, check: &Check) {
    page.add(check.status.into(), &check.status.to_string()).line(&format!("  {}", check.question));
    if !check.detail.is_empty() {
        page.line(&format!("      {}", check.detail));
    }
}

pub(super) fn totals(summary: &Summary) -> String {
    let calls = counted(summary.calls as usize, "call");
    let mut text =
        format!("{calls}: {} ok, {} not.", summary.calls - summary.failed, summary.failed);
    if summary.skipped > 0 {
        let first = summary.first_skipped.map(|line| format!(", from line {line} on"));
        let lines = counted(summary.skipped as usize, "line");
        text += &format!(" Skipped {lines}{}.", first.unwrap_or_default());
    }
    text
}
