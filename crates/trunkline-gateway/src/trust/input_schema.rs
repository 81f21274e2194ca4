//! The JSON Schema of the arguments that a definition declares.

use std::collections::BTreeSet;

use serde_json::json;
use trunkline::model::List;
use trunkline::wire::{Object, Raw};

/// `None` for a resource or a template. A tool without a schema declares no arguments.
pub(crate) fn input_schema(list: List, definition: &Object) -> Option<Raw> {
    match list {
        List::Tools => {
            let declared = definition.get("inputSchema").filter(|it| it.json() != "null");
            Some(declared.cloned().unwrap_or_else(|| Object::new().into()))
        }
        List::Prompts => {
            let text = json!({ "type": "string" }).into();
            let properties = prompt_properties(definition, |_| true, &text);
            Some(Object::new().with("properties", properties).into())
        }
        List::Resources | List::Templates => None,
    }
}

/// The wanted arguments of a prompt as a schema's `properties`, each with the same `schema`.
pub(crate) fn prompt_properties(
    prompt: &Object,
    is_wanted: fn(&Object) -> bool,
    schema: &Raw,
) -> Object {
    let arguments = prompt.objects::<Object>("arguments");
    let names = arguments.iter().filter(|it| is_wanted(it)).filter_map(|it| it.text("name"));
    BTreeSet::from_iter(names).into_iter().map(|name| (name, schema.clone())).collect()
}
