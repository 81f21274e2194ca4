//! Builds form fields from a JSON Schema, and a JSON object from what was entered.

use std::collections::HashSet;

use serde_json::Value;
use trunkline::schema::Field;
use trunkline::wire::{Object, Raw};
use trunkline_redact::escape;

use crate::view::{Query, pretty};

/// A schema's fields may all refer to one long list, so a form's size is counted as it is made.
const MAX_FORM_BYTES: usize = 256 << 10;
/// About what the markup of a field or a choice takes.
const MARKUP_BYTES: usize = 64;
/// A longer default is left for the server to fill in.
const MAX_DEFAULT_BYTES: usize = 1024;

pub(super) struct Input {
    /// Its name in the form.
    pub(super) key: String,
    pub(super) name: String,
    pub(super) title: String,
    pub(super) help: String,
    pub(super) hint: &'static str,
    pub(super) is_required: bool,
    pub(super) control: Control,
    /// What it holds, as the browser would send it.
    pub(super) entered: Vec<String>,
}

pub(super) enum Control {
    Text,
    /// Text that has a format, and so one line.
    Line,
    Secret,
    Number,
    /// An array of strings.
    Lines,
    /// An array or an object.
    Json,
    /// JSON that may be a single word or number.
    AnyJson,
    /// The whole object as JSON, in place of a form that would be too large.
    Whole,
    /// Each choice as JSON, and its label.
    OneOf(Vec<(String, String)>),
    AnyOf(Vec<(String, String)>),
}

/// Filled in from `values`, or else from the defaults.
pub(super) fn of(schema: &Value, prefix: &str, values: Option<&Object>) -> Vec<Input> {
    let input = |field: &Field<'_>| {
        let (control, hint) = control(field);
        let default = || field.keyword("default").map(Raw::from);
        let value = match values {
            Some(values) => values.get(field.name()).cloned(),
            None => default().filter(|it| it.json().len() <= MAX_DEFAULT_BYTES),
        };
        Input {
            key: format!("{prefix}.{}", escape::line(field.name())),
            name: field.name().into(),
            title: field.text("title").unwrap_or(field.name()).into(),
            help: field.text("description").unwrap_or_default().trim().into(),
            hint,
            is_required: field.is_required(),
            entered: value.map(|value| control.write(&value)).unwrap_or_default(),
            control,
        }
    };
    let mut room = MAX_FORM_BYTES;
    let fits =
        |input: Input| room.checked_sub(input.size()).map(|left| room = left).map(|()| input);
    let inputs: Option<_> = Field::all(schema).iter().map(input).map(fits).collect();
    inputs.unwrap_or_else(|| {
        vec![Input {
            key: prefix.into(),
            name: String::new(),
            title: "All the fields".into(),
            help: "They are too many for a form. The schema is on this page.".into(),
            hint: "JSON object",
            is_required: true,
            control: Control::Whole,
            entered: values.iter().map(|values| pretty(Raw::from(*values).json())).collect(),
        }]
    })
}

/// Restores what was entered, so that an error loses no input.
pub(super) fn refill(inputs: &mut [Input], form: &Query) {
    inputs.iter_mut().for_each(|input| input.entered = form.all(&input.key).into());
}

/// The error says which field is at fault.
pub(super) fn read(inputs: &[Input], form: &Query) -> Result<Object, String> {
    collect(inputs, |input| form.all(&input.key))
}

/// Whether sending the inputs as they are would give these arguments again.
pub(super) fn can_hold(inputs: &[Input], arguments: &Raw) -> bool {
    let held = collect(inputs, |input| &input.entered).map(Raw::from);
    held.is_ok_and(|held| held.decode::<Value>().ok() == arguments.decode().ok())
}

fn collect<'a>(
    inputs: &'a [Input],
    entered: impl Fn(&'a Input) -> &'a [String],
) -> Result<Object, String> {
    let member = |input: &'a Input| {
        let value =
            input.read(entered(input)).map_err(|error| format!("{}: {error}.", input.title));
        value.map(|value| Some((&input.name, value?))).transpose()
    };
    let members: Object = inputs.iter().filter_map(member).collect::<Result<_, String>>()?;
    match inputs {
        [Input { control: Control::Whole, .. }] => {
            members.object("").ok_or_else(|| "Write one JSON object.".into())
        }
        _ => Ok(members),
    }
}

