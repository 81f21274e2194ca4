//! Definitions in the form that strict clients demand.
//!
//! The official TypeScript and Python clients refuse a whole list for one wrong field, and with it
//! every server's items. So what is wrong is left out, or replaced where it is required. Unknown
//! fields pass, and pins stay on what the server said.

use trunkline::model::List;
use trunkline::wire::{Object, Raw};

use crate::upstream::ListEntry;

/// The entry's definition, byte for byte unless something is wrong with it.
pub(super) fn listed(list: List, entry: &ListEntry) -> &Raw {
    entry.listed.get_or_init(|| {
        let written = entry.raw.object().unwrap_or_default();
        let (mut definition, invalid) = list.without_invalid_fields(&written);
        let has_filled = fill_required(list, &mut definition, &entry.name);
        if has_filled || !invalid.is_empty() { definition.into() } else { entry.raw.clone() }
    })
}

/// The TypeScript client would hold a tool to the schema of another server's with the same `$id`.
pub(super) fn forget_output_id(definition: &mut Object) {
    if let Some(mut schema) = definition.object("outputSchema")
        && schema.remove("$id").is_some()
    {
        definition.insert("outputSchema", schema);
    }
}

fn fill_required(list: List, definition: &mut Object, name: &str) -> bool {
    match list {
        List::Tools
            if definition.object("inputSchema").is_none_or(|it| it.get("type").is_none()) =>
        {
            definition.edit("inputSchema", |schema| schema.insert("type", "object"));
        }
        List::Resources | List::Templates if definition.get("name").is_none() => {
            definition.insert("name", name);
        }
        _ => return false,
    }
    true
}
