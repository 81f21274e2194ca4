//! Removes from a call's responses what differs between runs or eras, before they are compared.

use std::collections::BTreeMap;

use trunkline::Result;
use trunkline::model::List;
use trunkline::wire::{Object, Raw, Reply, method};

use super::compare::RESERVED;
use crate::protocol::filter_members;

/// Turns a call's rounds into the value that is compared: `{"asks", "result" or "error"}`.
pub(super) fn normalise<'a>(
    method: &str,
    across_eras: bool,
    responses: impl Iterator<Item = &'a Result<Reply>>,
) -> Raw {
    let (mut whole, mut asks) = (Object::new(), Vec::new());
    for response in responses {
        match response {
            Ok(reply) if reply.needs_input() => {
                let round = reply.object("inputRequests").unwrap_or_default();
                asks.extend(round.iter().map(|(_, ask)| normalise_ask(ask)));
            }
            Ok(reply) => whole.insert("result", result(method, across_eras, reply)),
            Err(error) => whole.insert("error", error.to_object()),
        }
    }
    whole.with("asks", Raw::from_iter(asks)).into()
}

fn result(method: &str, across_eras: bool, reply: &Reply) -> Object {
    let mut result = Object::from(reply.clone());
    result.insert_default("resultType", "complete");
    if method != method::DISCOVER {
        result.edit("_meta", without_reserved);
    }
    if across_eras {
        for only_modern in ["ttlMs", "cacheScope", "supportedVersions"] {
            result.remove(only_modern);
        }
    }
    // A cache, such as a gateway's, counts `ttlMs` down.
    for volatile in ["nextCursor", "ttlMs"] {
        if result.remove(volatile).is_some_and(|it| it.json() != "null") {
            result.insert(volatile, "…");
        }
    }
    if let Some(list) = List::of_method(method)
        && let Some(items) = by_name(&result, list)
    {
        result.insert(list.key(), items);
    }
    result
}

/// Keys a list by name, so that one new tool is one difference. `None` unless the names are unique.
fn by_name(result: &Object, list: List) -> Option<Object> {
    let mut named = BTreeMap::new();
    for item in result.get(list.key())?.items()? {
        let name = item.object()?.text(list.identifier())?.into_owned();
        if named.insert(name, item).is_some() {
            return None;
        }
    }
    Some(named.into_iter().collect())
}

pub(super) fn normalise_ask(ask: &Raw) -> Raw {
    let Some(mut ask) = ask.object() else { return ask.clone() };
    ask.edit("params", |params| {
        params.edit("_meta", without_reserved);
        // Older revisions have forms only, and don't say so.
        if params.text("mode").is_some_and(|mode| mode == "form") {
            params.remove("mode");
        }
    });
    ask.into()
}

fn without_reserved(meta: &mut Object) {
    *meta = filter_members(meta, |key, _| !key.starts_with(RESERVED) && key != "progressToken");
}
