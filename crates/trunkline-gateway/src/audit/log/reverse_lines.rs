//! The lines of one chain, from the newest back, starting anywhere.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use trunkline::Result;

use super::lines::{Lines, MAX_LINE};
use super::seek::boundary;
use super::{LogFile, unreadable};

const BLOCK_SIZE: u64 = 32 << 10;

/// It holds no file open between blocks, since there may be thousands of chains.
pub(super) struct ReverseLines {
    files: Vec<LogFile>,
    /// The file and the offset that it started from.
    start: (usize, u64),
    index: usize,
    /// Where `block` is in that file.
    offset: u64,
    block: Vec<u8>,
    line: Range<usize>,
}

impl ReverseLines {
    /// Starts at the last record that `is_early`, which must be true for a prefix of the chain.
    pub(super) fn before(
        files: Vec<LogFile>,
        is_early: impl Fn(u64, SystemTime) -> bool,
    ) -> Result<Self> {
        Self::from(files, |path| boundary(path, &is_early))
    }

    /// Starts in the last file for which `offset_in` isn't 0, at that offset.
    pub(super) fn from(
        files: Vec<LogFile>,
        offset_in: impl Fn(&Path) -> io::Result<u64>,
    ) -> Result<Self> {
        let mut start = (0, 0);
        for (index, LogFile { path, .. }) in files.iter().enumerate().rev() {
            start = (index, offset_in(path).map_err(|it| unreadable(path, &it))?);
            if start.1 > 0 {
                break;
            }
        }
        Ok(Self { files, start, index: start.0, offset: start.1, block: Vec::new(), line: 0..0 })
    }

    /// The lines after the starting point, read forwards.
    pub(super) fn later(&self) -> Lines {
        Lines::from(self.files[self.start.0..].to_vec(), self.start.1)
    }

    pub(super) fn line(&self) -> &[u8] {
        &self.block[self.line.clone()]
    }

    /// Steps back a line, which may be empty or damaged. False at the start of the chain.
    pub(super) fn step_back(&mut self) -> Result<bool> {
        loop {
            let end = self.line.start;
            let start = match memchr::memrchr(b'\n', &self.block[..end.saturating_sub(1)]) {
                Some(line_break) => Some(line_break + 1),
                None => (end >= MAX_LINE || (end > 0 && self.offset == 0)).then_some(0),
            };
            if let Some(start) = start {
                self.line = start..end;
                return Ok(true);
            }
            if self.offset == 0 && self.index == 0 {
                return Ok(false);
            }
            self.read_more().map_err(|error| unreadable(&self.files[self.index].path, &error))?;
        }
    }

    fn read_more(&mut self) -> io::Result<()> {
        if self.offset == 0 {
            self.index -= 1;
            self.offset = self.files[self.index].path.metadata()?.len();
        }
        let mut file = File::open(&self.files[self.index].path)?;
        let length = self.offset.min(BLOCK_SIZE);
        self.offset -= length;
        let mut block = vec![0; length as usize];
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_exact(&mut block)?;
        block.extend_from_slice(&self.block[..self.line.start]);
        (self.line, self.block) = (block.len()..block.len(), block);
        Ok(())
    }
}
