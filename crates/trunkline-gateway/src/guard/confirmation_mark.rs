//! The `_meta` mark that tells the policy's `@confirm` elicitation from a server's own.

use trunkline::Ask;
use trunkline::wire::{Object, Reply};

pub(crate) const KEY: &str = "trunkline/policy";

/// Whether an ask (elicitation) from a gateway's endpoint is the policy's `@confirm`.
///
/// A gateway removes the mark from its servers' asks. Any other peer can forge it.
pub fn is_confirmation(ask: &Ask) -> bool {
    ask.params().object("_meta").is_some_and(|meta| meta.get(KEY).is_some())
}

pub(crate) fn mark(ask: Ask) -> Ask {
    ask.with("_meta", Object::new().with(KEY, true))
}

/// Takes the mark off any of the `asks` in a server's reply.
pub(crate) fn unmark(reply: &mut Reply, asks: &[(String, Ask)]) {
    for (key, _) in asks.iter().filter(|(_, ask)| is_confirmation(ask)) {
        reply.edit("inputRequests", |all| {
            let mut ask = all.object(key).unwrap_or_default();
            ask.edit("params", |params| params.edit("_meta", |meta| drop(meta.remove(KEY))));
            all.insert(key.clone(), ask);
        });
    }
}
