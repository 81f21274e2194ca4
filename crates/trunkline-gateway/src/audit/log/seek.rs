//! Finds a place in a chain by binary search, without reading what is before it.
//!
//! A writer starts a file when its clock steps back, so that times rise within each, and its
//! chain's name says so. Any other file is searched by time only after it was read and found in order.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::LogFile;
use super::lines::MAX_LINE;
use super::record::RecordSummary;
use crate::audit::chain::ORDERED_SUFFIX;

/// The files of other chains that were found in order, each with its length then.
#[derive(Debug, Default)]
pub(super) struct OrderedFiles(Mutex<HashMap<PathBuf, u64>>);

impl OrderedFiles {
    /// The end of the last line whose time is early, in a file of any chain.
    pub(super) fn boundary(
        &self,
        chain: &str,
        path: &Path,
        is_early: impl Fn(SystemTime) -> bool,
    ) -> io::Result<u64> {
        let length = path.metadata()?.len();
        if chain.ends_with(ORDERED_SUFFIX) || self.0.lock().get(path) == Some(&length) {
            return boundary(path, |_, time| is_early(time));
        }
        let mut file = BufReader::new(File::open(path)?);
        let (mut at, mut found, mut latest, mut is_ordered) = (0, 0, UNIX_EPOCH, true);
        while let Some((_, time, end)) = next_record(&mut file, at, length)? {
            is_ordered &= latest <= time;
            (at, latest, found) = (end, time, if is_early(time) { end } else { found });
        }
        self.0.lock().extend(is_ordered.then(|| (path.into(), length)));
        Ok(found)
    }
}

/// Drops the files at a chain's start that have only records before `since`, and returns the offset
/// in the next one up to which that is so too. Later files may still be older, if the clock
/// stepped back.
pub(super) fn skip_older(chain: &str, files: &mut Vec<LogFile>, since: SystemTime) -> u64 {
    if since <= UNIX_EPOCH || !chain.ends_with(ORDERED_SUFFIX) {
        return 0;
    }
    // Whoever reads from the start of an unreadable file reports it.
    let start = |file: &LogFile| first_since(&file.path, since).unwrap_or(Some(0));
    let found = files.iter().enumerate().find_map(|(index, file)| Some((index, start(file)?)));
    let (index, offset) = found.unwrap_or((files.len(), 0));
    files.drain(..index);
    offset
}

/// `None` if every record is older.
fn first_since(path: &Path, since: SystemTime) -> io::Result<Option<u64>> {
    let offset = boundary(path, |_, time| time < since)?;
    Ok((offset < path.metadata()?.len()).then_some(offset))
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
    let mut at = file.seek(SeekFrom::Start(from.saturating_sub(1)))?;
    if from > 0 {
        at += file.skip_until(b'\n')? as u64;
    }
    next_record(file, at, to)
}

/// [`record_from`], for a file that stands at the start of a line, which is `at`.
fn next_record(
    file: &mut BufReader<File>,
    mut at: u64,
    to: u64,
) -> io::Result<Option<(u64, SystemTime, u64)>> {
    let mut line = Vec::new();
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
