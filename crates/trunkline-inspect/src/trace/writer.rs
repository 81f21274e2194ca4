//! A tracer that appends to a file.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use trunkline::trace::Tracer;

use super::line;
use super::redact::EventRedactor;
use crate::LineQueue;

/// The bytes of records that may wait for a pipe or a terminal.
const MAX_QUEUED: usize = 16 << 20;

/// A tracer that redacts each record and appends it to the file, which only its owner may read.
///
/// A line is one write, made before its message is passed on. So several processes may share a
/// file, and one that is killed loses nothing. A failure to write is logged once.
///
/// A pipe or a terminal may not be read, so its lines go through a [`LineQueue`].
pub fn append_to(path: &Path) -> io::Result<Tracer> {
    let output = Output::open(path).map_err(|error| {
        let help = "give --trace a file in a directory that exists and that you may write to";
        io::Error::new(error.kind(), format!("can't write the trace {path:?}: {error}; {help}"))
    })?;
    let write: Box<dyn Fn(String) + Send + Sync> = if output.file.metadata()?.is_file() {
        let output = Mutex::new(output);
        Box::new(move |line| output.lock().write_line(line))
    } else {
        let path = path.to_owned();
        let queue = LineQueue::start(output, MAX_QUEUED, move |count| {
            tracing::warn!("the trace {path:?} wasn't being read, and lost {count} of its records");
        })?;
        Box::new(move |line| queue.push(&(line + "\n")))
    };
    let redactor = Arc::new(EventRedactor::of_this_process());
    let learner = redactor.clone();
    Ok(Tracer::concealing(
        move |mut record| {
            record.event = redactor.redact(record.event);
            write(line(&record));
        },
        move |secret| learner.conceal(secret),
    ))
}

struct Output {
    file: File,
    path: PathBuf,
    /// The file may end in part of a line, which mustn't spoil the next.
    ends_mid_line: bool,
    has_warned: bool,
}

impl Output {
    fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.append(true).create(true).open(path)?;
        let is_regular = file.metadata()?.is_file();
        #[cfg(unix)]
        if is_regular
            && let Err(error) =
                file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))
        {
            tracing::warn!("others may be able to read the trace {path:?}: {error}");
        }
        let ends_mid_line = is_regular && last_byte(path).is_ok_and(|it| it != b'\n');
        Ok(Self { file, path: path.into(), ends_mid_line, has_warned: false })
    }

    fn write_line(&mut self, mut line: String) {
        if self.ends_mid_line {
            line.insert(0, '\n');
        }
        line.push('\n');
        self.ends_mid_line = self.write_all(line.as_bytes()).is_err();
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write_all(bytes);
        if let Err(error) = &written
            && !std::mem::replace(&mut self.has_warned, true)
        {
            let path = &self.path;
            tracing::warn!(
                "the trace {path:?} is losing records, and the traffic goes on: {error}"
            );
        }
        written.map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn last_byte(path: &Path) -> io::Result<u8> {
    let (mut file, mut byte) = (File::open(path)?, [0]);
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut byte)?;
    Ok(byte[0])
}
