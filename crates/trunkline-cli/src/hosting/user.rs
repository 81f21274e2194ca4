//! The host's [`User`] at a terminal: prompts for consent and elicitation, and shows activity.

use std::sync::Arc;

use trunkline::endpoint::BoxFuture;
use trunkline::{Answer, Ask, Result};
use trunkline_host::{Call, Consent, Event, User};

use super::Output;
use crate::asks::Answerer;
use crate::terminal::{self, escape};

/// How much of a call's arguments an activity line shows. A consent prompt shows them whole.
const MAX_PREVIEW_BYTES: usize = 120;

pub(super) struct TerminalUser {
    pub(super) output: Arc<Output>,
    pub(super) answerer: Answerer,
}

impl User for TerminalUser {
    fn consent<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Consent> {
        Box::pin(async move {
            let tool = escape::line(&call.tool);
            if !terminal::is_interactive() {
                let pattern = shlex::try_quote(&tool).unwrap_or_default();
                self.output.note(format!(
                    "declined {tool}: there is no terminal to ask on; add --allow {pattern}, or --yes for every tool"
                ));
                return Consent::No;
            }
            let _prompt = self.output.lock_prompt().await;
            terminal::note(&format!(
                "The model wants to call a tool.\n  server:    {}\n  tool:      {tool}\n  arguments: {}",
                escape::line(&call.server),
                escape::json(call.arguments.json()),
            ));
            let prompt = format!("Call {tool}? [y]es, [N]o, [a]lways for this tool: ");
            match terminal::choose(&prompt, &["yes", "no", "always"], "no").await {
                Some("yes") => Consent::Yes,
                Some("always") => Consent::Always,
                _ => Consent::No,
            }
        })
    }

    fn answer<'a>(&'a self, server: &'a str, ask: Ask) -> BoxFuture<'a, Result<Answer>> {
        Box::pin(async move {
            let _prompt = self.output.lock_prompt().await;
            let server = format!("server {server:?}");
            let answer = self.answerer.answer(&server, ask).await;
            let details = answer.as_ref().err().into_iter().flat_map(|open| open.details());
            for (label, text) in details {
                self.output.note(format!("a call to {server} needs an answer; {label}: {text}"));
            }
            answer
        })
    }

    fn may_sample<'a>(&'a self, server: &'a str, prompt: &'a str) -> BoxFuture<'a, bool> {
        Box::pin(async move {
            if !terminal::is_interactive() {
                self.output.note(format!(
                    "declined to let server {server:?} use the model: there is no terminal to show its prompt on"
                ));
                return false;
            }
            let _prompt = self.output.lock_prompt().await;
            let prompt = prompt.trim_end().replace('\n', "\n  | ");
            terminal::note(&format!("server {server:?} wants to ask the model:\n  | {prompt}"));
            let question = "Send it, and give the server the reply? [y/N] ";
            terminal::choose(question, &["yes", "no"], "no").await == Some("yes")
        })
    }

    fn hear(&self, event: Event<'_>) {
        let line = match event {
            Event::Text(text) => return self.output.text(text),
            Event::Progress(_, progress) => return self.output.progress(progress),
            Event::Retrying { reason, wait, .. } => {
                format!("trying the model again in {:.1}s: {reason}", wait.as_secs_f64())
            }
            Event::LeftOut { tool, reason, .. } => format!("warning: {tool} is left out: {reason}"),
            Event::Started(call) => format!("calling {}", preview(call)),
            Event::Ended(record) => format!("{}: {}", record.outcome, record.call.tool),
            _ => return,
        };
        self.output.note(line);
    }
}

/// The tool, and the start of its arguments.
pub(super) fn preview(call: &Call) -> String {
    let arguments = call.arguments.json();
    let (start, rest) = arguments.split_at(arguments.floor_char_boundary(MAX_PREVIEW_BYTES));
    format!("{} {}{}", call.tool, escape::json(start), if rest.is_empty() { "" } else { "…" })
}
