//! URL elicitation in the terminal. The address is shown, and never opened or fetched.

use trunkline::{Answer, Ask};
use url::Url;

use crate::terminal::{self, escape};

/// `None` if the user declines.
pub(super) async fn confirm(ask: &Ask) -> Option<Answer> {
    let address = ask.params().text("url").unwrap_or_default();
    terminal::note(&format!("  address: {}", escape::line(&address)));
    let url = Url::parse(&address).ok();
    let host = url.as_ref().and_then(Url::host_str).unwrap_or("none");
    terminal::note(&format!("  host:    {host}"));
    if host.split('.').any(|label| label.starts_with("xn--")) {
        terminal::note("  warning: the host's name has letters that may imitate another's");
    }
    if url.as_ref().is_none_or(|url| url.scheme() != "https") {
        terminal::note("  warning: this is not an https address");
    }
    let prompt = "If you trust it, open it yourself. Done, and continue? [y/N] ";
    (terminal::choose(prompt, &["yes", "no"], "no").await? == "yes").then(Answer::accept)
}
