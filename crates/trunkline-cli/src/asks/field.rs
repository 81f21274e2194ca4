//! One field of a form: how it is put to the user, and how what they type becomes its value.

use serde_json::{Value, json};

use crate::schema::{self, Property, items};
use crate::terminal::{self, escape};

pub(super) struct Field<'a>(pub(super) Property<'a>);

struct Choice<'a> {
    value: &'a Value,
    title: Option<&'a str>,
}

impl<'a> Field<'a> {
    pub(super) fn default(&self) -> Option<&'a Value> {
        self.0.schema.get("default").filter(|value| !value.is_null())
    }

    /// Asks until the value fits. The outer `None` is the end of input, and the inner one leaves the
    /// field as it is.
    pub(super) async fn read(&self, current: Option<&Value>) -> Option<Option<Value>> {
        self.introduce();
        loop {
            let typed = terminal::read_line(&self.prompt(current)).await?;
            if !typed.trim().is_empty() {
                let value = self.value_of(&typed);
                match self.check(&value) {
                    Ok(()) => return Some(Some(value)),
                    Err(fault) => terminal::note(&format!("  {}", escape::line(fault.message()))),
                }
            } else if current.is_some() || !self.0.is_required {
                return Some(None);
            } else {
                terminal::note("  This one is required.");
            }
        }
    }

    fn introduce(&self) {
        let about = ["title", "description"].map(|key| self.0.schema[key].as_str());
        let about: Vec<_> = about.into_iter().flatten().collect();
        if !about.is_empty() {
            terminal::note(&format!("  | {}", escape::line(&about.join(": "))));
        }
        for (index, Choice { value, title }) in self.choices().iter().enumerate() {
            let title = title.map(|title| format!(" ({title})")).unwrap_or_default();
            terminal::note(&escape::line(&format!("  {}) {}{title}", index + 1, plain(value))));
        }
    }

    fn prompt(&self, current: Option<&Value>) -> String {
        let hint = match self.0.kind() {
            "boolean" => "y/n",
            "array" => "any, with commas between",
            _ if !self.choices().is_empty() => "one of these",
            kind => self.0.schema["format"].as_str().unwrap_or(kind),
        };
        let optional = if self.0.is_required { "" } else { ", optional" };
        let current = current.map(|value| format!(" [{}]", plain(value))).unwrap_or_default();
        format!("{} ({hint}{optional}){current}: ", self.0.name)
    }

    /// Text that isn't of the field's type stays text, for the check to refuse.
    fn value_of(&self, typed: &str) -> Value {
        let word = typed.trim();
        match (self.0.kind(), word.to_lowercase().as_str()) {
            ("boolean", "y" | "yes" | "true") => true.into(),
            ("boolean", "n" | "no" | "false") => false.into(),
            ("array", _) => {
                let words = word.split(',').map(str::trim).filter(|word| !word.is_empty());
                words.map(|word| self.chosen(word).unwrap_or_else(|| word.into())).collect()
            }
            ("string", _) => self.chosen(word).unwrap_or_else(|| typed.into()),
            _ => self.chosen(word).unwrap_or_else(|| word.parse().unwrap_or_else(|_| word.into())),
        }
    }

    /// The choice with this value, else with this title, else with this number.
    fn chosen(&self, word: &str) -> Option<Value> {
        let choices = self.choices();
        let titled =
            |choice: &&Choice| choice.title.is_some_and(|it| it.eq_ignore_ascii_case(word));
        let choice = (choices.iter().find(|choice| plain(choice.value) == word))
            .or_else(|| choices.iter().find(titled))
            .or_else(|| choices.get(word.parse::<usize>().ok()?.checked_sub(1)?));
        choice.map(|choice| choice.value.clone())
    }

    fn choices(&self) -> Vec<Choice<'a>> {
        let schema = self.0.schema.get("items").unwrap_or(self.0.schema);
        let listed = items(&schema["enum"])
            .enumerate()
            .map(|(index, value)| Choice { value, title: schema["enumNames"][index].as_str() });
        let titled = items(&schema["oneOf"]).chain(items(&schema["anyOf"])).filter_map(|choice| {
            Some(Choice { value: choice.get("const")?, title: choice["title"].as_str() })
        });
        listed.chain(titled).collect()
    }

    fn check(&self, value: &Value) -> trunkline::Result<()> {
        let form = json!({ "properties": { self.0.name: self.0.schema } });
        schema::check(Some(&form.into()), &json!({ self.0.name: value }).into())
    }
}

/// A value as the user would type it.
fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(yes) => if *yes { "y" } else { "n" }.into(),
        Value::Array(values) => values.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
