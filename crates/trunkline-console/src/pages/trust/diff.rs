//! A definition's diff, highlighting changed words, the scanner's findings and invisible
//! characters.
//!
//! It relies on how a pin is formatted: JSON with one value to a line, and invisible characters as
//! `\uXXXX`.

use std::ops::Range;

use trunkline_gateway::admin::{DiffLine, DiffSide, ReviewItem};
use trunkline_scan::Finding;

const CONTEXT_LINES: usize = 4;
const ESCAPE_LENGTH: usize = r"\u0000".len();

pub(super) struct DiffRow {
    pub(super) side: &'static str,
    pub(super) sign: &'static str,
    pub(super) pieces: Vec<(Highlight, String)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Highlight {
    pub(super) is_changed: bool,
    pub(super) is_hidden: bool,
    /// The rule that found it.
    pub(super) finding: Option<&'static str>,
}

/// Runs of rows, each with whether it is far enough from any highlight to be collapsed.
pub(super) fn sections(item: &ReviewItem) -> Vec<(bool, Vec<DiffRow>)> {
    let rows = rows(item);
    let is_of_note = |row: &DiffRow| {
        row.side != "same" || row.pieces.iter().any(|it| it.0 != Highlight::default())
    };
    let notable: Vec<_> = rows.iter().map(is_of_note).collect();
    let mut sections = Vec::<(bool, Vec<DiffRow>)>::new();
    for (index, row) in rows.into_iter().enumerate() {
        let near = &notable
            [index.saturating_sub(CONTEXT_LINES)..notable.len().min(index + CONTEXT_LINES + 1)];
        let is_far = !near.contains(&true);
        match sections.last_mut().filter(|(was_far, _)| *was_far == is_far) {
            Some((_, rows)) => rows.push(row),
            None => sections.push((is_far, vec![row])),
        }
    }
    sections
}

fn rows(item: &ReviewItem) -> Vec<DiffRow> {
    let mut tracker = PointerTracker::default();
    let row = |line: &DiffLine<'_>| {
        let pointer = (line.side != DiffSide::Pinned).then(|| tracker.of(line.text));
        // The most severe is marked last, and so stays.
        let findings = item.findings.iter().rev().filter(|it| Some(&it.at) == pointer.as_ref());
        let (side, sign) = match line.side {
            DiffSide::Both => ("same", " "),
            DiffSide::Pinned => ("old", "−"),
            DiffSide::Offered => ("new", "+"),
        };
        DiffRow { side, sign, pieces: pieces(line, findings) }
    };
    item.diff().iter().map(row).collect()
}

fn pieces<'a>(
    line: &DiffLine<'_>,
    findings: impl Iterator<Item = &'a Finding>,
) -> Vec<(Highlight, String)> {
    let text = line.text;
    let mut marks = vec![Highlight::default(); text.len()];
    for run in line.changed.iter().flatten() {
        marks[run.clone()].iter_mut().for_each(|mark| mark.is_changed = true);
    }
    let hidden: Vec<_> = tokens(text).filter(|(_, token)| token.len() == ESCAPE_LENGTH).collect();
    for finding in findings {
        // An excerpt that the line doesn't have was decoded from it.
        let whole = hidden.is_empty().then(|| text.len() - text.trim_start().len()..text.len());
        let run = locate(&finding.excerpt, text).or(whole).unwrap_or_default();
        marks[run].iter_mut().for_each(|mark| mark.finding = Some(finding.rule));
    }
    let mut first_half = None;
    for (mut run, escape) in hidden {
        // One character may be two escapes, which must stay in one piece.
        if ("\\ud800".."\\udc00").contains(&escape) {
            first_half = Some(run.start);
            continue;
        }
        run.start = first_half.take().unwrap_or(run.start);
        let is_changed = marks[run.clone()].iter().any(|mark| mark.is_changed);
        let mark = Highlight { is_hidden: true, is_changed, ..marks[run.end - 1] };
        marks[run].fill(mark);
    }
    let mut rest = text;
    let piece = |run: &[Highlight]| {
        let (text, after) = rest.split_at_checked(run.len()).unwrap_or(("", rest));
        rest = after;
        (run[0], if run[0].is_hidden { reveal(text) } else { text.into() })
    };
    marks.chunk_by(|a, b| a == b).map(piece).collect()
}

/// Each character or escape, and where it is.
fn tokens(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let rest = &text[at..];
        let length = match rest.as_bytes() {
            [b'\\', b'u', b'{', ..] => rest.find('}').map_or(1, |end| end + 1),
            [b'\\', b'u', ..] => ESCAPE_LENGTH,
            [b'\\', ..] => 2,
            _ => rest.chars().next()?.len_utf8(),
        };
        let run = at..text.ceil_char_boundary(at + length);
        at = run.end;
        Some((run.clone(), &text[run]))
    })
}

/// An excerpt spells spaces and escapes in its own way, so only letters and digits are compared.
fn locate(excerpt: &str, line: &str) -> Option<Range<usize>> {
    let letters = |text| tokens(text).filter(|(_, it)| it.starts_with(char::is_alphanumeric));
    let wanted: String = letters(excerpt).map(|(_, letter)| letter).collect();
    let (mut all, mut places) = (String::new(), Vec::new());
    for (run, letter) in letters(line) {
        all.push_str(letter);
        places.extend(run);
    }
    let start = all.rfind(&wanted).filter(|_| !wanted.is_empty())?;
    Some(places[start]..places[start + wanted.len() - 1] + 1)
}

/// Shows Unicode tag characters as the ASCII that a model reads them as, and others as `U+XXXX`.
fn reveal(escapes: &str) -> String {
    let units = escapes.split(r"\u").filter_map(|unit| u16::from_str_radix(unit, 16).ok());
    let name = |character: Result<char, _>| {
        let code = character.map_or(0xfffd, u32::from);
        let mirrored = code.checked_sub(0xe0000).and_then(char::from_u32);
        match mirrored.filter(|it| (' '..='~').contains(it)) {
            Some(ascii) => ascii.to_string(),
            None => format!("‹U+{code:04X}›"),
        }
    };
    char::decode_utf16(units).map(name).collect()
}

/// Follows a definition line by line. For each open level: its pointer, and an array's next index.
#[derive(Default)]
struct PointerTracker(Vec<(String, Option<usize>)>);

impl PointerTracker {
    /// The JSON pointer to what the line holds or opens. A closing line has none.
    fn of(&mut self, line: &str) -> String {
        let line = line.trim_start();
        if line.starts_with(['}', ']']) {
            self.0.pop();
            return "none".into();
        }
        let pointer = match self.0.last_mut() {
            None => String::new(),
            Some((parent, Some(next))) => {
                format!("{parent}/{}", std::mem::replace(next, *next + 1))
            }
            Some((parent, None)) => {
                let key = serde_json::Deserializer::from_str(line).into_iter::<String>().next();
                let key = key.and_then(Result::ok).unwrap_or_default();
                format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
            }
        };
        if line.ends_with(['{', '[']) {
            self.0.push((pointer.clone(), line.ends_with('[').then_some(0)));
        }
        pointer
    }
}
