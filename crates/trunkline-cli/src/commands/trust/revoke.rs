//! `trunkline trust revoke`.

use serde_json::json;
use trunkline::endpoint::Principal;
use trunkline::wire::{Object, Raw};
use trunkline_gateway::Gateway;
use trunkline_gateway::admin::{PinList, PinnedItem, Selector};

use crate::failure::Failure;
use crate::report::counted;
use crate::terminal;
use crate::terminal::colour::Page;

pub(super) async fn run(
    gateway: &Gateway,
    target: &Selector,
    unknown: Option<Failure>,
    as_json: bool,
) -> Result<(), Failure> {
    let Selector { server, name, .. } = target;
    let pins = PinList::of(gateway).await.map_err(Failure::setup)?;
    // A dropped pin is restored only when it is named.
    let is_selected = |item: &&PinnedItem| {
        target.matches(&item.server, &item.name) && (name.is_some() || item.definition().is_some())
    };
    let items: Vec<_> = pins.items().iter().filter(is_selected).collect();
    if items.is_empty() {
        let named = name.as_ref().map(|name| format!(" named {name:?}")).unwrap_or_default();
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
    page.line(&format!("Revoked {} in {}.", counted(items.len(), "item"), pins.lock().display()));
    page.print()
}
