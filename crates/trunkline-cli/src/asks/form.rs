//! Form elicitation in the terminal: a line for each field, then a review before it is sent.

use serde_json::{Map, Value};
use trunkline::schema::Field;
use trunkline::wire::Raw;
use trunkline::{Answer, Ask};

use super::field::FieldPrompt;
use crate::schema;
use crate::terminal::{self, escape};

/// `None` if the user declines.
pub(super) async fn fill(ask: &Ask) -> Option<Answer> {
    let schema = schema::decode(ask.schema());
    let fields: Vec<_> = Field::all(&schema).into_iter().map(FieldPrompt).collect();
    let mut content: Map<_, _> = fields
        .iter()
        .filter_map(|field| Some((field.0.name().to_owned(), field.0.keyword("default")?.clone())))
        .collect();
    loop {
        for field in &fields {
            if let Some(value) = field.read(content.get(field.0.name())).await? {
                content.insert(field.0.name().to_owned(), value);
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
