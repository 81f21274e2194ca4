//! `trunkline trust revoke`.

use serde_json::json;
use trunkline::endpoint::Principal;
use trunkline::wire::{Object, Raw};
use trunkline_gateway::Gateway;
use trunkline_gateway::admin::{PinList, PinnedItem};

use super::Target;
use crate::failure::Failure;
use crate::terminal;
use crate::terminal::colour::Page;

pub(super) async fn run(
    gateway: &Gateway,
    (server, name): Target<'_>,
    unknown: Option<Failure>,
    as_json: bool,
) -> Result<(), Failure> {
    let pins = PinList::of(gateway).await.map_err(Failure::setup)?;
    // A pin that was dropped comes back only by its name.
    let is_meant = |item: &&PinnedItem| {
        item.server == server && name.map_or(item.definition().is_some(), |it| item.name == it)
    };
    let items: Vec<_> = pins.items().iter().filter(is_meant).collect();
    if items.is_empty() {
        let named = name.map(|name| format!(" named {name:?}")).unwrap_or_default();
        let message = format!("server {server:?} has no pin{named}");
        let help = "`trunkline trust status` lists the names";
        return Err(unknown.unwrap_or_else(|| Failure::usage(message, help)));
    }
    pins.revoke(&items, &Principal::local()).await.map_err(Failure::setup)?;

    if as_json {
        let describe = |it: &&PinnedItem| {
            let (kind, restored) = (it.kind.to_string(), it.has_earlier_pin());
            json!({ "server": it.server, "name": it.name, "kind": kind, "restored": restored })
        };
        let items = Raw::from_iter(items.iter().map(describe));
        return terminal::print_json(Object::new().with("items", items));
    }
    let mut page = Page::default();
    for item in &items {
        let now = if item.has_earlier_pin() { "has its earlier pin again" } else { "has no pin" };
        page.line(&format!("{} {server}/{} {now}", item.kind, item.name));
    }
    let plural = if items.len() == 1 { "" } else { "s" };
    page.line(&format!("Revoked {} item{plural} in {}.", items.len(), pins.lock().display()));
    page.print()
}
