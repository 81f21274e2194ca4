//! Answering what a server asks in the middle of a call: from `--answer`, or in the terminal.

mod field;
mod form;
mod visit;

use trunkline::endpoint::Principal;
use trunkline::wire::{Raw, Request};
use trunkline::{Answer, Ask, AskKind, Error, Outcome};
use trunkline_gateway::{Gateway, is_confirmation};

use crate::failure::Failure;
use crate::terminal::{self, escape};
use crate::{arguments, schema};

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
    pub(crate) asker: Asker,
    /// Whether the asks come through a gateway in this process.
    pub(crate) is_guarded: bool,
    /// The content for every form.
    pub(crate) given: Option<Raw>,
}

/// Who asks, as the user named or reached it. What a server calls itself proves nothing.
#[derive(Clone)]
pub(crate) enum Asker {
    Known(String),
    /// Whichever server this gateway sends the request to.
    Behind(Gateway, Box<Request>),
}

impl Answerer {
    pub(crate) async fn answer(self, ask: Ask) -> trunkline::Result<Answer> {
        answer(&self.asker.name().await, self.is_guarded, self.given, ask).await
    }
}

/// Answers one ask of `server`, with the `given` content if it is a form.
pub(crate) async fn answer(
    server: &str,
    is_guarded: bool,
    given: Option<Raw>,
    ask: Ask,
) -> trunkline::Result<Answer> {
    let server = if is_guarded && is_confirmation(&ask) { "the policy" } else { server };
    let help = match (ask.kind(), given) {
        (AskKind::Form, Some(content)) => match schema::check(ask.schema(), &content) {
            Ok(()) => return Ok(Answer::form(content)),
            Err(fault) => format!("--answer doesn't fit: {fault}"),
        },
        _ if terminal::is_attended() => return Ok(converse(server, &ask).await),
        (AskKind::Form, None) => {
            format!("run this in a terminal, or add --answer {}", form::example(&ask))
        }
        _ => "run this in a terminal, to agree to the visit".to_owned(),
    };
    let mut open = Error::new(Outcome::InputRequired, format!("{server} asks: {}", ask.message()));
    if let Some(url) = ask.params().text("url") {
        open = open.with_detail("url", escape::line(&url));
    }
    Err(open.with_detail("help", help).with_data(ask))
}

impl Asker {
    async fn name(self) -> String {
        match self {
            Self::Known(name) => name,
            Self::Behind(gateway, request) => {
                match gateway.server_for(*request, &Principal::local()).await {
                    Some(name) => format!("server {name:?}"),
                    None => "a server of the configuration".to_owned(),
                }
            }
        }
    }
}

async fn converse(server: &str, ask: &Ask) -> Answer {
    let message = ask.message().trim_end().replace('\n', "\n  | ");
    terminal::note(&format!("{server} asks:\n  | {message}"));
    terminal::note("Ctrl-D declines, and Ctrl-C cancels the call.");
    let answer =
        if ask.kind() == AskKind::Url { visit::agree(ask).await } else { form::fill(ask).await };
    answer.unwrap_or_else(Answer::decline)
}

/// Asks until the user picks one of `choices`, by its first letter or in full.
pub(crate) async fn choose<'a>(
    prompt: &str,
    choices: &[&'a str],
    default: &'a str,
) -> Option<&'a str> {
    loop {
        let typed = terminal::read_line(prompt).await?.trim().to_lowercase();
        if typed.is_empty() {
            return Some(default);
        }
        if let Some(choice) = choices.iter().find(|choice| choice.starts_with(&typed)) {
            return Some(choice);
        }
    }
}
