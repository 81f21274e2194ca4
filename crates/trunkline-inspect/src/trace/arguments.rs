//! Hides the arguments that a tool's schema marks as secret, once a list has shown that schema.

use std::collections::HashMap;

use trunkline::wire::{Object, Raw};
use trunkline_redact::{REDACTED, SecretSchema};

/// Bytes of names and schemas that are kept. Past this, every argument is hidden.
const MAX_BYTES: usize = 32 << 20;

/// The tools that have such marks, from every link: a gateway's client needn't list them itself.
#[derive(Debug, Default)]
pub(super) struct MarkedTools {
    /// By name, and then by the schema's text, since two servers may use one name.
    schemas: HashMap<String, HashMap<String, SecretSchema>>,
    bytes: usize,
}

impl MarkedTools {
    pub(super) fn learn(&mut self, message: &Raw) {
        let results = objects(message).into_iter().filter_map(|it| it.object("result"));
        for tool in results.flat_map(|result| result.objects::<Object>("tools")) {
            let Some((name, schema)) = tool.text("name").zip(tool.get("inputSchema")) else {
                continue;
            };
            let secrets = SecretSchema::of(schema);
            if secrets.is_empty() || self.bytes > MAX_BYTES {
                continue;
            }
            let known = self.schemas.entry(name.to_string()).or_default();
            if known.insert(schema.json().into(), secrets).is_none() {
                self.bytes += name.len() + schema.json().len();
            }
        }
    }

    /// A request, a batch or a model's reply without its marked arguments, and those arguments.
    pub(super) fn hide(&self, mut message: Raw) -> (Raw, Vec<Raw>) {
        let mut hidden = Vec::new();
        if self.schemas.is_empty() {
            return (message, hidden);
        }
        let calls = objects(&message)
            .into_iter()
            .flat_map(|it| it.object("params").into_iter().chain(it.objects::<Object>("calls")));
        for call in calls {
            let name = call.text("name").or_else(|| call.text("tool"));
            let Some((name, arguments)) = name.zip(call.get("arguments")) else { continue };
            let shown = self.hide_arguments(&name, arguments, &mut hidden);
            if shown.json() != arguments.json() {
                let text = message.json().replace(arguments.json(), shown.json());
                message = Raw::parse(&text).unwrap_or_else(|_| REDACTED.into());
            }
        }
        (message, hidden)
    }

    fn hide_arguments(&self, name: &str, arguments: &Raw, hidden: &mut Vec<Raw>) -> Raw {
        // A gateway puts a prefix before the server's own name.
        let own_names = name.char_indices().filter(|(_, it)| !it.is_alphanumeric());
        let own_names = own_names.map(|(at, it)| &name[at + it.len_utf8()..]).take(32);
        let listed = own_names.chain([name]).filter_map(|name| self.schemas.get(name));
        let unknown = (self.bytes > MAX_BYTES).then(SecretSchema::unknown);
        let mut shown = arguments.clone();
        for schema in listed.flat_map(HashMap::values).chain(&unknown) {
            if let Some((rest, secrets)) = schema.hide(&shown) {
                shown = rest;
                hidden.extend(secrets);
            }
        }
        shown
    }
}

/// A message, or those of a batch.
fn objects(message: &Raw) -> Vec<Object> {
    let messages = message.items().unwrap_or_else(|| vec![message.clone()]);
    messages.iter().filter_map(Raw::object).collect()
}
