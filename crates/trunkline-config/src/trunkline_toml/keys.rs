//! Refuses unknown keys in a section of `trunkline.toml`, and suggests what was meant.

use super::{audit, auth, console, fleet, limits, policy, server, trust};
use crate::variables::inheritance::WITHHOLD_KEY;
use crate::{Fault, Node};

pub(super) struct Section {
    pub(super) place: &'static str,
    pub(super) known: &'static [&'static str],
}

pub(super) const TOP: Section = Section {
    place: "at the top of the file, before any [section]",
    known: &[
        "listen",
        "public_url",
        "allowed_origins",
        "import",
        WITHHOLD_KEY,
        "lenient",
        "servers",
        "limits",
        "policy",
        "auth",
        "tls",
        "audit",
        "trust",
        "store",
        "fleet",
        "console",
        "metrics",
    ],
};

const SECTIONS: &[Section] = &[
    TOP,
    limits::LIMITS,
    server::SERVER,
    auth::AUTH,
    auth::OIDC,
    auth::TLS,
    audit::AUDIT,
    policy::POLICY,
    trust::TRUST,
    fleet::STORE,
    fleet::FLEET,
    fleet::METRICS,
    console::CONSOLE,
];

/// Clients' names for our keys. The nearest spelling would mislead: `includeTools` is as near to
/// `disabled_tools` as to `enabled_tools`.
const SYNONYMS: [(&str, &str); 9] = [
    ("mcpServers", "servers"),
    ("mcp_servers", "servers"),
    ("includeTools", "enabled_tools"),
    ("excludeTools", "disabled_tools"),
    ("httpUrl", "url"),
    ("http_headers", "headers"),
    ("tool_timeout_sec", "timeout"),
    ("cmd", "command"),
    ("port", "listen"),
];

impl Section {
    /// The members of `table`, if this section takes them all.
    pub(super) fn check<'a>(&self, table: &'a Node) -> Result<&'a [Node], Fault> {
        let members = table.table()?;
        let unknown = members.iter().find(|member| !self.has(&member.key));
        unknown.map_or(Ok(members), |node| Err(self.unknown(node)))
    }

    pub(super) fn unknown(&self, node: &Node) -> Fault {
        node.key_fault(format!("unknown key {}", node.label()), self.advice(&node.key))
    }

    fn has(&self, key: &str) -> bool {
        self.known.contains(&key)
    }

    fn advice(&self, key: &str) -> String {
        if let Some(home) = SECTIONS.iter().find(|section| section.has(key)) {
            return format!("it belongs {}", home.place);
        }
        match key {
            "disabled" if self.has("enabled") => "write `enabled = false`".into(),
            "type" if self.has("url") => "remove it; `command` or `url` decides the type".into(),
            _ => match self.nearest(key) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("the keys here are {}", self.known.join(", ")),
            },
        }
    }

    fn nearest(&self, key: &str) -> Option<&'static str> {
        let synonym = SYNONYMS.iter().find(|(theirs, ours)| *theirs == key && self.has(ours));
        synonym.map(|(_, ours)| *ours).or_else(|| {
            let key = key.to_ascii_lowercase();
            (self.known.iter())
                .map(|known| (strsim::jaro_winkler(&key, known), *known))
                .filter(|(likeness, _)| *likeness > 0.75)
                .max_by(|a, b| a.0.total_cmp(&b.0))
                .map(|(_, known)| known)
        })
    }
}

pub(crate) fn is_key(word: &str) -> bool {
    SECTIONS.iter().any(|section| section.has(word))
}
