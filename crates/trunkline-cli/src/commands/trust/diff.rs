//! One item beside its pin: the lines that differ, and in them the words.
//!
//! Old and new never share a line, so a server can't dress its own text up as removed.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};
use trunkline_gateway::scan::Severity;
use trunkline_gateway::trust::{Item, Status};

use crate::terminal::colour::{Colour, Page};

const CONTEXT: usize = 3;
/// After this the diff is coarser, and still complete.
const PATIENCE: Duration = Duration::from_millis(500);

struct Side {
    sign: &'static str,
    marks: [&'static str; 2],
    colour: Colour,
}

const OLD: Side = Side { sign: "- ", marks: ["[-", "-]"], colour: Colour::Red };
const NEW: Side = Side { sign: "+ ", marks: ["{+", "+}"], colour: Colour::Green };

pub(super) fn show(item: &Item, page: &mut Page) {
    page.add(Colour::Bold, &format!("{} {}/{}: ", item.kind, item.server, item.name));
    page.add(colour_of(item.status), &item.status.to_string()).line("");
    for finding in &item.findings {
        let colour = if finding.severity == Severity::High { Colour::Red } else { Colour::Yellow };
        page.add(colour, &format!("! {} {}", finding.severity, finding.rule));
        page.line(&format!(": {}", finding.excerpt));
    }
    let [old, new] = [&item.pinned, &item.offered]
        .map(|text| text.as_deref().unwrap_or_default().lines().collect::<Vec<_>>());
    let unchanged = |lines: &[&str], page: &mut Page| {
        lines.iter().for_each(|line| page.add(Colour::Plain, "  ").line(line));
    };
    if old == new {
        unchanged(&new, page);
    }
    let deadline = Instant::now() + PATIENCE;
    let groups = group_diff_ops(compare(&old, &new, deadline), CONTEXT);
    for (index, group) in groups.iter().enumerate() {
        if index > 0 {
            page.line("…");
        }
        for (tag, before, after) in group.iter().map(DiffOp::as_tag_tuple) {
            match tag {
                DiffTag::Equal => unchanged(&new[after], page),
                DiffTag::Delete => OLD.whole(&old[before], page),
                DiffTag::Insert => NEW.whole(&new[after], page),
                DiffTag::Replace => reworded(&old[before], &new[after], deadline, page),
            }
        }
    }
    page.line("");
}

pub(super) fn colour_of(status: Status) -> Colour {
    match status {
        Status::Pinned => Colour::Green,
        Status::Flagged | Status::Changed => Colour::Red,
        _ => Colour::Yellow,
    }
}

fn compare(old: &[&str], new: &[&str], deadline: Instant) -> Vec<DiffOp> {
    capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline))
}

fn reworded(old: &[&str], new: &[&str], deadline: Instant, page: &mut Page) {
    let (old, new) = (old.join("\n"), new.join("\n"));
    let (old, new) = (words(&old), words(&new));
    let changes = compare(&old, &new, deadline);
    let is_change = |change: &DiffOp| change.tag() != DiffTag::Equal;
    OLD.marked(changes.iter().map(|it| (old[it.old_range()].concat(), is_change(it))), page);
    NEW.marked(changes.iter().map(|it| (new[it.new_range()].concat(), is_change(it))), page);
}

/// Each word, and each character between words.
fn words(text: &str) -> Vec<&str> {
    let is_between = |character: char| !character.is_alphanumeric();
    let pieces = text.split_inclusive(is_between).flat_map(|piece| {
        let word = piece.strip_suffix(is_between).unwrap_or(piece);
        [word, &piece[word.len()..]]
    });
    pieces.filter(|piece| !piece.is_empty()).collect()
}

impl Side {
    fn whole(&self, lines: &[&str], page: &mut Page) {
        for line in lines {
            page.add(self.colour, &format!("{}{line}", self.sign)).line("");
        }
    }

    fn marked(&self, runs: impl Iterator<Item = (String, bool)>, page: &mut Page) {
        page.add(self.colour, self.sign);
        for (run, is_changed) in runs {
            for (index, part) in run.split('\n').enumerate() {
                if index > 0 {
                    page.line("");
                    page.add(self.colour, self.sign);
                }
                if is_changed && !part.is_empty() {
                    page.add(self.colour, &self.marks.join(part));
                } else {
                    page.add(Colour::Plain, part);
                }
            }
        }
        page.line("");
    }
}
