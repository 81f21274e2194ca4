//! The plan's notes on changes that a user may not expect.

use trunkline::AskKind;

use super::GATEWAY;
use super::gateway_entry::GatewayEntry;
use super::gateway_file::GatewayFile;
use super::installed_client::InstalledClient;
use super::plan::PinnedTools;
use crate::clients::Client;
use crate::{TOOL_CAPS, ToolCap, Transport, TrustMode};

/// The notes for the `clients` that are about to be changed.
pub(super) fn consequences(
    clients: &[Client],
    own: &GatewayFile,
    gateway: &GatewayEntry,
    pinned: PinnedTools,
) -> Vec<String> {
    let mut notes = vec![
        "Each client gets every server of trunkline.toml, with tools named SERVER__TOOL."
            .to_owned(),
        "Tools that you allowed or unticked in a client's interface start afresh there.".into(),
    ];
    notes.extend(pins(own));
    for (ask, what) in [(AskKind::Roots, "roots"), (AskKind::Sampling, "sampling")] {
        let asking = own.moved.iter().filter(|(_, it)| it.asks.contains(&ask));
        let names: Vec<_> = asking.map(|(name, _)| &**name).collect();
        if !names.is_empty() {
            let names = names.join(", ");
            notes.push(format!(
                "Their `asks` let these have {what}, as their clients did: {names}."
            ));
        }
    }
    notes.extend(tool_caps(clients, own, pinned));

    let config = &gateway.config;
    for (name, _) in own.moved.iter().filter(|(_, it)| it.is_remote_without_credentials()) {
        notes.push(format!(
            "If {name} needs a sign-in, run: trunkline login {name:?} --config {config:?}"
        ));
    }
    let required = gateway.variables.iter().filter(|(_, is_required)| **is_required);
    let required: Vec<_> = required.map(|(name, _)| name.as_str()).collect();
    if clients.contains(&Client::ClaudeDesktop) && !required.is_empty() {
        notes.push(format!(
            "Claude Desktop lacks your shell's variables. Add to the `env` of its entry {GATEWAY:?}: {}.",
            required.join(", ")
        ));
    }
    if clients.contains(&Client::Zed) {
        notes.push(
            "Zed: a server that another project's .zed/settings.json switches off or replaces will be on there, \
             through the gateway. Only this folder's was read."
                .into(),
        );
    }
    if clients.contains(&Client::Codex) && gateway.has_several_servers {
        notes.push(format!(
            "Codex waits for the gateway, and doesn't start without it: its entry {GATEWAY:?} is \
             `required`. Otherwise one slow server would cost the first turn the tools of all."
        ));
    }
    notes
}

/// The local servers that each of `receivers` will start and didn't before.
pub(super) fn new_processes(receivers: &[&InstalledClient], own: &GatewayFile) -> Vec<String> {
    let served =
        own.config.servers.iter().filter(|it| matches!(it.transport, Transport::Stdio { .. }));
    let mut notes = Vec::new();
    for installed in receivers {
        let served = served.clone().filter(|_| installed.gateway.is_none()).map(|it| &*it.name);
        let names =
            served.chain(own.added().filter(|(_, it)| it.is_local()).map(|(name, _)| &**name));
        let names: Vec<_> = names.filter(|name| installed.server(name).is_none()).collect();
        let (client, listed) = (installed.client.name(), names.join(", "));
        let note = format!("{client} will now start local servers that it didn't have: {listed}.");
        if !names.is_empty() && !notes.contains(&note) {
            notes.push(note);
        }
    }
    if !notes.is_empty() {
        notes.push(format!(
            "Each client starts its own copy of each, even if it never calls it. A server that holds a \
             lock or a port works only for the client that starts first. Move such a server from \
             trunkline.toml back to the client that needs it, or remove the entry {GATEWAY:?} from the others."
        ));
    }
    notes
}

fn pins(own: &GatewayFile) -> Option<String> {
    let on_change = match own.trust_mode() {
        TrustMode::Locked => return None,
        TrustMode::Follow => "Changes are logged.",
        TrustMode::FirstUse => {
            "A tool that is new or changed is withheld until `trunkline trust approve`."
        }
        TrustMode::Keep => {
            "A tool that is reworded goes on under its pinned text. One that is new, or changes \
             otherwise, is withheld until `trunkline trust approve`."
        }
    };
    Some(format!("The gateway pins each server's tools when it first sees them. {on_change}"))
}

/// No server is started for a plan, so tools are counted only where pins or a filter tell.
fn tool_caps(clients: &[Client], own: &GatewayFile, pinned_tools: PinnedTools) -> Vec<String> {
    let lock = own.config.trust.as_ref().and_then(|trust| trust.lock.as_deref());
    let pinned = lock.map(pinned_tools).unwrap_or_default();
    let served = own.config.servers.iter().map(|server| {
        let tools = pinned.get(&server.name);
        let offered = tools.map(|it| it.iter().filter(|tool| server.offers_tool(tool)).count());
        offered.or(server.enabled_tools.as_ref().map(Vec::len))
    });
    let counts: Vec<_> = served.chain(own.added().map(|(_, it)| it.tool_count())).collect();
    let known: usize = counts.iter().flatten().sum();

    let fix = "set `enabled_tools` or `disabled_tools` in trunkline.toml";
    let caps = TOOL_CAPS.iter().filter(|cap| clients.iter().any(|it| it.name() == cap.client));
    let has_uncounted = counts.contains(&None);
    let note = |ToolCap { client, tools, limit }: &ToolCap| match (known > *tools, has_uncounted) {
        (true, _) => Some(format!(
            "{client} would pass its cap on tools: it would get at least {known}, and {limit}. To fit, {fix}."
        )),
        (false, true) => Some(format!(
            "{client} has a cap on tools, and gets those of all servers: {limit}. If `trunkline list` shows more, {fix}."
        )),
        (false, false) => None,
    };
    caps.filter_map(note).collect()
}
