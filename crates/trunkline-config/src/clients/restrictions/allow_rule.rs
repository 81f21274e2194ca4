//! A client's rule that pre-approves a tool. It stops matching once the gateway renames the tool.

use std::path::Path;

use super::RestrictionReader;
use super::tool_rule::ToolPattern;

pub(crate) struct AllowRule {
    pattern: ToolPattern,
    pub(crate) written: String,
    /// The setting and its file.
    pub(crate) source: String,
    template: Template,
}

/// How the client spells such a rule for the gateway, with `*` in place of the tool.
#[derive(Clone, Copy)]
pub(super) enum Template {
    /// The client takes a `*` as part of a tool's name.
    Wildcard(&'static str),
    /// The client needs each tool's whole name.
    Exact(&'static str),
}

impl RestrictionReader<'_> {
    /// Records a rule that the setting `key` in `file` spells as `written`.
    pub(super) fn allow(
        &mut self,
        pattern: ToolPattern,
        written: &str,
        key: &str,
        file: &Path,
        template: Template,
    ) {
        let source = format!("`{key}` in {}", file.display());
        let rule = AllowRule { pattern, written: written.into(), source, template };
        self.found.allowed_tools.push(rule);
    }

    /// Records each of the `rules` that `parse` understands.
    pub(super) fn allow_each(
        &mut self,
        rules: &[String],
        key: &str,
        file: &Path,
        template: Template,
        parse: impl Fn(&str) -> Option<ToolPattern>,
    ) {
        for (pattern, written) in rules.iter().filter_map(|it| Some((parse(it)?, it))) {
            self.allow(pattern, written, key, file, template);
        }
    }
}

impl AllowRule {
    /// The rule that allows the same tools of `server` behind the gateway, where they have
    /// `prefix`. `None` if this rule isn't about that server, or keeps matching.
    pub(crate) fn replacement(&self, server: &str, prefix: &str) -> Option<String> {
        let (pattern, start) =
            self.pattern.at(server).filter(|_| !self.pattern.survives_renaming())?;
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
        let spell = |text: &str, tool: &str| text.replace('*', &[prefix, tool].concat());
        match self.template {
            Template::Exact(text) if tool.contains('*') => {
                format!("{} for each tool", spell(text, "TOOL"))
            }
            Template::Exact(text) | Template::Wildcard(text) => spell(text, tool),
        }
    }
}
