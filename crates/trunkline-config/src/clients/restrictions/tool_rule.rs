//! A client's rule that denies, confirms or hooks tools, by names such as `mcp__files__read`.

use std::fmt;
use std::path::Path;

use crate::Node;
use crate::wildcard;

/// A name that no rule spells, so only a wildcard matches it.
const ANY_NAME: &str = "\u{1}";

/// What a client puts before a server's name, and between that and a tool's.
pub(super) type Naming = (&'static str, &'static str);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Deny,
    /// A person must confirm each call.
    Ask,
    /// A program of the user's sees each call.
    Hook,
}

/// Which tools a rule is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum ToolPattern {
    /// A pattern of tools' own names, at one server or at all.
    Own { server: Option<String>, tool: String },
    /// A pattern of the client's qualified names, which include the server's.
    Qualified(Naming, String),
}

impl ToolPattern {
    pub(super) fn own(server: &str, tool: &str) -> Self {
        Self::Own { server: (server != "*").then(|| server.into()), tool: tool.into() }
    }

    /// The pattern, and the prefix of each tool's name at `server`. `None` if it is about another
    /// server.
    pub(super) fn at(&self, server: &str) -> Option<(String, String)> {
        match self {
            Self::Own { server: Some(only), .. } if sanitize(only) != sanitize(server) => None,
            Self::Own { tool, .. } => Some((sanitize(tool), String::new())),
            Self::Qualified((prefix, separator), pattern) => {
                // Gemini CLI doesn't repeat its prefix.
                let server =
                    if *prefix == "mcp_" { server.trim_start_matches(prefix) } else { server };
                Some((sanitize(pattern), sanitize(&[prefix, server, separator].concat())))
            }
        }
    }

    /// Whether it starts with a `*`, which also covers the gateway's name and the server's prefix.
    pub(super) fn survives_renaming(&self) -> bool {
        match self {
            Self::Own { server, tool } => server.is_none() && tool.starts_with('*'),
            Self::Qualified((prefix, _), pattern) => {
                pattern.strip_prefix(prefix).unwrap_or(pattern).starts_with('*')
            }
        }
    }

    fn matches(&self, server: &str, tool: &str) -> bool {
        self.at(server)
            .is_some_and(|(pattern, start)| wildcard::matches(&pattern, &(start + &sanitize(tool))))
    }
}

impl fmt::Display for ToolPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Own { server: Some(server), tool } => write!(f, "{tool} of {server}"),
            Self::Own { tool: pattern, .. } | Self::Qualified(_, pattern) => f.write_str(pattern),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ToolRule {
    pub(crate) effect: Effect,
    pattern: ToolPattern,
    /// The tools that a rule of higher priority allows.
    exceptions: Vec<ToolPattern>,
    /// What the client puts before the name that a server has in its file.
    pub(super) server_prefix: String,
    /// The setting and its file.
    pub(crate) source: String,
}

impl ToolRule {
    /// A rule from the setting `key` in `file`.
    pub(super) fn new(effect: Effect, pattern: ToolPattern, key: &str, file: &Path) -> Self {
        Self::with_source(effect, pattern, format!("`{key}` in {}", file.display()))
    }

    pub(super) fn with_source(effect: Effect, pattern: ToolPattern, source: String) -> Self {
        Self { effect, pattern, exceptions: Vec::new(), server_prefix: String::new(), source }
    }

    pub(super) fn except(self, exceptions: Vec<ToolPattern>) -> Self {
        Self { exceptions, ..self }
    }

    /// A rule for each place where `hooks` name tools, in a regular expression or in a script.
    pub(super) fn of_hooks(hooks: Option<&Node>, naming: Naming, file: &Path) -> Vec<Self> {
        let text = hooks.map(|hooks| hooks.to_json().to_string()).unwrap_or_default();
        let (prefix, separator) = naming;
        let rule = |after: &str| {
            let end = after.find(|c: char| !is_name_char(c)).unwrap_or(after.len());
            let (name, rest) = after.split_at(end);
            let is_pattern = rest.starts_with(['.', '*', '(', '[']);
            let pattern = match name {
                "" if rest.starts_with(['(', '[']) => ToolPattern::own("*", "*"),
                "" => return None,
                _ if is_pattern || name.contains(separator) => {
                    ToolPattern::Qualified(naming, format!("{prefix}{name}*"))
                }
                _ => ToolPattern::own(name, "*"),
            };
            Some(Self::with_source(Effect::Hook, pattern, format!("a hook in {}", file.display())))
        };
        let (mut rules, mut rest) = (Vec::new(), &*text);
        while let Some((_, after)) = rest.split_once(prefix) {
            rules.extend(rule(after));
            // The prefix may come again within a name, as in `mcp__git-mcp__push`.
            rest = after.trim_start_matches(is_name_char);
        }
        rules
    }

    pub(crate) fn matches(&self, server: &str, tool: &str) -> bool {
        let server = &[&self.server_prefix, server].concat();
        self.pattern.matches(server, tool)
            && !self.exceptions.iter().any(|exception| exception.matches(server, tool))
    }

    /// Whether it may match some tool of this server.
    pub(crate) fn may_cover(&self, server: &str) -> bool {
        self.pattern.at(&[&self.server_prefix, server].concat()).is_some_and(|(pattern, start)| {
            pattern.starts_with(&start)
                || pattern.split_once('*').is_some_and(|(head, _)| start.starts_with(head))
        })
    }

    pub(crate) fn covers_every_server(&self) -> bool {
        self.may_cover(ANY_NAME)
    }

    pub(crate) fn denies_every_tool_of(&self, server: &str) -> bool {
        self.effect == Effect::Deny && self.matches(server, ANY_NAME)
    }

    /// Whether it still matches once the tools are the gateway's, under names `SERVER__TOOL`.
    pub(crate) fn survives_renaming(&self) -> bool {
        self.pattern.survives_renaming()
            && self.effect != Effect::Hook
            && self.exceptions.is_empty()
    }

    /// The one name that it denies at every server, which `disabled_tools` can say as well.
    pub(crate) fn denied_name(&self) -> Option<&str> {
        let ToolPattern::Own { server: None, tool } = &self.pattern else { return None };
        let is_plain = !tool.contains('*') && self.exceptions.is_empty();
        (is_plain && self.effect == Effect::Deny).then_some(tool)
    }
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-".contains(c)
}

/// Clients replace the characters that a model's API refuses.
fn sanitize(name: &str) -> String {
    name.trim().replace(|c| !is_name_char(c) && c != '*' && !ANY_NAME.contains(c), "_")
}