fn control(field: &Field<'_>) -> (Control, &'static str) {
    let label = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let choices = field.choices().into_iter().map(|choice| {
        let title = choice.title.map_or_else(|| label(choice.value), Into::into);
        (escape::json(&choice.value.to_string()), title)
    });
    let choices: Vec<_> = choices.collect();
    let is_secret = trunkline_redact::marks_secret(field.shape());
    match field.kind() {
        Some("array") if !choices.is_empty() => (Control::AnyOf(choices), "any of these"),
        _ if !choices.is_empty() => (Control::OneOf(choices), ""),
        Some("boolean") => {
            let choices = [("true", "Yes"), ("false", "No")];
            (Control::OneOf(choices.map(|(json, label)| (json.into(), label.into())).into()), "")
        }
        Some("string") if is_secret => (Control::Secret, "secret"),
        Some("string") if field.text("format").is_some() => (Control::Line, "text"),
        Some("string") => (Control::Text, "text"),
        Some("integer") => (Control::Number, "whole number"),
        Some("number") => (Control::Number, "number"),
        Some("array") if field.item().is_some_and(|item| item.kind() == Some("string")) => {
            (Control::Lines, "one to a line")
        }
        Some("array") => (Control::Json, "JSON array"),
        Some("object") => (Control::Json, "JSON object"),
        _ => (Control::AnyJson, "JSON"),
    }
}

impl Input {
    pub(super) fn text(&self) -> &str {
        self.entered.first().map_or("", String::as_str)
    }

    /// In such a field Enter sends the form. A browser would drop the line ends of its value.
    pub(super) fn is_one_line(&self) -> bool {
        !matches!(self.control, Control::Lines | Control::Json | Control::Whole)
            && !self.text().contains(['\n', '\r'])
    }

    /// Whether the script offers to turn its one line into several.
    pub(super) fn can_grow(&self) -> bool {
        matches!(self.control, Control::Text | Control::AnyJson) && self.is_one_line()
    }

    /// What was entered doesn't count: the user may write as much as a message holds.
    fn size(&self) -> usize {
        let choices =
            self.control.choices().iter().map(|it| MARKUP_BYTES + it.0.len() + it.1.len());
        MARKUP_BYTES + self.key.len() + self.title.len() + self.help.len() + choices.sum::<usize>()
    }

    /// `None` leaves the member out.
    fn read(&self, entered: &[String]) -> Result<Option<Raw>, String> {
        let text = entered.first().map_or("", String::as_str);
        let json =
            |text: &str| Raw::parse(text).map_err(|error| format!("this isn't JSON: {error}"));
        Ok(Some(match self.control {
            Control::Lines | Control::AnyOf(_) if text.is_empty() && self.is_required => {
                Raw::from_iter(Vec::<Raw>::new())
            }
            _ if text.is_empty() && self.is_required => return Err("fill this in".into()),
            _ if text.is_empty() => return Ok(None),
            Control::Text | Control::Line | Control::Secret => text.into(),
            Control::Lines => text.lines().filter(|line| !line.is_empty()).collect(),
            Control::AnyOf(_) => entered.iter().map(|it| json(it)).collect::<Result<_, _>>()?,
            Control::Number => number(text.trim()).ok_or("write a number, such as 1234.5")?,
            Control::Json | Control::AnyJson | Control::Whole | Control::OneOf(_) => json(text)?,
        }))
    }
}

/// It goes out as it was written where JSON allows, so that a long one loses no digit.
fn number(text: &str) -> Option<Raw> {
    let rounded = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let whole = || text.parse::<i64>().map_or_else(|_| rounded.into(), Raw::from);
    Some(Raw::parse(text).unwrap_or_else(|_| whole()))
}

impl Control {
    fn write(&self, value: &Raw) -> Vec<String> {
        let text = |value: &Raw| value.text().map_or_else(|| value.json().into(), String::from);
        let items = value.items().unwrap_or_default();
        match self {
            Self::Text | Self::Line | Self::Secret | Self::Number => vec![text(value)],
            Self::Lines => vec![items.iter().map(text).collect::<Vec<_>>().join("\n")],
            Self::Json | Self::AnyJson | Self::Whole => vec![pretty(value.json())],
            Self::OneOf(_) => self.chosen(std::slice::from_ref(value)),
            Self::AnyOf(_) => self.chosen(&items),
        }
    }

    fn chosen(&self, values: &[Raw]) -> Vec<String> {
        let values: HashSet<_> = values.iter().map(|value| escape::json(value.json())).collect();
        let choices = self.choices().iter().map(|(json, _)| json);
        choices.filter(|it| values.contains(*it)).cloned().collect()
    }

    fn choices(&self) -> &[(String, String)] {
        match self {
            Self::OneOf(choices) | Self::AnyOf(choices) => choices,
            _ => &[],
        }
    }
}
