//! `trunkline chat`: a conversation, a line at a time.

mod input;
mod slash;

use std::io::{self, IsTerminal};

use trunkline::Outcome;
use trunkline_host::{Host, Usage};

use self::input::LineReader;
use self::slash::Next;
use crate::failure::Failure;
use crate::hosting::{HostArgs, Output};
use crate::settings::State;
use crate::signals::{SIGINT, Signals, interrupted};
use crate::target::Target;
use crate::terminal;

#[derive(clap::Args)]
#[command(override_usage = Target::usage("trunkline chat --model <PROVIDER:NAME> [OPTIONS] <TARGET>"))]
#[command(after_help = "Example:
  trunkline chat --model ollama:qwen3 -- trunkline sample desk

In the chat, /help lists the commands. From a pipe, each line is a question.")]
pub(crate) struct Chat {
    #[command(flatten)]
    args: HostArgs,
}

struct Conversation<'a> {
    host: &'a mut Host,
    output: &'a Output,
    interrupts: Interrupts<'a>,
}

/// At a terminal Ctrl-C ends only what is running. Otherwise a signal ends the chat too.
struct Interrupts<'a> {
    signals: &'a mut Signals,
    output: &'a Output,
    is_terminal: bool,
    ends_chat: bool,
}

impl Chat {
    pub(crate) async fn run(self, state: &State) -> Result<(), Failure> {
        let work = async |host: &mut Host, output: &Output, signals: &mut Signals| {
            let is_terminal = io::stdin().is_terminal();
            let interrupts = Interrupts { signals, output, is_terminal, ends_chat: false };
            Conversation { host, output, interrupts }.run(LineReader::open(state)?).await
        };
        self.args.run(state, work).await
    }
}

impl Conversation<'_> {
    async fn run(mut self, mut lines: LineReader) -> Result<(), Failure> {
        let is_terminal = self.interrupts.is_terminal;
        if is_terminal {
            terminal::note("/help lists the commands. Ctrl-C cancels, and Ctrl-D ends the chat.");
        }
        let mut has_failed = false;
        while !self.interrupts.ends_chat {
            let Some(line) = self.interrupts.interrupting(lines.next()).await else {
                continue;
            };
            let Some(line) = line? else { break };
            match self.handle_line(&line).await {
                Ok(Next::Quit) => break,
                Ok(_) => {}
                Err(failure @ Failure::Output(_)) => return Err(failure),
                Err(failure) => has_failed |= failure.report() != 0,
            }
        }
        if self.interrupts.ends_chat {
            return Err(Failure::Reported(Outcome::Cancelled));
        }
        if has_failed && !is_terminal { Err(Failure::Status(1)) } else { Ok(()) }
    }

    async fn handle_line(&mut self, line: &str) -> Result<Next, Failure> {
        let Some(command) = line.strip_prefix('/') else {
            if !line.trim().is_empty() {
                self.ask(line).await?;
            }
            return Ok(Next::Read);
        };
        let running = slash::run(command, self.host, self.output);
        let next = self.interrupts.interrupting(running).await;
        let next = next.ok_or_else(interrupted)??;
        if matches!(next, Next::Send) {
            self.ask("").await?;
        }
        Ok(next)
    }

    async fn ask(&mut self, question: &str) -> Result<(), Failure> {
        let turn = self.host.ask_until(question, self.interrupts.next()).await;
        let Usage { input, cached, output, .. } = turn.usage;
        let is_answered = turn.answer.is_ok();
        let concluded = self.output.finish_turn(turn);
        if is_answered {
            let total = self.host.usage();
            terminal::note(&format!(
                "tokens: {input} in ({cached} cached), {output} out; this chat: {} in, {} out",
                total.input, total.output
            ));
        }
        concluded
    }
}

impl Interrupts<'_> {
    async fn next(&mut self) {
        self.ends_chat |= self.signals.next().await != SIGINT || !self.is_terminal;
        self.output.mark_interrupt();
    }

    /// Runs `work` to its end, or drops it when a signal comes.
    async fn interrupting<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.next() => None,
            value = work => Some(value),
        }
    }
}
