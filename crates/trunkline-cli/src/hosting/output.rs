//! Keeps the model's streamed text, activity lines and prompts from interleaving on the terminal.

use parking_lot::Mutex;
use tokio::sync::MutexGuard;
use trunkline::client::Progress;
use trunkline::{Error, Outcome};
use trunkline_host::{ChatTurn, Usage};

use super::summary;
use crate::failure::Failure;
use crate::session;
use crate::terminal::stream::Stream;
use crate::terminal::{self, escape, input};

pub(crate) struct Output {
    is_json: bool,
    state: Mutex<OutputState>,
    prompt: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct OutputState {
    answer: Stream,
    /// The lines that are held back while a prompt is open.
    held: Option<Vec<String>>,
    write_failure: Option<Failure>,
}

/// Exclusive use of the terminal for a prompt. Other calls print nothing until it is dropped.
pub(super) struct PromptGuard<'a> {
    output: &'a Output,
    _lock: MutexGuard<'a, ()>,
}

impl Output {
    pub(super) fn new(is_json: bool) -> Self {
        Self { is_json, state: Mutex::default(), prompt: tokio::sync::Mutex::default() }
    }

    /// Prints the end of a turn: its JSON report, or else any failed calls under the answer.
    pub(crate) fn finish_turn(&self, turn: ChatTurn) -> Result<(), Failure> {
        // Before the model is asked, only the choice of tools can be invalid.
        if let (Err(error), 0) = (&turn.answer, turn.model_calls)
            && error.outcome() == Outcome::InvalidArguments
        {
            return Err(Failure::setup(error.clone()));
        }
        let mut state = self.state.lock();
        state.write(Stream::end_line);
        if let Some(failure) = state.write_failure.take() {
            return Err(failure);
        }
        if self.is_json {
            let answer = turn.answer.as_deref();
            terminal::print_json(summary::json(answer, turn.model_calls, &turn.calls, turn.usage))?;
        } else {
            summary::failures(&turn).print()?;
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
        terminal::print_json(summary::json(Err(&error), 0, &[], Usage::default()))?;
        Err(Failure::Reported(error.outcome()))
    }

    /// Prints the output of a slash command. With `--json` it goes to standard error.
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
            self.state.lock().write(|answer| answer.write(piece));
        }
    }

    /// One line on standard error.
    pub(super) fn note(&self, line: String) {
        let (line, mut state) = (escape::line(&line), self.state.lock());
        state.write(Stream::end_line);
        match &mut state.held {
            Some(held) => held.push(line),
            None => terminal::note(&line),
        }
    }

    pub(super) fn progress(&self, progress: &Progress) {
        if self.state.lock().held.is_none() {
            session::show_progress(progress.clone());
        }
    }

    pub(super) async fn lock_prompt(&self) -> PromptGuard<'_> {
        let lock = self.prompt.lock().await;
        let mut state = self.state.lock();
        state.write(Stream::end_line);
        state.held = Some(Vec::new());
        if terminal::is_interactive() {
            input::discard_typed();
        }
        PromptGuard { output: self, _lock: lock }
    }

    /// Ends the line where the terminal echoed ^C.
    pub(crate) fn mark_interrupt(&self) {
        if terminal::is_interactive() && !self.state.lock().answer.is_in_a_line() {
            terminal::note("");
        }
    }
}

impl OutputState {
    fn write(&mut self, write: impl FnOnce(&mut Stream) -> Result<(), Failure>) {
        if let Err(failure) = write(&mut self.answer) {
            self.write_failure.get_or_insert(failure);
        }
    }
}

impl Drop for PromptGuard<'_> {
    fn drop(&mut self) {
        let held = self.output.state.lock().held.take();
        held.iter().flatten().for_each(|line| terminal::note(line));
    }
}
