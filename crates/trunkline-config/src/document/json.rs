//! JSON with comments as a tree of [`Node`]s.

use std::ops::Range;
use std::rc::Rc;

use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseErrorKind;
use jsonc_parser::{CollectOptions, ParseOptions, ast};

use super::root_table;
use crate::{Fault, Node, Value};

pub(super) fn parse(text: &str) -> Result<Node, Fault> {
    // A missing comma may as well be a stray quote in an argument, so it isn't guessed at.
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options);
    let parsed = parsed.map_err(|error| {
        let help = match error.kind() {
            ParseErrorKind::String(_) => "close the string, and write each backslash as `\\\\`",
            ParseErrorKind::ExpectedComma => "add a comma after this value",
            ParseErrorKind::UnterminatedArray | ParseErrorKind::UnterminatedObject => {
                "add the missing `}` or `]`"
            }
            ParseErrorKind::MultipleRootJsonValues => "put everything in one pair of braces",
            _ => "check the commas and brackets here, and put text in straight double quotes",
        };
        let span = error.range().start..error.range().end;
        Fault::new(span, format!("invalid JSON: {}", error.kind()), help)
    })?;
    let help = r#"write it as {"mcpServers": {"NAME": {"command": "…"}}}"#;
    let root = parsed.value.map(|value| from_json(&"".into(), 0..0, value));
    root_table(root, "the file is not a JSON object", help)
}

fn from_json(key: &Rc<str>, key_span: Range<usize>, value: ast::Value<'_>) -> Node {
    let span = value.start()..value.end();
    let value = match value {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(flag) => Value::Bool(flag.value),
        ast::Value::NumberLit(number) => Value::Number(number.value.into()),
        ast::Value::StringLit(text) => Value::Text(text.value.into()),
        ast::Value::Array(list) => Value::List(
            list.elements.into_iter().map(|item| from_json(key, key_span.clone(), item)).collect(),
        ),
        ast::Value::Object(object) => Value::Table(
            (object.properties.into_iter())
                .map(|p| from_json(&p.name.as_str().into(), p.name.start()..p.name.end(), p.value))
                .collect(),
        ),
    };
    Node { key: Rc::clone(key), key_span, span, value }
}
