//! One terminal for the model's text, the calls' activity and the questions, none inside another.

use parking_lot::Mutex;
use tokio::sync::MutexGuard;
use trunkline::client::Progress;
use trunkline::{Error, Outcome};
use trunkline_host::{Turn, Usage};

use super::verdict;
use crate::failure::Failure;
use crate::session;
use crate::terminal::stream::Stream;
use crate::terminal::{self, escape, input};

pub(crate) struct Screen {
    is_json: bool,
    shown: Mutex<Shown>,
    floor: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Shown {
    answer: Stream,
    /// While a question is open, the lines that wait for its end.
    held: Option<Vec<String>>,
    unwritten: Option<Failure>,
}

/// The right to ask the user something. Until it is dropped, other calls print nothing.
pub(super) struct Floor<'a> {
    screen: &'a Screen,
    _turn: MutexGuard<'a, ()>,
}

impl Screen {
    pub(super) fn new(is_json: bool) -> Self {
        Self { is_json, shown: Mutex::default(), floor: tokio::sync::Mutex::default() }
    }

    /// Prints how a question ended: as JSON, or as the calls that failed, under the answer.
    pub(crate) fn conclude(&self, turn: Turn) -> Result<(), Failure> {
        // Before the model is asked, only the choice of tools can be invalid.
        if let (Err(error), 0) = (&turn.answer, turn.model_calls)
            && error.outcome() == Outcome::InvalidArguments
        {
            return Err(Failure::setup(error.clone()));
        }
        let mut shown = self.shown.lock();
        shown.write(Stream::end_line);
        if let Some(failure) = shown.unwritten.take() {
            return Err(failure);
        }
        if self.is_json {
            let answer = turn.answer.as_deref();
            terminal::print_json(verdict::json(answer, turn.model_calls, &turn.calls, turn.usage))?;
        } else {
            verdict::failures(&turn).print()?;
        }
        let has_failures = turn.failures().next().is_some();
        match turn.answer {
            Err(error) if self.is_json => Err(Failure::Reported(error.outcome())),
            Err(error) => Err(Failure::Unanswered(error)),
            Ok(_) if has_failures => Err(Failure::Status(1)),
            Ok(_) => Ok(()),
        }
    }

    /// For a failure before the model was asked.
    pub(crate) fn fail(&self, error: Error) -> Result<(), Failure> {
        if !self.is_json {
            return Err(error.into());
        }
        terminal::print_json(verdict::json(Err(&error), 0, &[], Usage::default()))?;
        Err(Failure::Reported(error.outcome()))
    }

    /// Prints what the user asked to see, which isn't JSON.
    pub(crate) fn show(&self, text: &str) -> Result<(), Failure> {
        if self.is_json {
            terminal::note(text.trim_end());
            return Ok(());
        }
        let mut stream = Stream::default();
        stream.write(text).and_then(|()| stream.end_line())
    }

    pub(super) fn text(&self, piece: &str) {
        if !self.is_json {
            self.shown.lock().write(|answer| answer.write(piece));
        }
    }

    /// One line on standard error.
    pub(super) fn note(&self, line: String) {
        let (line, mut shown) = (escape::line(&line), self.shown.lock());
        shown.write(Stream::end_line);
        match &mut shown.held {
            Some(held) => held.push(line),
            None => terminal::note(&line),
        }
    }

    pub(super) fn progress(&self, progress: &Progress) {
        if self.shown.lock().held.is_none() {
            session::show_progress(progress.clone());
        }
    }

    pub(super) async fn floor(&self) -> Floor<'_> {
        let turn = self.floor.lock().await;
        let mut shown = self.shown.lock();
        shown.write(Stream::end_line);
        shown.held = Some(Vec::new());
        if terminal::is_attended() {
            input::discard_typed();
        }
        Floor { screen: self, _turn: turn }
    }

    /// Ends the line where the terminal echoed ^C.
    pub(crate) fn mark_interrupt(&self) {
        if terminal::is_attended() && !self.shown.lock().answer.is_in_a_line() {
            terminal::note("");
        }
    }
}

impl Shown {
    fn write(&mut self, write: impl FnOnce(&mut Stream) -> Result<(), Failure>) {
        if let Err(failure) = write(&mut self.answer) {
            self.unwritten.get_or_insert(failure);
        }
    }
}

impl Drop for Floor<'_> {
    fn drop(&mut self) {
        let held = self.screen.shown.lock().held.take();
        held.iter().flatten().for_each(|line| terminal::note(line));
    }
}
