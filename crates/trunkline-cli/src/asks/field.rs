//! Prompts for one field of an elicitation form, and converts what is typed to the field's type.

use serde_json::{Value, json};
use trunkline::schema::{Choice, Field};

use crate::schema;
use crate::terminal::{self, escape};

pub(super) struct FieldPrompt<'a>(pub(super) Field<'a>);

impl FieldPrompt<'_> {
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
            } else if current.is_some() || !self.0.is_required() {
                return Some(None);
            } else {
                terminal::note("  This one is required.");
            }
        }
    }

    fn introduce(&self) {
        let about = ["title", "description"].map(|key| self.0.text(key));
        let about: Vec<_> = about.into_iter().flatten().collect();
        if !about.is_empty() {
            terminal::note(&format!("  | {}", escape::line(&about.join(": "))));
        }
        for (index, Choice { value, title, .. }) in self.0.choices().iter().enumerate() {
            let title = title.map(|title| format!(" ({title})")).unwrap_or_default();
            terminal::note(&escape::line(&format!("  {}) {}{title}", index + 1, as_typed(value))));
        }
    }

    fn prompt(&self, current: Option<&Value>) -> String {
        let hint = match self.0.kind().unwrap_or("value") {
            "boolean" => "y/n",
            "array" => "any, with commas between",
            _ if !self.0.choices().is_empty() => "one of these",
            kind => self.0.text("format").unwrap_or(kind),
        };
        let optional = if self.0.is_required() { "" } else { ", optional" };
        let current = current.map(|value| format!(" [{}]", as_typed(value))).unwrap_or_default();
        format!("{} ({hint}{optional}){current}: ", self.0.name())
    }

    /// Text that isn't of the field's type stays a string, so that validation rejects it.
    fn value_of(&self, typed: &str) -> Value {
        let word = typed.trim();
        match (self.0.kind().unwrap_or_default(), word.to_lowercase().as_str()) {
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
        let choices = self.0.choices();
        let titled =
            |choice: &&Choice| choice.title.is_some_and(|it| it.eq_ignore_ascii_case(word));
        let choice = (choices.iter().find(|choice| as_typed(choice.value) == word))
            .or_else(|| choices.iter().find(titled))
            .or_else(|| choices.get(word.parse::<usize>().ok()?.checked_sub(1)?));
        choice.map(|choice| choice.value.clone())
    }

    fn check(&self, value: &Value) -> trunkline::Result<()> {
        let form = json!({ "properties": { self.0.name(): self.0.schema() } });
        schema::check(Some(&form.into()), &json!({ self.0.name(): value }).into())
    }
}

/// A value as the user would type it.
fn as_typed(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(yes) => if *yes { "y" } else { "n" }.into(),
        Value::Array(values) => values.iter().map(as_typed).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
