//! The bearer token of `--token`, or else of the environment, and where the latter may go.

use std::env;

use trunkline::http::is_loopback;
use url::Url;

use crate::failure::Failure;
use crate::settings::{self, State};
use crate::terminal;

pub(crate) const VARIABLE: &str = "TRUNKLINE_TOKEN";
pub(crate) const URL_VARIABLE: &str = "TRUNKLINE_TOKEN_URL";

pub(crate) fn find(flag: Option<&str>) -> Option<String> {
    let token = flag.map(str::to_owned).or_else(|| env::var(VARIABLE).ok())?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// Why the variable's token must not go to `url`, if so. People export it for one gateway and then
/// forget that it is set.
pub(super) fn reason_to_withhold(url: &Url, state: &State) -> Result<Option<String>, Failure> {
    let reason = match named_url()? {
        Some(named) if named.origin() == url.origin() => return Ok(None),
        Some(named) => format!("it is for {}", named.origin().ascii_serialization()),
        None => match settings::load_or_default(None, state) {
            Ok(config) if config.is_own_origin(url) => return Ok(None),
            Ok(config) => {
                let gateway = config.public_url.unwrap_or_else(|| config.listen.to_string());
                format!("it is for the gateway at {gateway}")
            }
            Err(_) => "the configuration that says where it goes can't be read".into(),
        },
    };
    let origin = url.origin().ascii_serialization();
    Ok(Some(format!(
        "{VARIABLE} wasn't sent, since {reason}. If it is this server's, set {URL_VARIABLE}={origin}; \
         or give this server's token with --token"
    )))
}

fn named_url() -> Result<Option<Url>, Failure> {
    let Some(text) = env::var_os(URL_VARIABLE).filter(|it| !it.is_empty()) else { return Ok(None) };
    let url = text.to_str().and_then(|text| Url::parse(text).ok());
    // The value isn't repeated: it may be the token, in the wrong variable.
    url.filter(|url| matches!(url.scheme(), "http" | "https")).map(Some).ok_or_else(|| {
        let help = format!("set it to the server that {VARIABLE} is for: https://mcp.example.com");
        Failure::usage(format!("{URL_VARIABLE} is not an http or https URL"), help)
    })
}

/// Warns when the token leaves the machine unencrypted, or for a gateway named by a file that was
/// only found: in a cloned folder, that file may be someone else's.
pub(super) fn announce(url: &Url, state: &State) -> Result<(), Failure> {
    if is_loopback(url) {
        return Ok(());
    }
    let origin = url.origin().ascii_serialization();
    if named_url()?.is_none()
        && let Some(file) = settings::find(None, state)?
    {
        terminal::note_on_terminal(&format!(
            "Sending {VARIABLE} to {origin}, the gateway that {file:?} names"
        ));
    }
    if url.scheme() == "http" {
        terminal::note(&format!("warning: {VARIABLE} is sent unencrypted to {origin}; use https"));
    }
    Ok(())
}
