//! TOML as a tree of [`Node`]s.

use std::ops::Range;
use std::rc::Rc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::FaultKind;
use crate::{Fault, Node, Value};

pub(super) fn parse(text: &str) -> Result<Node, Fault> {
    let table = DeTable::parse(text).map_err(|error| {
        let message = error.message();
        let (kind, help) = if message.contains("duplicate key") {
            (FaultKind::Key, "it is defined earlier in the file; rename or remove one of the two")
        } else if message.contains("escape") || message.contains("unicode") {
            (FaultKind::Value, "put text with backslashes in single quotes, as in 'C:\\tools'")
        } else if text.trim_start().starts_with('{') {
            (FaultKind::Value, "this looks like JSON; give the file a name that ends in .json")
        } else {
            (FaultKind::Value, "write `key = value` or `[section]`, with text in straight quotes")
        };
        Fault::new(error.span().unwrap_or(0..0), format!("invalid TOML: {message}"), help)
            .of_kind(kind)
    })?;
    Ok(from_toml(&"".into(), 0..0, Spanned::new(0..0, DeValue::Table(table.into_inner()))))
}

fn from_toml(key: &Rc<str>, key_span: Range<usize>, value: Spanned<DeValue<'_>>) -> Node {
    let span = value.span();
    let value = match value.into_inner() {
        DeValue::Boolean(flag) => Value::Bool(flag),
        DeValue::Integer(number) => Value::Number(
            i128::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |number| number.to_string()),
        ),
        DeValue::Float(number) => Value::Number(number.as_str().into()),
        DeValue::String(text) => Value::Text(text.into()),
        DeValue::Datetime(time) => Value::Text(time.to_string()),
        DeValue::Array(list) => Value::List(
            list.into_iter().map(|item| from_toml(key, key_span.clone(), item)).collect(),
        ),
        DeValue::Table(table) => Value::Table(
            table
                .into_iter()
                .map(|(k, value)| from_toml(&k.get_ref().as_ref().into(), k.span(), value))
                .collect(),
        ),
    };
    Node { key: Rc::clone(key), key_span, span, value }
}
