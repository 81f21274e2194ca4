//! Which keys each section of `trunkline.toml` takes, and what to say about any other.

use crate::error::Fault;
use crate::node::Node;
use crate::variables::WITHHOLD_KEY;

pub(super) struct Section {
    place: &'static str,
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

pub(super) const SERVER: Section = Section {
    place: "under [servers.NAME]",
    known: &[
        "command",
        "args",
        "env",
        "inherit_env",
        "env_vars",
        "cwd",
        "url",
        "headers",
        "oauth",
        "enabled",
        "prefix",
        "enabled_tools",
        "disabled_tools",
        "asks",
        "shared",
        "sessions",
        "era",
        "trust",
        "validate",
        "methods",
        "apps",
        "timeout",
        "max_time",
        "startup_timeout",
        "concurrent_calls",
    ],
};

pub(super) const OAUTH: Section = Section {
    place: "in a server's `oauth`",
    known: &["client_id", "client_secret", "grant", "scopes", "issuer", "redirect_uri"],
};

pub(super) const LIMITS: Section = Section {
    place: "under [limits]",
    known: &[
        "message_size",
        "nesting",
        "concurrent_calls",
        "list_pages",
        "list_items",
        "ask_rounds",
        "state_lifetime",
        "approval_lifetime",
        "header_timeout",
        "header_size",
        "concurrent_requests",
        "subscriptions",
        "connections",
        "receive_memory",
        "send_memory",
        "drain_timeout",
        "legacy_sessions",
        "session_idle",
        "rate",
    ],
};

pub(super) const AUTH: Section =
    Section { place: "under [auth]", known: &["anonymous", "tokens", "oidc"] };

pub(super) const OIDC: Section = Section {
    place: "under [auth.oidc]",
    known: &["issuer", "audience", "user_claim", "groups_claim", "scopes"],
};

pub(super) const TLS: Section = Section { place: "under [tls]", known: &["cert", "key"] };

pub(super) const POLICY: Section = Section { place: "under [policy]", known: &["file", "mode"] };

pub(super) const AUDIT: Section =
    Section { place: "under [audit]", known: &["arguments", "sync", "file_size"] };

pub(super) const TRUST: Section = Section { place: "under [trust]", known: &["mode", "lock"] };

pub(super) const STORE: Section = Section { place: "under [store]", known: &["url"] };

pub(super) const FLEET: Section = Section { place: "under [fleet]", known: &["advertise"] };

pub(super) const METRICS: Section = Section { place: "under [metrics]", known: &["listen"] };

pub(super) const CONSOLE: Section = Section {
    place: "under [console]",
    known: &["operators", "client_id", "client_secret", "session_lifetime", "logs"],
};

const SECTIONS: [Section; 13] =
    [TOP, LIMITS, SERVER, AUTH, OIDC, TLS, AUDIT, POLICY, TRUST, STORE, FLEET, METRICS, CONSOLE];

/// What clients call our keys. The nearest spelling would mislead: `includeTools` is as near to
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
        match members.iter().find(|member| !self.known.contains(&&*member.key)) {
            None => Ok(members),
            Some(node) => {
                Err(node.key_fault(format!("unknown key {}", node.label()), self.advice(&node.key)))
            }
        }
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

pub(super) fn not_enforced(node: &Node) -> Fault {
    node.key_fault(
        format!("this build doesn't enforce {} yet", node.label()),
        "remove it; the gateway won't start with a setting that it would ignore",
    )
}

pub(crate) fn is_key(word: &str) -> bool {
    SECTIONS.iter().any(|section| section.has(word))
}
