//! Visits every string and key of a definition, at any depth, without recursion.

use serde_json::Value;

/// Bytes. A longer pointer stops at an ancestor, so that copying one takes constant time.
const MAX_POINTER_LENGTH: usize = 512;
/// Keys that nearly every definition has, and that say nothing.
const KEYWORDS: [&str; 6] = ["type", "description", "properties", "required", "name", "items"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// The definition's own description, or a server's instructions.
    Description,
    /// The name of a parameter that the model fills in.
    Parameter,
    /// Any other text in `inputSchema` or `arguments`.
    Input,
    Other,
}

struct Pending<'a> {
    value: &'a Value,
    key: Key<'a>,
    /// The length of the parent's pointer, and whether that was cut short.
    parent: (usize, bool),
    role: Role,
    is_parameter: bool,
}

enum Key<'a> {
    Root,
    Name(&'a str),
    Index(usize),
}

/// Calls `read` with each text, its role and its JSON pointer, in document order.
pub(super) fn visit(definition: &Value, mut read: impl FnMut(&str, Role, &str)) {
    let mut pointer = String::new();
    let mut pending = vec![Pending {
        value: definition,
        key: Key::Root,
        parent: (0, false),
        role: Role::Description,
        is_parameter: false,
    }];
    while let Some(Pending { value, key, parent, role, is_parameter }) = pending.pop() {
        pointer.truncate(parent.0);
        let is_cut = parent.1 || !extend(&mut pointer, &key);
        let parent = (pointer.len(), is_cut);
        match key {
            Key::Name(name) if is_parameter => read(name, Role::Parameter, &pointer),
            Key::Name(name) if !KEYWORDS.contains(&name) => read(name, Role::Other, &pointer),
            _ => {}
        }
        match value {
            Value::String(text) => {
                let is_argument = role == Role::Input && matches!(key, Key::Name("name"));
                read(text, if is_argument { Role::Parameter } else { role }, &pointer);
            }
            Value::Array(items) => {
                pending.extend(items.iter().enumerate().rev().map(|(index, value)| Pending {
                    value,
                    key: Key::Index(index),
                    parent,
                    role,
                    is_parameter: false,
                }));
            }
            Value::Object(members) => {
                let is_parameter = role == Role::Input && matches!(key, Key::Name("properties"));
                pending.extend(members.iter().rev().map(|(name, value)| {
                    let role = match (&key, name.as_str()) {
                        (Key::Root, "description") => Role::Description,
                        (Key::Root, "inputSchema" | "arguments") => Role::Input,
                        (Key::Root, _) => Role::Other,
                        _ => role,
                    };
                    Pending { value, key: Key::Name(name), parent, role, is_parameter }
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
    let fits = pointer.len() + segment.len() < MAX_POINTER_LENGTH;
    if fits {
        pointer.extend(["/", segment]);
    }
    fits
}
