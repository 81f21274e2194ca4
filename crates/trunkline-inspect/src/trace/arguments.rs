//! Hides the arguments that a tool's schema marks as secret, once a list has shown that schema.

use std::collections::HashMap;

use trunkline::wire::{Object, Raw, method};
use trunkline_redact::{Quotable, REDACTED, SecretSchema};

use crate::protocol::unbatch;

/// Bytes of names and schemas that are kept. Past this, every argument is hidden.
const MAX_BYTES: usize = 32 << 20;
/// How many gateways may each have put a prefix before a tool's own name.
const MAX_PREFIXES: usize = 32;

/// The tools of every link: a gateway's client needn't list them itself.
#[derive(Debug, Default)]
pub(super) struct ListedTools {
    /// For each name, the schemas that have marks, by their text. Two servers may use one name.
    schemas: HashMap<String, HashMap<String, SecretSchema>>,
    has_marks: bool,
    bytes: usize,
}

impl ListedTools {
    pub(super) fn learn(&mut self, message: &Raw) {
        let results = objects(message).into_iter().filter_map(|it| it.object("result"));
        for tool in results.flat_map(|result| result.objects::<Object>("tools")) {
            let Some((name, schema)) = tool.text("name").zip(tool.get("inputSchema")) else {
                continue;
            };
            let secrets = SecretSchema::of(schema);
            self.has_marks |= !secrets.is_empty();
            if self.bytes > MAX_BYTES {
                continue;
            }
            let known = self.schemas.entry(name.to_string()).or_insert_with(|| {
                self.bytes += name.len() + size_of::<(String, HashMap<(), ()>)>();
                HashMap::new()
            });
            if !secrets.is_empty() && known.insert(schema.json().into(), secrets).is_none() {
                self.bytes += schema.json().len();
            }
        }
    }

    /// Redacts the secret arguments in a request, a batch or a model's reply, and returns them too.
    pub(super) fn hide(&self, mut message: Raw) -> (Raw, Quotable) {
        let mut hidden = Quotable::default();
        if !self.has_marks {
            return (message, hidden);
        }
        let calls = objects(&message).into_iter().flat_map(|it| {
            let is_other = it.text("method").is_some_and(|it| it == method::GET_PROMPT);
            let params = it.object("params").filter(|_| !is_other);
            params.into_iter().chain(it.objects::<Object>("calls"))
        });
        for call in calls {
            let Some(arguments) = call.get("arguments") else { continue };
            let name = call.text("name").or_else(|| call.text("tool")).unwrap_or_default();
            let shown = self.hide_arguments(&name, arguments, &mut hidden);
            if shown.json() != arguments.json() {
                let text = message.json().replace(arguments.json(), shown.json());
                message = Raw::parse(&text).unwrap_or_else(|_| REDACTED.into());
            }
        }
        (message, hidden)
    }

    fn hide_arguments(&self, name: &str, arguments: &Raw, hidden: &mut Quotable) -> Raw {
        let own_names = name.rmatch_indices("__").map(|(at, it)| &name[at + it.len()..]);
        let names = own_names.take(MAX_PREFIXES).chain([name]);
        let listed: Vec<_> = names.filter_map(|name| self.schemas.get(name)).collect();
        let mut shown = arguments.clone();
        for schema in listed.iter().flat_map(|it| it.values()) {
            if let Some((rest, secrets)) = schema.hide(&shown) {
                shown = rest;
                secrets.iter().for_each(|secret| hidden.add(secret));
            }
        }
        // It may be a misspelt tool with secrets. Most values are ordinary, so may show elsewhere.
        if listed.is_empty() || self.bytes > MAX_BYTES {
            return SecretSchema::unknown().hide(&shown).map_or(shown, |(rest, _)| rest);
        }
        shown
    }
}

/// A message, or those of a batch.
fn objects(message: &Raw) -> Vec<Object> {
    unbatch(message).iter().filter_map(Raw::object).collect()
}
