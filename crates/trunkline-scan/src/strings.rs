//! Every string and key of a definition, however deep, without recursion.

use serde_json::Value;

/// Bytes. A longer pointer stops at an ancestor, so that copying one takes constant time.
const LONGEST_POINTER: usize = 512;
/// Keys that nearly every definition has, and that say nothing.
const KEYWORDS: [&str; 6] = ["type", "description", "properties", "required", "name", "items"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// The definition's own description, or a server's instructions.
    Description,
    /// The name of a parameter that the model fills in.
    Parameter,
    /// What is said about such a parameter.
    Input,
    Other,
}

struct Step<'a> {
    value: &'a Value,
    key: Key<'a>,
    /// The length of the parent's pointer, and whether that was cut short.
    parent: (usize, bool),
    place: Place,
    is_parameter: bool,
}

enum Key<'a> {
    Root,
    Name(&'a str),
    Index(usize),
}

/// Calls `read` with each text, its place and its JSON pointer, in the order of the document.
pub(super) fn visit(definition: &Value, mut read: impl FnMut(&str, Place, &str)) {
    let mut pointer = String::new();
    let mut steps = vec![Step {
        value: definition,
        key: Key::Root,
        parent: (0, false),
        place: Place::Description,
        is_parameter: false,
    }];
    while let Some(Step { value, key, parent, place, is_parameter }) = steps.pop() {
        pointer.truncate(parent.0);
        let is_cut = parent.1 || !extend(&mut pointer, &key);
        let parent = (pointer.len(), is_cut);
        match key {
            Key::Name(name) if is_parameter => read(name, Place::Parameter, &pointer),
            Key::Name(name) if !KEYWORDS.contains(&name) => read(name, Place::Other, &pointer),
            _ => {}
        }
        match value {
            Value::String(text) => {
                let is_argument = place == Place::Input && matches!(key, Key::Name("name"));
                read(text, if is_argument { Place::Parameter } else { place }, &pointer);
            }
            Value::Array(items) => {
                steps.extend(items.iter().enumerate().rev().map(|(index, value)| Step {
                    value,
                    key: Key::Index(index),
                    parent,
                    place,
                    is_parameter: false,
                }));
            }
            Value::Object(members) => {
                let is_parameter = place == Place::Input && matches!(key, Key::Name("properties"));
                steps.extend(members.iter().rev().map(|(name, value)| {
                    let place = match (&key, name.as_str()) {
                        (Key::Root, "description") => Place::Description,
                        (Key::Root, "inputSchema" | "arguments") => Place::Input,
                        (Key::Root, _) => Place::Other,
                        _ => place,
                    };
                    Step { value, key: Key::Name(name), parent, place, is_parameter }
                }));
            }
            _ => {}
        }
    }
}

fn extend(pointer: &mut String, key: &Key) -> bool {
    let segment = match key {
        Key::Root => return true,
        Key::Name(name) if name.contains(['~', '/']) => &name.replace('~', "~0").replace('/', "~1"),
        Key::Name(name) => *name,
        Key::Index(index) => &index.to_string(),
    };
    let fits = pointer.len() + segment.len() < LONGEST_POINTER;
    if fits {
        pointer.extend(["/", segment]);
    }
    fits
}
