//! The lines of one chain, across its files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use serde::de::IgnoredAny;
use trunkline::Result;

use super::{LogFile, unreadable};

/// Far more than a record can be. A longer line is read in pieces, none of which is a record.
pub(super) const MAX_LINE: usize = 1 << 20;

pub(super) struct Lines {
    files: Vec<LogFile>,
    index: usize,
    /// Where the first file is read from.
    offset: u64,
    file: Option<BufReader<File>>,
    /// Counted from 1 in each file, or from the offset.
    pub(super) number: u64,
    /// With its line break.
    pub(super) text: Vec<u8>,
}

impl Lines {
    pub(super) fn new(files: Vec<LogFile>) -> Self {
        Self::from(files, 0)
    }

    /// From the line that starts at `offset` in the first of `files`.
    pub(super) fn from(files: Vec<LogFile>, offset: u64) -> Self {
        Self { files, index: 0, offset, file: None, number: 0, text: Vec::new() }
    }

    /// False at the end. An unfinished last line is being written, or a crash tore it: either
    /// way its call hasn't run, so it is left out.
    pub(super) fn advance(&mut self) -> Result<bool> {
        while self.index < self.files.len() {
            let read = self.read();
            let is_whole = self.text.ends_with(b"\n") || self.text.len() == MAX_LINE;
            let is_last = self.index + 1 == self.files.len();
            if read.is_ok() && (is_whole || !(is_last || self.text.is_empty())) {
                self.number += 1;
                return Ok(true);
            }
            (self.index, self.file, self.number) = (self.index + 1, None, 0);
            read.map_err(|error| unreadable(&self.files[self.index - 1].path, &error))?;
        }
        Ok(false)
    }

    /// The file of the current line.
    pub(super) fn current_file(&self) -> Option<&LogFile> {
        self.files.get(self.index)
    }

    /// Where the current line is, for a person.
    pub(super) fn place(&self) -> String {
        let path = self.current_file().map(|file| file.path.clone()).unwrap_or_default();
        match (self.index, self.offset) {
            (0, offset @ 1..) => format!("line {} after byte {offset} of {path:?}", self.number),
            _ => format!("line {} of {path:?}", self.number),
        }
    }

    fn read(&mut self) -> io::Result<()> {
        self.text.clear();
        let file = match &mut self.file {
            Some(file) => file,
            closed => {
                let mut file = File::open(&self.files[self.index].path)?;
                file.seek(SeekFrom::Start(if self.index == 0 { self.offset } else { 0 }))?;
                closed.insert(BufReader::new(file))
            }
        };
        file.take(MAX_LINE as u64).read_until(b'\n', &mut self.text)?;
        // Other tools read a complete object as a record even without its line break, so we must
        // too.
        if !self.text.ends_with(b"\n") && starts_with_a_value(&self.text) {
            self.text.push(b'\n');
        }
        Ok(())
    }
}

fn starts_with_a_value(text: &[u8]) -> bool {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    values.next().is_some_and(|value| value.is_ok())
}
