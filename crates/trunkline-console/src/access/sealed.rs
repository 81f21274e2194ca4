//! Sealed, expiring values that a browser brings back. One is the one-time link, which signs in the
//! owner of a gateway that has no `[auth]`.

use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;
use trunkline::Result;
use trunkline_gateway::store::random_hex;
use trunkline_gateway::{CONSOLE_PATH, Identity, State};

const PURPOSE: &str = "console link";
const LIFETIME: Duration = Duration::from_secs(3600);

/// A link that signs in whoever opens it first, within an hour, as an operator named `local`.
/// A gateway with `[auth]` refuses it.
pub fn one_time_link(state: &State, identity: &Identity) -> Result<String> {
    let link = seal(state, PURPOSE, &random_hex::<16>()?, LIFETIME)?;
    Ok(format!("{}{CONSOLE_PATH}/enter/{link}", identity.base_url()))
}

/// Uses the link up. False if it is invalid, expired or already used.
pub(super) async fn redeem_link(state: &State, link: &str) -> Result<bool> {
    let nonce = open::<String>(state, PURPOSE, link);
    match nonce.and_then(|nonce| u128::from_str_radix(&nonce, 16).ok()) {
        Some(nonce) => state.store().consume_nonce(&nonce.to_be_bytes(), LIFETIME).await,
        None => Ok(false),
    }
}

/// Seals a value for a browser to bring back within `lifetime`, to any instance.
pub(crate) fn seal(
    state: &State,
    purpose: &str,
    content: &impl Serialize,
    lifetime: Duration,
) -> Result<String> {
    let content = serde_json::json!((seconds(SystemTime::now() + lifetime), content));
    state.sealer().seal(purpose.as_bytes(), content.to_string().as_bytes())
}

pub(crate) fn open<T: DeserializeOwned>(state: &State, purpose: &str, sealed: &str) -> Option<T> {
    let opened = state.sealer().open(purpose.as_bytes(), sealed)?;
    let (expiry, content): (u64, T) = serde_json::from_slice(&opened).ok()?;
    (seconds(SystemTime::now()) < expiry).then_some(content)
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}
