//! Form elicitation in the terminal: a line for each field, then a review before it is sent.

use serde_json::{Map, Value, json};
use trunkline::schema::{Choice, Field};
use trunkline::wire::Raw;
use trunkline::{Answer, Ask};

use crate::schema;
use crate::terminal::{self, escape};

/// `None` if the user declines.
pub(super) async fn fill(ask: &Ask) -> Option<Answer> {
    let schema = schema::decode(ask.schema());
    let fields = Field::all(&schema);
    let mut content: Map<_, _> = fields
        .iter()
        .filter_map(|field| Some((field.name().to_owned(), field.keyword("default")?.clone())))
        .collect();
    loop {
        for field in &fields {
            if let Some(value) = read(field, content.get(field.name())).await? {
                content.insert(field.name().to_owned(), value);
            }
        }
        let filled = Raw::from(Value::from(content.clone()));
        terminal::note(&format!("Your answer: {}", escape::json(filled.json())));
        // Enter alone mustn't agree to a question that has nothing to fill in.
        let (prompt, default) = if content.is_empty() {
            ("Send it? [y]es, [N]o, [e]dit: ", "no")
        } else {
            ("Send it? [Y]es, [n]o, [e]dit: ", "yes")
        };
        match terminal::choose(prompt, &["yes", "no", "edit"], default).await? {
            "yes" => return Some(Answer::form(filled)),
            "no" => return None,
            _ => {}
        }
    }
}

/// The outline of an answer, with a placeholder for each field that it needs.
pub(super) fn example(ask: &Ask) -> String {
    let schema = schema::decode(ask.schema());
    let members = Field::all(&schema).into_iter().filter(Field::is_required).map(|field| {
        format!("{}: {}", Value::from(field.name()), field.kind().unwrap_or("value").to_uppercase())
    });
    let outline = escape::line(&format!("{{{}}}", members.collect::<Vec<_>>().join(", ")));
    shlex::try_quote(&outline).map_or_else(|_| "JSON".into(), Into::into)
}

/// Asks until the value fits. The outer `None` is the end of input, and the inner one leaves the
/// field as it is.
async fn read(field: &Field<'_>, current: Option<&Value>) -> Option<Option<Value>> {
    introduce(field);
    loop {
        let typed = terminal::read_line(&prompt(field, current)).await?;
        if !typed.trim().is_empty() {
            let value = value_of(field, &typed);
            match check(field, &value) {
                Ok(()) => return Some(Some(value)),
                Err(fault) => terminal::note(&format!("  {}", escape::line(fault.message()))),
            }
        } else if current.is_some() || !field.is_required() {
            return Some(None);
        } else {
            terminal::note("  This one is required.");
        }
    }
}

fn introduce(field: &Field) {
    let about = ["title", "description"].map(|key| field.text(key));
    let about: Vec<_> = about.into_iter().flatten().collect();
    if !about.is_empty() {
        terminal::note(&format!("  | {}", escape::line(&about.join(": "))));
    }
    for (index, Choice { value, title, .. }) in field.choices().iter().enumerate() {
        let title = title.map(|title| format!(" ({title})")).unwrap_or_default();
        terminal::note(&escape::line(&format!("  {}) {}{title}", index + 1, as_typed(value))));
    }
}

fn prompt(field: &Field, current: Option<&Value>) -> String {
    let hint = match field.kind().unwrap_or("value") {
        "boolean" => "y/n",
        "array" => "any, with commas between",
        _ if !field.choices().is_empty() => "one of these",
        kind => field.text("format").unwrap_or(kind),
    };
    let optional = if field.is_required() { "" } else { ", optional" };
    let current = current.map(|value| format!(" [{}]", as_typed(value))).unwrap_or_default();
    format!("{} ({hint}{optional}){current}: ", field.name())
}

/// Text that isn't of the field's type stays a string, so that validation rejects it.
fn value_of(field: &Field, typed: &str) -> Value {
    let word = typed.trim();
    match (field.kind().unwrap_or_default(), word.to_lowercase().as_str()) {
        ("boolean", "y" | "yes" | "true") => true.into(),
        ("boolean", "n" | "no" | "false") => false.into(),
        ("array", _) => {
            let words = word.split(',').map(str::trim).filter(|word| !word.is_empty());
            words.map(|word| chosen(field, word).unwrap_or_else(|| word.into())).collect()
        }
        ("string", _) => chosen(field, word).unwrap_or_else(|| typed.into()),
        _ => chosen(field, word).unwrap_or_else(|| word.parse().unwrap_or_else(|_| word.into())),
    }
}

/// The choice with this value, else with this title, else with this number.
fn chosen(field: &Field, word: &str) -> Option<Value> {
    let choices = field.choices();
    let titled = |choice: &&Choice| choice.title.is_some_and(|it| it.eq_ignore_ascii_case(word));
    let choice = (choices.iter().find(|choice| as_typed(choice.value) == word))
        .or_else(|| choices.iter().find(titled))
        .or_else(|| choices.get(word.parse::<usize>().ok()?.checked_sub(1)?));
    choice.map(|choice| choice.value.clone())
}

fn check(field: &Field, value: &Value) -> trunkline::Result<()> {
    let form = json!({ "properties": { field.name(): field.schema() } });
    schema::check(Some(&form.into()), &json!({ field.name(): value }).into())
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
