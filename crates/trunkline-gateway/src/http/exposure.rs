//! Refuses, or warns about, listening beyond loopback with unsafe settings.

use trunkline::{Error, Outcome, Result};

use crate::config::Config;

pub(super) fn check(config: &Config) -> Result<()> {
    let Config { listen, auth, public_url, .. } = config;
    let refused = |why: &str, help: &str| {
        let message = format!("refusing to listen on {listen}: {why}");
        Err(Error::new(Outcome::Denied, message).with_detail("help", help))
    };
    if listen.ip().to_canonical().is_loopback() {
        return Ok(());
    }
    if !auth.is_required() && !config.anonymous {
        let help = format!(
            "listen on 127.0.0.1:{}, or under [auth] in trunkline.toml set `tokens = true`, or \
             `anonymous = true` to let anyone in",
            listen.port()
        );
        return refused("anyone who can reach it could call every tool, with no sign-in", &help);
    }
    if let Some(oidc) = auth.oidc.as_ref().filter(|_| public_url.is_none())
        && listen.ip().is_unspecified()
    {
        let help = "set public_url to the URL that clients use";
        if oidc.audience.is_none() {
            return refused("nothing says which audience its tokens have", help);
        }
        tracing::warn!("clients on other machines can't find where to sign in: {help}");
    }
    let is_proxied = public_url.as_ref().is_some_and(|url| url.starts_with("https:"));
    if auth.is_required() && config.tls.is_none() && !is_proxied {
        tracing::warn!(
            "tokens will cross the network unencrypted: add [tls], or a proxy with https"
        );
    }
    Ok(())
}
