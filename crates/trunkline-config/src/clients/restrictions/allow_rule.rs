//! A client's rule that lets a tool run without asking. It stops matching once the tool is the
//! gateway's, under another name.

use std::path::Path;

use super::tool_rule::ToolPattern;

pub(crate) struct AllowRule {
    pattern: ToolPattern,
    pub(crate) written: String,
    /// The setting and its file.
    pub(crate) source: String,
    /// A rule of its kind for the gateway, with `*` for the tool.
    template: &'static str,
    takes_wildcards: bool,
}

impl AllowRule {
    pub(super) fn new(
        pattern: ToolPattern,
        written: &str,
        key: &str,
        file: &Path,
        template: &'static str,
    ) -> Self {
        let source = format!("`{key}` in {}", file.display());
        Self { pattern, written: written.into(), source, template, takes_wildcards: false }
    }

    /// The client takes a `*` as a part of a tool's name.
    pub(super) fn with_wildcards(self) -> Self {
        Self { takes_wildcards: true, ..self }
    }

    /// What allows the same tools of `server` behind the gateway, where `prefix` stands before them.
    /// `None` if the rule isn't about that server, or goes on matching.
    pub(crate) fn replacement(&self, server: &str, prefix: &str) -> Option<String> {
        let (pattern, start) =
            self.pattern.at(server).filter(|_| !self.pattern.outlasts_renaming())?;
        let tool = match &self.pattern {
            ToolPattern::Own { server: None, tool } => return Some(self.spell("SERVER__", tool)),
            ToolPattern::Own { tool, .. } => tool.trim(),
            ToolPattern::Qualified(..) => pattern.strip_prefix(&start).or_else(|| {
                let (head, tail) = pattern.split_at(pattern.find('*')?);
                start.starts_with(head).then_some(tail)
            })?,
        };
        Some(self.spell(prefix, tool))
    }

    fn spell(&self, prefix: &str, tool: &str) -> String {
        let spell = |tool: &str| self.template.replace('*', &[prefix, tool].concat());
        match self.takes_wildcards || !tool.contains('*') {
            true => spell(tool),
            false => format!("{} for each tool", spell("TOOL")),
        }
    }
}
