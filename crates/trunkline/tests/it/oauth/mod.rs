//! The OAuth client, against a provider on loopback.

mod login;
mod provider;
mod storage;

use trunkline::auth::OAuth;
use trunkline::{Error, Outcome};

/// With a browser that follows every redirect, as a user who consents.
fn attended(oauth: OAuth) -> OAuth {
    oauth.browser(|url| async {
        provider::visit(url).await;
        Ok(())
    })
}

/// Every secret of the provider's starts with `secret-`.
#[track_caller]
fn assert_refused(error: Error, words: &str) {
    let shown = format!("{error:?}");
    assert_eq!(error.outcome(), Outcome::Auth, "{shown}");
    assert!(shown.contains(words) && !shown.contains("secret-"), "{shown}");
}
