//! Answering what a server asks in the middle of a call: from `--answer`, or in the terminal.

mod field;
mod form;
mod visit;

use trunkline::schema::Schema;
use trunkline::wire::Raw;
use trunkline::{Answer, Ask, AskKind, Error, Limits, Outcome};

use crate::arguments;
use crate::failure::Failure;
use crate::terminal::{self, escape};

/// The kinds that a person can answer. They are declared even with nobody at the terminal, so that
/// a script learns what the question was.
pub(crate) const KINDS: [AskKind; 2] = [AskKind::Form, AskKind::Url];

#[derive(clap::Args)]
pub(crate) struct Answers {
    /// Accept any form that the server sends, with this JSON object as its content
    #[arg(long, value_name = "JSON")]
    answer: Option<String>,
}

impl Answers {
    pub(crate) fn given(&self) -> Result<Option<Raw>, Failure> {
        self.answer.as_ref().map(|text| arguments::json_object("--answer", text)).transpose()
    }
}

/// Answers the asks of one call.
#[derive(Clone)]
pub(crate) struct Answerer {
    /// Who asks, as the user named or reached it.
    pub(crate) server: String,
    /// The content for every form.
    pub(crate) given: Option<Raw>,
}

impl Answerer {
    pub(crate) async fn answer(self, ask: Ask) -> trunkline::Result<Answer> {
        match (ask.kind(), &self.given) {
            (AskKind::Form, Some(content)) => match check(&ask, content) {
                Ok(()) => Ok(Answer::form(content.clone())),
                Err(fault) => Err(self.still_open(ask, format!("--answer doesn't fit: {fault}"))),
            },
            _ if terminal::is_attended() => {
                tokio::task::spawn_blocking(move || self.converse(&ask))
                    .await
                    .map_err(|_| Error::new(Outcome::Cancelled, "the question was abandoned"))
            }
            (AskKind::Form, None) => {
                let help =
                    format!("run this in a terminal, or add --answer {}", form::example(&ask));
                Err(self.still_open(ask, help))
            }
            _ => Err(self.still_open(ask, "run this in a terminal, to agree to the visit".into())),
        }
    }

    fn converse(&self, ask: &Ask) -> Answer {
        let message = ask.message().trim_end().replace('\n', "\n  | ");
        terminal::note(&format!("{} asks:\n  | {message}", escape::line(&self.server)));
        terminal::note("Ctrl-D declines, and Ctrl-C cancels the call.");
        let answer = if ask.kind() == AskKind::Url { visit::agree(ask) } else { form::fill(ask) };
        answer.unwrap_or_else(Answer::decline)
    }

    fn still_open(&self, ask: Ask, help: String) -> Error {
        let message = format!("{} asks: {}", self.server, ask.message());
        let mut error = Error::new(Outcome::InputRequired, message);
        if let Some(url) = ask.params().text("url") {
            error = error.with_detail("url", escape::line(&url));
        }
        error.with_detail("help", help).with_data(ask)
    }
}

/// A form whose schema is unusable is left for its server to judge.
fn check(ask: &Ask, content: &Raw) -> trunkline::Result<()> {
    let schema = ask.schema().and_then(|schema| Schema::compile(schema, &Limits::default()).ok());
    schema.map_or(Ok(()), |schema| schema.check(content).map(drop))
}

/// Asks until the user picks one of `choices`, by its first letter or in full.
fn choose<'a>(prompt: &str, choices: &[&'a str], default: &'a str) -> Option<&'a str> {
    loop {
        let typed = terminal::read_line(prompt)?.trim().to_lowercase();
        if typed.is_empty() {
            return Some(default);
        }
        if let Some(choice) = choices.iter().find(|choice| choice.starts_with(&typed)) {
            return Some(choice);
        }
    }
}
