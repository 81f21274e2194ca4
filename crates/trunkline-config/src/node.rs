//! A value in a JSON, TOML or YAML file, with its position, and typed ways to read it.
//!
//! Serde isn't used because its errors quote the value, which may be a secret, lose its position,
//! and stop at the first bad entry.

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use crate::Fault;
use crate::error::FaultKind;

/// Long enough for any timeout, and short enough that adding it to a clock can't overflow.
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone)]
pub(crate) struct Node {
    /// Its key. An item of a list has the key of the list.
    pub(crate) key: Rc<str>,
    pub(crate) key_span: Range<usize>,
    pub(crate) span: Range<usize>,
    pub(crate) value: Value,
}

#[derive(Clone)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    /// As written, so that `1.10` reaches a server as `1.10`.
    Number(String),
    Text(String),
    List(Vec<Node>),
    /// In the order of the file, with any repeated keys.
    Table(Vec<Node>),
}

impl Node {
    /// The value under `key`: as in the clients, the last one if it repeats, and null is absent.
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.members().iter().rfind(|member| *member.key == *key).filter(|member| !member.is_null())
    }

    /// The value at a path of nested keys, such as `mcp.allowed`.
    pub(crate) fn get_nested(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, Self::get)
    }

    /// The text under `key`. A value of another type counts as absent.
    pub(crate) fn text_of(&self, key: &str) -> Option<&str> {
        self.get(key)?.text().ok()
    }

    /// Whether exactly the boolean `flag` is under `key`.
    pub(crate) fn has_flag(&self, key: &str, flag: bool) -> bool {
        matches!(self.get(key), Some(Self { value: Value::Bool(it), .. }) if *it == flag)
    }

    /// The members, or none if this is not a table.
    pub(crate) fn members(&self) -> &[Self] {
        if let Value::Table(members) = &self.value { members } else { &[] }
    }

    pub(crate) fn first_of(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().find_map(|key| self.get(key))
    }

    /// Reads the value under `key`, if there is one.
    pub(crate) fn read<'a, T>(
        &'a self,
        key: &str,
        read: impl FnOnce(&'a Self) -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        self.get(key).map(read).transpose()
    }

    /// The members of the table under `key`; none if it is absent.
    pub(crate) fn members_of(&self, key: &str) -> Result<&[Self], Fault> {
        Ok(self.read(key, Self::table)?.unwrap_or_default())
    }

    /// The items of the list under `key`; none if it is absent.
    pub(crate) fn items_of(&self, key: &str) -> Result<&[Self], Fault> {
        Ok(self.read(key, Self::list)?.unwrap_or_default())
    }

    /// The items of a list, each keyed by its `name`, or else by what it `uses`, or by its number.
    pub(crate) fn named_items(&self) -> Result<Vec<Self>, Fault> {
        let named = |(number, item): (usize, &Self)| {
            let name = item.first_of(&["name", "uses"]).and_then(|name| name.scalar().ok());
            let key = name.map_or_else(|| format!("server-{number}").into(), Rc::from);
            Self { key, key_span: item.span.start..item.span.start, ..item.clone() }
        };
        Ok((1..).zip(self.list()?).map(named).collect())
    }

    /// A node with this key and position, and another value.
    pub(crate) fn with_value(&self, value: Value) -> Self {
        let (key_span, span) = (self.key_span.clone(), self.span.clone());
        Self { key: Rc::clone(&self.key), key_span, span, value }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub(crate) fn table(&self) -> Result<&[Self], Fault> {
        match &self.value {
            Value::Table(members) => Ok(members),
            _ => Err(self.expected("a table of keys and values", "write it in braces: { … }")),
        }
    }

    pub(crate) fn list(&self) -> Result<&[Self], Fault> {
        match &self.value {
            Value::List(items) => Ok(items),
            _ => Err(self.expected("a list", r#"write it as ["one", "two"]"#)),
        }
    }

    pub(crate) fn text(&self) -> Result<&str, Fault> {
        match &self.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.expected("text", "write one value in quotes")),
        }
    }

    pub(crate) fn texts(&self) -> Result<Vec<String>, Fault> {
        self.list()?.iter().map(|item| item.text().map(str::to_owned)).collect()
    }

    /// Text, or a number or a flag as text: people write `"PORT": 8080`.
    pub(crate) fn scalar(&self) -> Result<&str, Fault> {
        match &self.value {
            Value::Number(number) => Ok(number),
            Value::Bool(flag) => Ok(if *flag { "true" } else { "false" }),
            _ => self.text(),
        }
    }

    pub(crate) fn flag(&self) -> Result<bool, Fault> {
        match self.value {
            Value::Bool(flag) => Ok(flag),
            _ => Err(self.expected("true or false", "write true or false, without quotes")),
        }
    }

    /// A whole number from 1 to `max`.
    pub(crate) fn count(&self, max: usize) -> Result<usize, Fault> {
        let count = self.scalar().ok().and_then(|text| text.parse().ok());
        count
            .filter(|count| (1..=max).contains(count))
            .ok_or_else(|| self.invalid(format!("write a whole number from 1 to {max}")))
    }

    /// A number of bytes, with or without a unit.
    pub(crate) fn size(&self) -> Result<usize, Fault> {
        let size = self.scalar().ok().and_then(|text| text.parse::<bytesize::ByteSize>().ok());
        size.and_then(|size| u32::try_from(size.as_u64()).ok())
            .and_then(|size| usize::try_from(size).ok())
            .filter(|&size| size > 0)
            .ok_or_else(|| self.invalid(r#"write a size such as "16MiB", above 0 and under 4GiB"#))
    }

    /// A time with its unit.
    pub(crate) fn duration(&self) -> Result<Duration, Fault> {
        let help = r#"write a time with its unit, such as "500ms", "120s" or "1h", up to a year"#;
        let duration = self.text().ok().and_then(|text| humantime::parse_duration(text).ok());
        duration
            .filter(|duration| !duration.is_zero() && *duration <= MAX_DURATION)
            .ok_or_else(|| self.invalid(help))
    }

    /// A time as clients write it: a bare number of `unit`s.
    pub(crate) fn duration_in(&self, unit: Duration) -> Result<Duration, Fault> {
        let number = self.scalar().ok().and_then(|text| text.parse::<f64>().ok());
        match number.filter(|number| number.is_finite() && *number >= 0.0) {
            Some(number) => Ok(unit.mul_f64(number.min(MAX_DURATION.div_duration_f64(unit)))),
            None => Err(self.invalid("write a positive number, without a unit")),
        }
    }

    /// The choice that this text names.
    pub(crate) fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Fault> {
        let text = self.text()?;
        let chosen = choices.iter().find(|(name, _)| *name == text).map(|(_, value)| *value);
        chosen.ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| format!("{name:?}")).collect();
            self.invalid(format!("write one of {}", names.join(", ")))
        })
    }

    /// The value as JSON, without its position or formatting.
    pub(crate) fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Number(text) => text.parse().unwrap_or_else(|_| text.as_str().into()),
            Value::Text(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Table(members) => members.iter().map(|it| (&*it.key, it.to_json())).collect(),
        }
    }

    /// The key in backticks, safe for a terminal.
    pub(crate) fn label(&self) -> String {
        format!("`{}`", trunkline_redact::escape::line(&self.key))
    }

    pub(crate) fn fault(&self, message: impl Into<String>, help: impl Into<String>) -> Fault {
        Fault::new(self.span.clone(), message, help)
    }

    pub(crate) fn key_fault(&self, message: impl Into<String>, help: impl Into<String>) -> Fault {
        Fault::new(self.key_span.clone(), message, help).of_kind(FaultKind::Key)
    }

    pub(crate) fn invalid(&self, help: impl Into<String>) -> Fault {
        self.fault(format!("invalid value for {}", self.label()), help)
    }

    fn expected(&self, wanted: &str, help: &str) -> Fault {
        let found = match self.value {
            Value::Null => "null",
            Value::Bool(_) => "true or false",
            Value::Number(_) => "a number",
            Value::Text(_) => "text",
            Value::List(_) => "a list",
            Value::Table(_) => "a table",
        };
        self.fault(format!("expected {wanted} for {}, found {found}", self.label()), help)
    }
}
