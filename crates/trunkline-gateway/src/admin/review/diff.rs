//! One item beside its pin: the lines that differ, and in them the words.
//!
//! Old and new never share a line, so a server can't dress its own text up as removed.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline};

use super::ReviewItem;

/// After this the diff is coarser, and still complete.
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);

/// One line of a pin, of what is offered, or of both.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DiffLine<'a> {
    /// Which of the two it belongs to.
    pub side: DiffSide,
    /// The line, without its end.
    pub text: &'a str,
    /// The words in it that the other side lacks, in order. A line that has no counterpart there
    /// has `None`.
    pub changed: Option<Vec<Range<usize>>>,
}

/// Which text a [`DiffLine`] belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DiffSide {
    /// It is unchanged.
    Both,
    /// The pin alone.
    Pinned,
    /// What is offered alone.
    Offered,
}

impl ReviewItem {
    /// Every line of the pin and of what is offered, marked as in a unified diff.
    pub fn diff(&self) -> Vec<DiffLine<'_>> {
        let [old, new] = [&self.pinned, &self.offered]
            .map(|text| text.as_deref().unwrap_or_default().lines().collect::<Vec<_>>());
        let (deadline, mut lines) = (Instant::now() + DIFF_TIMEOUT, Vec::new());
        for (tag, before, after) in compare(&old, &new, deadline).iter().map(DiffOp::as_tag_tuple) {
            let (before, after) = (&old[before], &new[after]);
            match tag {
                DiffTag::Equal => lines.extend(whole(DiffSide::Both, after)),
                DiffTag::Delete => lines.extend(whole(DiffSide::Pinned, before)),
                DiffTag::Insert => lines.extend(whole(DiffSide::Offered, after)),
                DiffTag::Replace => lines.extend(reworded(before, after, deadline)),
            }
        }
        lines
    }
}

fn compare(old: &[&str], new: &[&str], deadline: Instant) -> Vec<DiffOp> {
    capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline))
}

fn whole<'a>(side: DiffSide, lines: &[&'a str]) -> impl Iterator<Item = DiffLine<'a>> {
    lines.iter().map(move |text| DiffLine { side, text, changed: None })
}

fn reworded<'a>(old: &[&'a str], new: &[&'a str], deadline: Instant) -> Vec<DiffLine<'a>> {
    let (old_words, new_words) = (words(old), words(new));
    let changes = compare(&old_words, &new_words, deadline);
    let flags = |range: fn(&DiffOp) -> Range<usize>| {
        changes.iter().flat_map(move |it| range(it).map(|_| it.tag() != DiffTag::Equal))
    };
    let mut lines = marked(DiffSide::Pinned, old, old_words.iter().zip(flags(DiffOp::old_range)));
    lines.extend(marked(DiffSide::Offered, new, new_words.iter().zip(flags(DiffOp::new_range))));
    lines
}

/// Each word, each character between words, and the end of each line.
fn words<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let is_between = |character: char| !character.is_alphanumeric();
    let of_line = |line: &&'a str| {
        let pieces = line.split_inclusive(is_between).flat_map(move |piece| {
            let word = piece.strip_suffix(is_between).unwrap_or(piece);
            [word, &piece[word.len()..]]
        });
        pieces.filter(|piece| !piece.is_empty()).chain(["\n"])
    };
    lines.iter().flat_map(of_line).collect()
}

fn marked<'a, 'b>(
    side: DiffSide,
    lines: &[&'a str],
    mut words: impl Iterator<Item = (&'b &'b str, bool)>,
) -> Vec<DiffLine<'a>> {
    let line = |text: &&'a str| {
        let (mut changed, mut at) = (Vec::<Range<usize>>::new(), 0);
        for (word, is_changed) in words.by_ref().take_while(|(word, _)| **word != "\n") {
            match changed.last_mut() {
                Some(run) if is_changed && run.end == at => run.end += word.len(),
                _ if is_changed => changed.push(at..at + word.len()),
                _ => {}
            }
            at += word.len();
        }
        DiffLine { side, text, changed: Some(changed) }
    };
    lines.iter().map(line).collect()
}
