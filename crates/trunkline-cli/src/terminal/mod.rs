//! Everything that the binary prints goes through here.
//!
//! Much of it is a server's text, so all of it is escaped on the way out. A reader that has gone
//! away, as `head` does, is no error.

pub(crate) mod colour;
pub(crate) mod input;
mod json_log;
pub(crate) mod line_prefix;
pub(crate) mod log;
pub(crate) mod log_queue;
pub(crate) mod stream;

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use trunkline::wire::Raw;
pub(crate) use trunkline_redact::escape;

use crate::failure::Failure;

const ERASE_LINE: &str = "\r\x1b[K";
/// A status that wrapped around couldn't be erased.
const STATUS_WIDTH: usize = 76;

static STATUS_IS_SHOWN: AtomicBool = AtomicBool::new(false);

/// Prints a result on standard output, and ends its last line.
pub(crate) fn print(text: &str) -> Result<(), Failure> {
    let ending = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    write_stdout(&(escape::lines(text) + ending))
}

pub(crate) fn print_json(value: impl Into<Raw>) -> Result<(), Failure> {
    write_stdout(&(escape::json(value.into().json()) + "\n"))
}

/// Prints a piece of a line of JSON, which ends between two tokens.
pub(crate) fn print_json_part(json: &str) -> Result<(), Failure> {
    write_stdout(&escape::json(json))
}

/// Prints lines on standard error.
pub(crate) fn note(text: &str) {
    if json_log::is_enabled() {
        return json_log::note(text);
    }
    write_stderr(&as_note(text));
}

fn as_note(text: &str) -> String {
    line_prefix::apply(escape::lines(text)) + "\n"
}

/// A [`note`] that only a person needs, and so only a terminal gets.
pub(crate) fn note_on_terminal(text: &str) {
    if io::stderr().is_terminal() {
        note(text);
    }
}

/// Shows progress, if standard error is a terminal. Whatever is printed next replaces it.
pub(crate) fn status(text: &str) {
    if !io::stderr().is_terminal() {
        return;
    }
    let line = escape::line(text);
    if is_dumb() {
        return note(&line);
    }
    write_stderr(&line_prefix::apply(line[..line.floor_char_boundary(STATUS_WIDTH)].into()));
    STATUS_IS_SHOWN.store(true, Ordering::Relaxed);
}

/// Whether the terminal lacks support for escape sequences.
fn is_dumb() -> bool {
    std::env::var_os("TERM").is_some_and(|name| name == "dumb")
}

/// Whether someone can see a question and type an answer.
pub(crate) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Waits until the user has typed a line. `None` is the end of input, such as Ctrl-D.
pub(crate) async fn read_line(prompt: &str) -> Option<String> {
    write_stderr(&line_prefix::apply(escape::line(prompt)));
    let line = input::line().await.ok().flatten();
    if line.is_none() {
        note("");
    }
    line
}

/// Asks until the user picks one of `choices`, by its first letter or in full.
pub(crate) async fn choose<'a>(
    prompt: &str,
    choices: &[&'a str],
    default: &'a str,
) -> Option<&'a str> {
    loop {
        let typed = read_line(prompt).await?.trim().to_lowercase();
        if typed.is_empty() {
            return Some(default);
        }
        if let Some(choice) = choices.iter().find(|choice| choice.starts_with(&typed)) {
            return Some(choice);
        }
    }
}

/// Asks a question that only a typed yes answers with yes.
pub(crate) async fn confirm(question: &str) -> bool {
    let answer = read_line(&format!("{question} [y/N] ")).await.unwrap_or_default();
    matches!(&*answer.trim().to_lowercase(), "y" | "yes")
}

/// Turns off bracketed paste, for a line editor that was interrupted before it could.
#[cfg(unix)]
pub(crate) fn end_bracketed_paste() {
    let _hung_up = write_stdout("\x1b[?2004l");
}

fn write_stdout(text: &str) -> Result<(), Failure> {
    write_stderr("");
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::Output(error)),
        _ => Ok(()),
    }
}

fn write_stderr(text: &str) {
    let erase = if STATUS_IS_SHOWN.swap(false, Ordering::Relaxed) { ERASE_LINE } else { "" };
    let text = [erase, text].concat();
    if !text.is_empty() && !log_queue::push(&text) {
        let _nowhere_to_report_it = io::stderr().write_all(text.as_bytes());
    }
}
