//! How much of a model's context the catalog takes, by a rule of thumb.

use std::cmp::Reverse;

use serde_json::Value;
use trunkline::wire::Object;

use super::report::{Check, Layer, counted};

const BYTES_PER_TOKEN: usize = 4;
const WINDOW: usize = 200_000;
const MOST_TOKENS: usize = WINDOW / 10;
/// What the providers that have a limit take in one request.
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
        total as f64 * 100.0 / WINDOW as f64,
        WINDOW / 1000,
    );
    let advice = "Shorten the largest, or offer fewer with `enabled_tools` in trunkline.toml.";
    let passed = MAX_TOOLS.iter().filter(|(most, _)| tools.len() > *most);
    let passed: String =
        passed.map(|(most, api)| format!(". {api} takes {most} tools at most")).collect();
    let check = if !passed.is_empty() {
        let summary = summary + &passed;
        Layer::Context.warn("many-tools", summary).advising(advice)
    } else if total > MOST_TOKENS {
        Layer::Context.warn("large", summary).advising(advice)
    } else {
        Layer::Context.pass(summary)
    };
    let largest = sizes.iter().take(LARGEST_SHOWN).map(|(tokens, name)| format!("{name} {tokens}"));
    let largest = largest.collect::<Vec<_>>().join(", ");
    check.showing((!tools.is_empty()).then(|| format!("largest: {largest}")))
}

/// Of the parts that a model is shown, without the server's own spacing.
fn tokens(tool: &Object) -> usize {
    let parts = ["name", "description", "inputSchema"].into_iter().filter_map(|key| tool.get(key));
    let sizes =
        parts.map(|it| it.decode::<Value>().map_or(it.json().len(), |it| it.to_string().len()));
    sizes.sum::<usize>().div_ceil(BYTES_PER_TOKEN)
}
