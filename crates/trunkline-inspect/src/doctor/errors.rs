//! The errors layer: asks for an unknown method, tool and revision, and checks each error.

use serde_json::json;
use trunkline::wire::{Object, Raw, code, method};

use super::client::{Answer, Client};
use super::handshake::Handshake;
use super::report::{Check, Findings, Layer};
use crate::Status;

const NO_METHOD: &str = "trunkline/no-such-method";
const NO_TOOL: &str = "trunkline_doctor_no_such_tool";
const NO_VERSION: &str = "2999-01-01";

pub(super) async fn check(
    client: &mut Client,
    opened: &Handshake,
    tools: &[Object],
    findings: &mut Findings,
) {
    let answer = client.request_briefly(NO_METHOD, json!({})).await;
    let mut seen = Vec::from_iter(check_error("method", code::METHOD_NOT_FOUND, answer, findings));

    let is_free = tools.iter().all(|tool| tool.text("name").as_deref() != Some(NO_TOOL));
    if !tools.is_empty() && is_free && findings.failed().is_none() {
        let params = json!({ "name": NO_TOOL, "arguments": {} });
        match client.request_briefly(method::CALL_TOOL, params).await {
            // The official SDKs' servers answer this way, and a model can read it.
            Ok(Ok(result)) if result.is_true("isError") => seen.push("tool isError".into()),
            answer => seen.extend(check_error("tool", code::INVALID_PARAMS, answer, findings)),
        }
    }
    if opened.is_modern && findings.failed().is_none() {
        let ours = client.version.replace(NO_VERSION.into());
        let answer = client.request_briefly(method::DISCOVER, json!({})).await;
        client.version = ours;
        seen.extend(check_error("revision", code::UNSUPPORTED_VERSION, answer, findings));
    }
    findings.add(Layer::Errors.pass(format!("Refuses what it doesn't know: {}", seen.join(", "))));
}

/// Returns a short description if the error is the right one, and otherwise adds a finding.
fn check_error(
    what: &str,
    expected: i64,
    answer: Result<Answer, Check>,
    findings: &mut Findings,
) -> Option<String> {
    let advice = format!("Answer an unknown {what} with JSON-RPC error {expected}.");
    let check = match answer {
        Ok(Err(refusal)) if refusal.code == expected => return Some(format!("{what} {expected}")),
        Ok(Err(refusal)) => Layer::Errors
            .warn("code", format!("An unknown {what} gets error {}", refusal.code))
            .evidence([refusal.to_string()]),
        Ok(Ok(result)) => Layer::Errors
            .warn("hidden", format!("An unknown {what} gets a result that reads as success"))
            .evidence([Raw::from(result).json()]),
        Err(check) if check.layer == Layer::Framing => {
            findings.add(check);
            return None;
        }
        // A server may list for anyone, and require authorization for the rest.
        Err(check) if check.layer == Layer::Authorization => {
            let summary = "It gives its lists, and refuses access to other requests";
            let warning = Layer::Authorization.warn("partial", summary).evidence([check.summary]);
            findings.add(warning.evidence(check.evidence).advice(check.advice));
            return Some(format!("{what} behind a sign-in"));
        }
        Err(Check { name, summary, evidence, .. }) => {
            let summary = format!("An unknown {what} gets no JSON-RPC error. {summary}");
            let check = Layer::Errors.warn("unanswered", summary).evidence(evidence);
            match name {
                "exited" => Check { status: Status::Fail, name: "crash", ..check },
                _ => check,
            }
        }
    };
    findings.add(check.advice(advice));
    None
}
