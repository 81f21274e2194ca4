//! The context layer: estimates how many tokens of a model's context the tools take.

use std::cmp::Reverse;

use serde_json::Value;
use trunkline::wire::Object;

use super::report::{Check, Layer};
use crate::text::counted;

const BYTES_PER_TOKEN: usize = 4;
const CONTEXT_WINDOW: usize = 200_000;
const MAX_TOKENS: usize = CONTEXT_WINDOW / 10;
/// The most tools that each of these APIs accepts in one request.
const MAX_TOOLS: [(usize, &str); 2] = [(128, "OpenAI's Chat Completions"), (512, "Gemini")];
const LARGEST_SHOWN: usize = 3;

pub(super) fn check(tools: &[Object], instructions: &str) -> Check {
    let mut sizes: Vec<_> =
        tools.iter().map(|tool| (tokens(tool), tool.text("name").unwrap_or_default())).collect();
    sizes.sort_by_key(|(tokens, _)| Reverse(*tokens));
    let own = instructions.len().div_ceil(BYTES_PER_TOKEN);
    let total = own + sizes.iter().map(|(tokens, _)| tokens).sum::<usize>();
    let summary = format!(
        "An estimated {total} tokens for {}{}, or {:.1}% of a {}k context",
        counted(tools.len(), "tool"),
        if own > 0 { " and the instructions" } else { "" },
        total as f64 * 100.0 / CONTEXT_WINDOW as f64,
        CONTEXT_WINDOW / 1000,
    );
    let advice = "Shorten the largest, or offer fewer with `enabled_tools` in trunkline.toml.";
    let passed = MAX_TOOLS.iter().filter(|(most, _)| tools.len() > *most);
    let passed: String =
        passed.map(|(most, api)| format!(". {api} takes {most} tools at most")).collect();
    let check = if !passed.is_empty() {
        Layer::Context.warn("many-tools", summary + &passed).advice(advice)
    } else if total > MAX_TOKENS {
        Layer::Context.warn("large", summary).advice(advice)
    } else {
        Layer::Context.pass(summary)
    };
    let largest = sizes.iter().take(LARGEST_SHOWN).map(|(tokens, name)| format!("{name} {tokens}"));
    let largest = largest.collect::<Vec<_>>().join(", ");
    check.evidence((!tools.is_empty()).then(|| format!("largest: {largest}")))
}

/// Counts only what a model is shown, without the server's whitespace.
fn tokens(tool: &Object) -> usize {
    let parts = ["name", "description", "inputSchema"].into_iter().filter_map(|key| tool.get(key));
    let sizes =
        parts.map(|it| it.decode::<Value>().map_or(it.json().len(), |it| it.to_string().len()));
    sizes.sum::<usize>().div_ceil(BYTES_PER_TOKEN)
}
