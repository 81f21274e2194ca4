//! Recognising each SDK's error messages.

use trunkline::Outcome::{InvalidArguments, Protocol, ToolFailed, UnknownTool};

use super::*;

/// How `add` with `{"a": 1}` ended, and whether in doubt, after a list with this type for `a`.
fn verdict(listed: Option<(&str, &str)>, answer: &Value) -> (Outcome, bool) {
    let list = listed.map(|(name, kind)| {
        let tool = json!({"name": name, "inputSchema": {"properties": {"a": {"type": kind}}}});
        lines(&[request(0, "tools/list", json!({})), result(0, json!({"tools": [tool]}))])
    });
    let file = list.unwrap_or_default() + &lines(&[call(1, "add"), answer.clone()]);
    let last = calls(&file).pop().unwrap();
    (last.outcome, last.doubt.is_some())
}

const ABSENT: Option<(&str, &str)> = Some(("other", "number"));
const FITTING: Option<(&str, &str)> = Some(("add", "number"));
const MISFIT: Option<(&str, &str)> = Some(("add", "string"));

#[test]
fn each_sdk_has_its_words_for_an_unknown_tool() {
    let answers = [
        tool_result(1, "MCP error -32602: Tool add not found", true),
        error(1, -32602, "Tool add disabled"),
        tool_result(1, "Unknown tool: add", true),
        tool_result(1, "Unknown tool: 'add'", true),
        error(1, -32602, "unknown tool \"add\""),
        error(1, -32602, "tool not found"),
        error(1, -32602, "Unknown tool: invalid_tool_name"),
    ];
    for answer in &answers {
        assert_eq!(verdict(None, answer), (UnknownTool, false), "{answer}");
        assert_eq!(verdict(ABSENT, answer), (UnknownTool, false), "{answer}");
        assert!(verdict(FITTING, answer).1, "{answer}");
    }
}

#[test]
fn each_sdk_has_its_words_for_bad_arguments() {
    let texts = [
        "MCP error -32602: Input validation error: Invalid arguments for tool add: Expected string",
        "Error executing tool add: 1 validation error for addArguments\na\n  Input should be a string",
        "12 validation errors for call[add]\na",
        "validating \"arguments\": type: 1 has type \"integer\"",
        "failed to deserialize parameters: invalid type",
        "Tool (add) input validation failed: /a: string expected",
    ];
    for answer in texts.iter().flat_map(|text| [tool_result(1, text, true), error(1, -32602, text)])
    {
        assert_eq!(verdict(None, &answer), (InvalidArguments, false), "{answer}");
        assert_eq!(verdict(MISFIT, &answer), (InvalidArguments, false), "{answer}");
        assert_eq!(verdict(FITTING, &answer), (InvalidArguments, true), "{answer}");
    }
}

#[test]
fn vague_words_are_settled_by_the_list_or_left_in_doubt() {
    let masked = tool_result(1, "An error occurred invoking 'add'.", true);
    assert_eq!(verdict(None, &masked), (ToolFailed, true));
    assert_eq!(verdict(MISFIT, &masked), (InvalidArguments, true));
    assert_eq!(verdict(FITTING, &masked), (ToolFailed, false));
    let vague = error(1, -32602, "Invalid params");
    assert_eq!(verdict(None, &vague), (Protocol, true));
    assert_eq!(verdict(ABSENT, &vague), (UnknownTool, false));
    assert_eq!(verdict(MISFIT, &vague), (InvalidArguments, false));
    assert_eq!(
        verdict(ABSENT, &error(1, -32602, "params._meta lacks a version")),
        (Protocol, false)
    );
}

#[test]
fn a_tools_own_failure_is_not_taken_for_a_refusal() {
    let answers = [
        tool_result(1, "add: user not found", true),
        tool_result(1, "Error executing tool add: 1 validation error for Invoice", true),
        error(1, -32602, "Output validation error: Invalid structured content for tool add"),
    ];
    for answer in &answers {
        assert_eq!(verdict(None, answer), (ToolFailed, false), "{answer}");
        assert_eq!(verdict(FITTING, answer), (ToolFailed, false), "{answer}");
    }
}

#[test]
fn part_of_a_list_or_a_list_that_changed_proves_no_absence() {
    let list = request(0, "tools/list", json!({}));
    let changed = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
    let starts = [
        lines(&[list.clone(), result(0, json!({"tools": [], "nextCursor": "2"}))]),
        lines(&[list, result(0, json!({"tools": []})), changed]),
    ];
    for start in starts {
        let file = start + &lines(&[call(1, "add"), error(1, -32602, "No")]);
        assert_eq!(outcomes(&file), [Outcome::Ok, Protocol]);
    }
}
