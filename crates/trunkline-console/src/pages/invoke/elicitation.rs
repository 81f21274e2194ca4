//! An elicitation from a server or the policy during a call, and the user's answer.

use trunkline::schema::Schema;
use trunkline::{Answer, Ask, AskKind, Limits};
use trunkline_gateway::is_confirmation;
use url::Url;

use super::inputs::{self, Input};
use crate::view::Query;

/// The kinds of ask that a person at a page can answer.
pub(super) const KINDS: [AskKind; 2] = [AskKind::Form, AskKind::Url];

pub(super) struct Elicitation {
    pub(super) key: String,
    pub(super) ask: Ask,
    pub(super) inputs: Vec<Input>,
    pub(super) url: Option<UrlToOpen>,
}

/// The page that a URL elicitation asks the user to open. The console never fetches it.
pub(super) struct UrlToOpen {
    pub(super) address: String,
    /// Only a web address becomes a link.
    pub(super) link: Option<Url>,
    pub(super) warning: Option<&'static str>,
}

impl Elicitation {
    pub(super) fn new(index: usize, key: String, ask: Ask) -> Self {
        let schema = ask.schema().and_then(|schema| schema.decode().ok()).unwrap_or_default();
        let address = ask.params().text("url").filter(|_| ask.kind() == AskKind::Url);
        let url = address.map(|address| UrlToOpen::new(address.into()));
        Self { key, inputs: inputs::of(&schema, &format!("ask{index}"), None), url, ask }
    }

    pub(super) fn is_from_policy(&self) -> bool {
        is_confirmation(&self.ask)
    }

    /// The error says what doesn't fit the form.
    pub(super) fn answer(&mut self, form: &Query) -> Result<Answer, String> {
        inputs::refill(&mut self.inputs, form);
        match form.get("answer") {
            "accept" if self.url.is_some() => Ok(Answer::accept()),
            "accept" => {
                let content = inputs::read(&self.inputs, form)?.into();
                let compile = |schema| Schema::compile(schema, &Limits::default()).ok();
                if let Some(schema) = self.ask.schema().and_then(compile) {
                    schema.check(&content).map_err(|error| error.to_string())?;
                }
                Ok(Answer::form(content))
            }
            "decline" => Ok(Answer::decline()),
            _ => Ok(Answer::cancel()),
        }
    }
}

impl UrlToOpen {
    fn new(address: String) -> Self {
        let link = Url::parse(&address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let host = link.as_ref().and_then(Url::host_str).unwrap_or_default();
        let warning = if host.split('.').any(|label| label.starts_with("xn--")) {
            Some("The host's name has letters that may imitate another's.")
        } else {
            let is_secure = link.as_ref().is_some_and(|url| url.scheme() == "https");
            (!is_secure).then_some("This is not an https address.")
        };
        Self { address, link, warning }
    }
}
