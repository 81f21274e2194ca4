//! Answers a server's asks (elicitation) during a call: from `--answer`, or in the terminal.

mod form;

use trunkline::wire::Raw;
use trunkline::{Answer, Ask, AskKind, Error, Outcome};
use trunkline_gateway::is_confirmation;
use url::Url;

use crate::schema;
use crate::terminal::{self, escape};

/// The kinds that a person can answer. They are declared even with nobody at the terminal, so that
/// a script learns what the question was.
pub(crate) const KINDS: [AskKind; 2] = [AskKind::Form, AskKind::Url];

/// Answers asks from `--answer`, or else at the terminal.
#[derive(Clone)]
pub(crate) struct Answerer {
    /// Whether the asks come through a gateway in this process, whose policy may ask too.
    pub(crate) has_gateway: bool,
    /// The content for every form.
    pub(crate) given: Option<Raw>,
}

impl Answerer {
    /// `server` is the user's name for the asker, since the name that a server gives proves nothing.
    pub(crate) async fn answer(&self, server: &str, ask: Ask) -> trunkline::Result<Answer> {
        let server = if self.has_gateway && is_confirmation(&ask) { "the policy" } else { server };
        let help = match (ask.kind(), self.given.clone()) {
            (AskKind::Form, Some(content)) => match schema::check(ask.schema(), &content) {
                Ok(()) => return Ok(Answer::form(content)),
                Err(fault) => format!("--answer doesn't fit: {fault}"),
            },
            _ if terminal::is_interactive() => return Ok(ask_at_terminal(server, &ask).await),
            (AskKind::Form, None) => {
                format!("run this in a terminal, or add --answer {}", form::example(&ask))
            }
            _ => "run this in a terminal, to agree to the visit".to_owned(),
        };
        let mut error =
            Error::new(Outcome::InputRequired, format!("{server} asks: {}", ask.message()));
        if let Some(url) = ask.params().text("url") {
            error = error.with_detail("url", escape::line(&url));
        }
        Err(error.with_detail("help", help).with_data(ask))
    }
}

async fn ask_at_terminal(server: &str, ask: &Ask) -> Answer {
    let message = ask.message().trim_end().replace('\n', "\n  | ");
    terminal::note(&format!("{server} asks:\n  | {message}"));
    terminal::note("Ctrl-D declines, and Ctrl-C cancels the call.");
    let answer =
        if ask.kind() == AskKind::Url { confirm_url(ask).await } else { form::fill(ask).await };
    answer.unwrap_or_else(Answer::decline)
}

/// The address is shown, and never opened or fetched. `None` if the user declines.
async fn confirm_url(ask: &Ask) -> Option<Answer> {
    let address = ask.params().text("url").unwrap_or_default();
    terminal::note(&format!("  address: {}", escape::line(&address)));
    let url = Url::parse(&address).ok();
    let host = url.as_ref().and_then(Url::host_str).unwrap_or("none");
    terminal::note(&format!("  host:    {host}"));
    if host.split('.').any(|label| label.starts_with("xn--")) {
        terminal::note("  warning: the host's name has letters that may imitate another's");
    }
    if url.as_ref().is_none_or(|url| url.scheme() != "https") {
        terminal::note("  warning: this is not an https address");
    }
    let prompt = "If you trust it, open it yourself. Done, and continue? [y/N] ";
    (terminal::choose(prompt, &["yes", "no"], "no").await? == "yes").then(Answer::accept)
}
