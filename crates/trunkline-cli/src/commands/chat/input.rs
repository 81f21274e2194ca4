//! Reads a chat's lines: from a line editor with a history, a plain terminal, or a pipe.

use std::io::{self, ErrorKind, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use tokio::task::JoinHandle;

use crate::settings::State;
use crate::terminal::{self, input};

const PROMPT: &str = "> ";
const HISTORY_FILE: &str = "chat-history";
const HISTORY_LINES: usize = 1000;

pub(super) enum LineReader {
    Editor(Box<Editor>),
    /// The editor draws on standard output, which here is a file or a pipe.
    Terminal,
    Pipe,
}

pub(super) struct Editor {
    editor: Arc<Mutex<DefaultEditor>>,
    history: PathBuf,
    /// A blocking read can't be cancelled, so an interrupted one is resumed by the next call.
    reading: Option<JoinHandle<io::Result<Option<String>>>>,
    #[cfg(unix)]
    mode: rustix::termios::Termios,
}

impl LineReader {
    pub(super) fn open(state: &State) -> io::Result<Self> {
        Ok(match (io::stdin().is_terminal(), io::stdout().is_terminal()) {
            (true, true) => {
                Self::Editor(Editor::new(state.directory()?.join(HISTORY_FILE))?.into())
            }
            (true, false) => Self::Terminal,
            (false, _) => Self::Pipe,
        })
    }

    /// `None` is the end of input.
    pub(super) async fn next(&mut self) -> io::Result<Option<String>> {
        match self {
            Self::Editor(editor) => editor.next().await,
            Self::Terminal => Ok(terminal::read_line(PROMPT).await),
            Self::Pipe => input::line().await,
        }
    }
}

impl Editor {
    fn new(history: PathBuf) -> io::Result<Self> {
        let config = rustyline::Config::builder().max_history_size(HISTORY_LINES);
        let config = config.map_err(io::Error::other)?.history_ignore_space(true).build();
        let mut editor = DefaultEditor::with_config(config).map_err(io::Error::other)?;
        match editor.load_history(&history) {
            Err(ReadlineError::Io(error)) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => tracing::warn!("can't read the history {history:?}: {error}"),
            Ok(()) => {}
        }
        Ok(Self {
            editor: Arc::new(Mutex::new(editor)),
            history,
            reading: None,
            #[cfg(unix)]
            mode: rustix::termios::tcgetattr(io::stdin())?,
        })
    }

    async fn next(&mut self) -> io::Result<Option<String>> {
        let (editor, history) = (self.editor.clone(), self.history.clone());
        let read = move || edit(&mut editor.lock(), &history);
        let line = self.reading.get_or_insert_with(|| tokio::task::spawn_blocking(read)).await;
        self.reading = None;
        line?
    }
}

/// A chat that a signal ends would otherwise leave the terminal in the editor's raw mode.
#[cfg(unix)]
impl Drop for Editor {
    fn drop(&mut self) {
        use rustix::termios::{OptionalActions, tcsetattr};
        if self.reading.is_some() {
            let _hung_up = tcsetattr(io::stdin(), OptionalActions::Now, &self.mode);
            terminal::end_bracketed_paste();
        }
    }
}

fn edit(editor: &mut DefaultEditor, history: &Path) -> io::Result<Option<String>> {
    let line = match editor.readline(PROMPT) {
        Ok(line) => line,
        Err(ReadlineError::Eof) => return Ok(None),
        Err(ReadlineError::Interrupted) => return Ok(Some(String::new())),
        Err(error) => return Err(io::Error::other(error)),
    };
    // The library creates the file with mode 0600.
    let kept = editor.add_history_entry(&line).and_then(|_| editor.append_history(history));
    if let Err(error) = kept {
        tracing::warn!("can't write the history {history:?}: {error}");
    }
    Ok(Some(line))
}
