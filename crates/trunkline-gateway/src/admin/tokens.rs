//! Issuing and revoking tokens, with an audit event for each. [`Store::tokens`] lists them.

use std::time::Duration;

use trunkline::Result;

use crate::audit::Audit;
use crate::store::{Store, Token};

/// [`Store::create_token`], audited as `token_created`.
pub async fn create(
    store: &Store,
    audit: &Audit,
    user: &str,
    groups: &[String],
    lifetime: Option<Duration>,
) -> Result<(Token, String)> {
    let (token, secret) = store.create_token(user, groups, lifetime).await?;
    audit.event("token_created", token.to_object()).await;
    Ok((token, secret))
}

/// [`Store::revoke_token`], audited as one `token_revoked` for each token.
pub async fn revoke(store: &Store, audit: &Audit, which: &str) -> Result<Vec<Token>> {
    let revoked = store.revoke_token(which).await?;
    for token in &revoked {
        audit.event("token_revoked", token.to_object()).await;
    }
    Ok(revoked)
}
