//! Parsers for argument values that several commands take.

use std::ffi::OsStr;
use std::net::SocketAddr;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, Command};
use trunkline::Era;
use trunkline::wire::{Object, Raw, Request};
use trunkline_config::parse_listen;

use crate::failure::Failure;
use crate::report::Format;
use crate::settings::State;
use crate::target::Target;

// A doc comment here would replace the description of each command that flattens it.
#[derive(clap::Args)]
pub(crate) struct RequestArgs {
    /// Accept any form that the server sends, with this JSON object as its content
    #[arg(long, value_name = "JSON")]
    pub(crate) answer: Option<String>,
    #[command(flatten)]
    pub(crate) format: Format,
    #[command(flatten)]
    pub(crate) target: Target,
}

impl RequestArgs {
    /// Sends a read or a get, and prints its result.
    pub(crate) async fn send(
        self,
        request: Request,
        state: &State,
        text: fn(&Object) -> String,
    ) -> Result<(), Failure> {
        let plan = self.target.plan(state)?.sending(request.clone(), self.answer)?;
        let result = plan.run(async |session| session.client.request(request).await).await?;
        self.format.outcome(result.map(Object::from), text)
    }
}

pub(crate) fn era() -> impl TypedValueParser<Value = Era> {
    PossibleValuesParser::new(["auto", "modern", "legacy"])
        .try_map(|name| serde_json::from_value::<Era>(name.into()))
}

pub(crate) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    parse_listen(text).ok_or("write IP:PORT, such as 127.0.0.1:8750")
}

/// Adds the usage to a parse error. For an argument that swallows a server's command without `--`.
#[derive(Clone)]
pub(crate) struct WithUsage<P>(pub(crate) P);

impl<P: TypedValueParser> TypedValueParser for WithUsage<P> {
    type Value = P::Value;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<P::Value, clap::Error> {
        self.0.parse_ref(command, arg, value).map_err(|mut error| {
            let usage = ContextValue::StyledStr(command.clone().render_usage());
            error.insert(ContextKind::Usage, usage);
            error
        })
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        self.0.possible_values()
    }
}

/// Reads the value of `flag`. It may hold a secret, so unlike clap this never repeats it.
pub(crate) fn json_object(flag: &str, text: Option<String>) -> Result<Option<Raw>, Failure> {
    let Some(text) = text else { return Ok(None) };
    let problem = match Raw::parse(&text) {
        Ok(value) if value.is_object() => return Ok(Some(value)),
        Ok(_) => "is not a JSON object".to_owned(),
        Err(error) => format!("is not JSON: {error}"),
    };
    let help = format!(r#"quote it for the shell: {flag} '{{"key": "value"}}'"#);
    Err(Failure::usage(format!("{flag} {problem}"), help))
}

/// Parses `KEY=VALUE` arguments, each key once.
pub(crate) fn pairs(words: &[String]) -> Result<Vec<(&str, &str)>, Failure> {
    let mut pairs = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let Some((key, value)) = word.split_once('=').filter(|(key, _)| !key.is_empty()) else {
            let message = format!("argument {} after the name is not KEY=VALUE", index + 1);
            let help =
                "quote spaces, as in query='two words', and put -- before a server's command";
            return Err(Failure::usage(message, help));
        };
        if pairs.iter().any(|(earlier, _)| *earlier == key) {
            let help = format!(r#"give it once; a list is JSON: {key}='["a", "b"]'"#);
            return Err(Failure::usage(format!("the argument {key:?} is given twice"), help));
        }
        pairs.push((key, value));
    }
    Ok(pairs)
}
