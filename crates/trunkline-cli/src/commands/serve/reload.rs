//! Reading the configuration again on SIGHUP.

use std::convert::Infallible;

use trunkline_config::Config;
use trunkline_gateway::{Gateway, Reloaded};

use crate::failure::Failure;
use crate::signals::Hangups;

pub(super) async fn on_hangup(
    mut hangups: Hangups,
    gateway: &Gateway,
    read: impl Fn() -> Result<Config, Failure>,
) -> Infallible {
    loop {
        hangups.next().await;
        let reloading = async { gateway.reload(read()?).await.map_err(Failure::setup) };
        match reloading.await {
            Ok(Reloaded { added, changed, removed, .. }) => {
                crate::session::log_config_warnings(gateway);
                tracing::info!(
                    "reloaded the configuration: added {added:?}, changed {changed:?}, removed {removed:?}"
                );
            }
            Err(failure) => {
                let reason = failure.explained().0.unwrap_or_default();
                tracing::error!("the last good configuration stays in force: {reason}");
            }
        }
    }
}
