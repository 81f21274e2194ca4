//! What a gateway's pins do to each server, as `doctor` and `list` report it.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use trunkline_config::Config;
use trunkline_gateway::admin::{Review, ReviewItem, UncheckedServer};
use trunkline_gateway::{Gateway, ServerState, ServerStatus};
use trunkline_inspect::doctor::PinEffects;

/// Starts the servers to see, and pins nothing.
pub(crate) async fn preview(config: Config, state: &Path) -> trunkline::Result<Vec<PinEffects>> {
    let review = Review::preview(config.clone(), state).await?;
    Ok(config.servers.iter().map(|server| effects(&review, &server.name)).collect())
}

fn effects(review: &Review, server: &str) -> PinEffects {
    let lines = |is_wanted: fn(&ReviewItem) -> bool| {
        let items = review.items().iter().filter(|item| item.server == server && is_wanted(item));
        items.map(|item| format!("{} {} {}", item.status, item.kind, item.name)).collect()
    };
    let unchecked = review.unchecked().iter().find(|it| it.server == server);
    PinEffects {
        server: server.into(),
        withheld: lines(|item| item.is_withheld),
        kept: lines(|item| item.is_kept),
        unchecked: unchecked.map(|it| it.reason.clone()),
        diff_command: review.command("diff", Some(server)),
    }
}

/// The servers with items that await approval. Warns if another gateway withholds more.
pub(crate) async fn withheld(gateway: Option<&Gateway>) -> Vec<Value> {
    let Some(gateway) = gateway else { return Vec::new() };
    let Ok(review) = Review::within(gateway, Duration::ZERO).await else { return Vec::new() };
    let describe = |own: ServerStatus| {
        let effects = effects(&review, &own.name);
        let (withheld, kept) = (effects.withheld.len(), effects.kept.len());
        let (name, command) = (&own.name, effects.diff_command);
        if withheld > own.withheld {
            tracing::warn!(
                "server {name:?}: another gateway withholds more until approved; see why with `{command}`"
            );
        }
        let report =
            json!({ "server": name, "withheld": withheld, "kept": kept, "command": command });
        (withheld + kept > 0).then_some(report)
    };
    let is_up = |server: &ServerStatus| matches!(server.state, ServerState::Ready { .. });
    gateway.servers().into_iter().filter(is_up).filter_map(describe).collect()
}

pub(crate) fn unchecked_json(servers: &[UncheckedServer]) -> Value {
    servers.iter().map(|it| json!({ "server": it.server, "reason": it.reason })).collect()
}
