//! The summary of a turn, built from the host's records so that the model can't hide a failure.

use trunkline::wire::{Object, Raw};
use trunkline::{Error, Outcome};
use trunkline_host::{CallRecord, ChatTurn, Usage};

use super::user::preview;
use crate::report;
use crate::terminal::colour::{Colour, Page};
use crate::terminal::line_prefix;

/// How much of a failure's text is shown. `--json` has more.
const MAX_DETAIL_BYTES: usize = 600;

/// The calls that failed, and that no later call made up for.
pub(super) fn failures(turn: &ChatTurn) -> Page {
    let mut page = Page::default();
    for CallRecord { call, outcome, detail, .. } in turn.failures() {
        let (start, rest) = detail.split_at(detail.floor_char_boundary(MAX_DETAIL_BYTES));
        let words = start.split_whitespace().collect::<Vec<_>>().join(" ");
        let detail = if rest.is_empty() { words } else { words + "…" };
        for line in [
            format!("This call did not succeed: {}", preview(call)),
            format!("  outcome: {outcome}"),
            format!("  detail:  {detail}"),
            format!("  advice:  {}", outcome.advice()),
        ] {
            line_prefix::add_line(&mut page, Colour::Red, &line);
        }
    }
    page
}

pub(super) fn json(
    answer: Result<&str, &Error>,
    model_calls: usize,
    calls: &[CallRecord],
    usage: Usage,
) -> Object {
    let usage =
        serde_json::json!({ "input": usage.input, "cached": usage.cached, "output": usage.output });
    let failures = calls.iter().filter(|it| it.outcome != Outcome::Ok && !it.is_corrected);
    let report = Object::new()
        .with("answer", serde_json::json!(answer.ok()))
        .with("model_calls", serde_json::json!(model_calls))
        .with("calls", calls.iter().map(call_json).collect::<Raw>())
        .with("failures", failures.map(call_json).collect::<Raw>())
        .with("usage", usage);
    match answer {
        Ok(_) => report,
        Err(error) => {
            let mut failure = report::failure_json(error);
            // An outcome's advice is about tools.
            failure.remove("advice");
            report.with("error", failure)
        }
    }
}

fn call_json(CallRecord { call, outcome, detail, .. }: &CallRecord) -> Object {
    let object = Object::new()
        .with("server", call.server.as_str())
        .with("tool", call.tool.as_str())
        .with("arguments", call.arguments.clone())
        .with("outcome", outcome.as_str());
    match outcome {
        Outcome::Ok => object,
        _ => object.with("detail", detail.as_str()).with("advice", outcome.advice()),
    }
}
