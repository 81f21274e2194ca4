//! What a gateway's pins do to each server, as `doctor` and `list` report it.

use std::path::Path;

use trunkline_config::Config;
use trunkline_gateway::admin::{Review, ReviewItem};
use trunkline_inspect::doctor::PinEffects;

/// Starts the servers to see, and pins nothing.
pub(crate) async fn preview(config: Config, state: &Path) -> trunkline::Result<Vec<PinEffects>> {
    let review = Review::preview(config.clone(), state).await?;
    Ok(config.servers.iter().map(|server| effects(&review, &server.name)).collect())
}

pub(crate) fn effects(review: &Review, server: &str) -> PinEffects {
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
