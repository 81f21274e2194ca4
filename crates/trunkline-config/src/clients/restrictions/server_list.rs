//! The lists of servers that Claude Code and VS Code allow or deny, by name, command or URL.

use url::{Position, Url};

use super::{ServerIdentity, text};
use crate::wildcard;
use crate::{Fault, Node, Scope};

#[derive(Default)]
pub(super) struct ServerList {
    names: Vec<String>,
    /// Each as one line, since a client's file may have a whole line in `command`.
    commands: Vec<String>,
    urls: Vec<String>,
}

impl ServerList {
    pub(super) fn with(mut self, scope: &Scope<'_>, list: &Node) -> Result<Self, Fault> {
        for item in list.list()? {
            if let Some(command) = item.get("serverCommand") {
                let words: Vec<_> = command.list()?.iter().map(|it| text(scope, it)).collect();
                self.commands.push(words.join(" "));
            }
            if let Some(url) = item.get("serverUrl") {
                self.urls.push(url.text().map(|_| text(scope, url))?);
            }
            if let Some(name) = item.get("serverName") {
                self.names.push(name.text()?.into());
            } else if item.first_of(&["serverCommand", "serverUrl"]).is_none() {
                let help = r#"write each item as {"serverName": "NAME"}, or with `serverCommand` or `serverUrl`"#;
                self.names.push(item.text().map_err(|_| item.invalid(help))?.into());
            }
        }
        Ok(self)
    }

    /// Whether this, as a denylist, blocks the server.
    pub(super) fn denies(&self, server: &ServerIdentity) -> bool {
        let denies_url = |url: &String| {
            let without_query = url.split(['?', '#']).next().unwrap_or(url);
            self.has_url(url)
                || self.has_url(without_query)
                || self.urls.iter().any(|pattern| wildcard::matches(pattern, url))
        };
        self.names.contains(&server.name)
            || self.commands.contains(&server.command.join(" "))
            || server.url.as_ref().is_some_and(denies_url)
    }

    /// Whether this, as an allowlist, admits the server. Its name counts only if the list has no
    /// command for a stdio server, or no URL for a remote one.
    pub(super) fn allows(&self, server: &ServerIdentity) -> bool {
        let by_name = self.names.contains(&server.name);
        let by_command = match self.commands.is_empty() {
            true => by_name,
            false => self.commands.contains(&server.command.join(" ")),
        };
        let by_url = |url: &String| if self.urls.is_empty() { by_name } else { self.has_url(url) };
        match &server.url {
            Some(url) => by_url(url) && (server.command.is_empty() || by_command),
            None => by_command,
        }
    }

    fn has_url(&self, url: &str) -> bool {
        Url::parse(url).is_ok_and(|url| self.urls.iter().any(|pattern| url_matches(&url, pattern)))
    }
}

/// Matches each part separately, so that a `*` in the host can't reach into the path. A pattern
/// without a path matches any.
fn url_matches(url: &Url, pattern: &str) -> bool {
    let Some((scheme, rest)) = pattern.split_once("://") else {
        return wildcard::matches(pattern, url.as_str());
    };
    let (authority, path) = rest.find('/').map_or((rest, "*"), |slash| rest.split_at(slash));
    let authority = authority.to_lowercase().replace(".:", ":");
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    let is_authority = |text: &str| wildcard::matches(authority.trim_end_matches('.'), text);
    wildcard::matches(&scheme.to_lowercase(), url.scheme())
        && (is_authority(&with_port) || (url.port().is_none() && is_authority(host)))
        && wildcard::matches(path, &url[Position::BeforePath..Position::AfterQuery])
}
