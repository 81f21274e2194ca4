//! Finds a place in a chain by binary search, without reading what is before it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::SystemTime;

use super::LogFile;
use super::lines::MAX_LINE;
use super::record::RecordSummary;

/// How many places in a file are compared, to see whether its times are in order.
const SAMPLES: u64 = 64;
/// Near enough to any record that a sample there would add little.
const SAMPLE_DISTANCE: u64 = 4096;

/// Drops the files at a chain's start that have only records before `since`, and returns the offset
/// in the next one up to which that is so too. Later records may still be older, if the clock
/// stepped back.
pub(super) fn skip_older(files: &mut Vec<LogFile>, since: SystemTime) -> u64 {
    // Whoever reads from the start of an unreadable file reports it.
    let start = |file: &LogFile| first_since(&file.path, since).unwrap_or(Some(0));
    let found = files.iter().enumerate().find_map(|(index, file)| Some((index, start(file)?)));
    let (index, offset) = found.unwrap_or((files.len(), 0));
    files.drain(..index);
    offset
}

/// `None` if every record is older.
///
/// A writer starts a file when its clock steps back, so that times rise within each. That of 0.1.0
/// didn't: a file whose samples are out of order is read whole.
fn first_since(path: &Path, since: SystemTime) -> io::Result<Option<u64>> {
    let mut file = BufReader::new(File::open(path)?);
    let (length, mut latest) = (file.get_ref().metadata()?.len(), None);
    let distance = (length / SAMPLES).max(SAMPLE_DISTANCE);
    for from in (0..length.div_ceil(distance)).map(|sample| sample * distance) {
        let Some((_, time, _)) = record_from(&mut file, from, length)? else { break };
        if latest.replace(time) > Some(time) {
            return Ok(Some(0));
        }
    }
    let offset = boundary(path, |_, time| time < since)?;
    Ok(match offset < length {
        true => Some(offset),
        // The clock stepped back after the last sample, if that one is recent.
        false => (latest >= Some(since)).then_some(0),
    })
}

/// The end of the last line in the file whose record is early, by binary search.
pub(super) fn boundary(path: &Path, is_early: impl Fn(u64, SystemTime) -> bool) -> io::Result<u64> {
    let mut file = BufReader::new(File::open(path)?);
    let (mut low, mut high) = (0, file.get_ref().metadata()?.len());
    while low < high {
        let middle = low + (high - low) / 2;
        match record_from(&mut file, middle, high)? {
            Some((sequence, time, end)) if is_early(sequence, time) => low = end,
            _ => high = middle,
        }
    }
    Ok(low)
}

/// The number, the time and the end of the first record that starts in `from..to`.
fn record_from(
    file: &mut BufReader<File>,
    from: u64,
    to: u64,
) -> io::Result<Option<(u64, SystemTime, u64)>> {
    let (mut at, mut line) = (file.seek(SeekFrom::Start(from.saturating_sub(1)))?, Vec::new());
    if from > 0 {
        at += file.skip_until(b'\n')? as u64;
    }
    while at < to {
        line.clear();
        match file.take(MAX_LINE as u64).read_until(b'\n', &mut line)? {
            0 => break,
            length => at += length as u64,
        }
        if let Some((summary, time)) = RecordSummary::parse(&line) {
            return Ok(Some((summary.sequence, time, at)));
        }
    }
    Ok(None)
}
