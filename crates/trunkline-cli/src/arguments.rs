//! Parsers for argument values that several commands take.

use std::ffi::OsStr;
use std::net::SocketAddr;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, Command};
use trunkline::Era;
use trunkline::wire::{Object, Raw};
use trunkline_config::parse_listen;

use crate::failure::Failure;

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
pub(crate) fn json_object(flag: &str, text: &str) -> Result<Raw, Failure> {
    let problem = match Raw::parse(text) {
        Ok(value) if value.is_object() => return Ok(value),
        Ok(_) => "is not a JSON object".to_owned(),
        Err(error) => format!("is not JSON: {error}"),
    };
    let help = format!(r#"quote it for the shell: {flag} '{{"key": "value"}}'"#);
    Err(Failure::usage(format!("{flag} {problem}"), help))
}

/// `KEY=VALUE` arguments, each key once.
pub(crate) struct Pairs<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Pairs<'a> {
    pub(crate) fn parse(words: &'a [String]) -> Result<Self, Failure> {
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
        Ok(Self(pairs))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Builds an object, with `read` converting each key and text into a value.
    pub(crate) fn to_object(&self, read: impl Fn(&str, &str) -> Raw) -> Object {
        self.0.iter().map(|(key, text)| (key, read(key, text))).collect()
    }
}
