//! Compares what a client got through the gateway with what it got directly.

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde_json::Value;

use super::table::{Call, Expected};

/// Fails unless the gateway lists what the server does, and that has a tool.
pub(super) fn lists(direct: &Value, gateway: &Value, varies: &[Regex]) -> Result<()> {
    let has_tools = direct["tools"].as_array().is_some_and(|tools| !tools.is_empty());
    ensure!(has_tools, "directly it lists no tools: {}", excerpt(direct));
    ensure_same(direct, gateway, varies)
}

/// Fails unless the direct result is as the table expects, and the gateway's is the same, or
/// differs as the table says.
pub(super) fn results(
    call: &Call,
    direct: &Value,
    gateway: &Value,
    varies: &[Regex],
) -> Result<()> {
    ensure_expected(&call.direct, direct).context("directly")?;
    let same = ensure_same(direct, gateway, varies);
    let Some(difference) = &call.gateway else { return same };
    ensure!(same.is_err(), "no difference, though the table has {:?}", difference.reason);
    ensure_expected(&difference.expected, gateway).context("through the gateway")
}

/// Takes the server's name out of what the catalog listed or returned.
pub(super) fn undo_catalog_names(seen: &mut Value, server: &str) -> Result<()> {
    let text = seen
        .to_string()
        .replace(&format!(r#""name":"{server}__"#), r#""name":""#)
        .replace(&format!(r#""trunkline://{server}/"#), "\"")
        .replace(&format!(r#""ui://{server}/"#), r#""ui://"#);
    *seen = serde_json::from_str(&text)?;
    if let Some(Value::String(instructions)) = seen.get_mut("instructions")
        && instructions.starts_with(&format!("## Server \"{server}\""))
        && let Some((_heading, own)) = instructions.split_once("\n\n")
    {
        *instructions = own.to_owned();
    }
    Ok(())
}

/// The gateway speaks the client's revision, and the server may not. This takes out the fields that
/// depend on that.
pub(super) fn drop_revision_fields(seen: &mut Value, is_modern: bool) {
    let Some(seen) = seen.as_object_mut() else { return };
    if let Some(Value::Object(meta)) = seen.get_mut("_meta") {
        meta.remove("io.modelcontextprotocol/serverInfo");
    }
    seen.retain(|key, value| match key.as_str() {
        "ttlMs" | "cacheScope" => false,
        "_meta" => value.as_object().is_none_or(|meta| !meta.is_empty()),
        _ => true,
    });
    if is_modern && let Some(Value::Array(tools)) = seen.get_mut("tools") {
        for tool in tools.iter_mut().filter_map(Value::as_object_mut) {
            tool.remove("execution");
        }
    }
}

fn ensure_expected(expected: &Expected, result: &Value) -> Result<()> {
    let failed = result["isError"] == true || result["error"].is_object();
    let (fits, text) = match expected {
        Expected::Gives(text) => (!failed, text),
        Expected::Fails(text) => (failed, text),
    };
    ensure!(fits && has_text(result, text), "expected {expected:?}, got {}", excerpt(result));
    Ok(())
}

fn has_text(value: &Value, text: &str) -> bool {
    match value {
        Value::String(it) => !text.is_empty() && it.contains(text),
        Value::Array(items) => items.iter().any(|it| has_text(it, text)),
        Value::Object(members) => members.values().any(|it| has_text(it, text)),
        _ => false,
    }
}

/// The error names the first place where the two differ.
fn ensure_same(direct: &Value, gateway: &Value, varies: &[Regex]) -> Result<()> {
    let masked = |value: &Value| {
        varies.iter().fold(value.to_string(), |text, it| it.replace_all(&text, "…").into_owned())
    };
    match (direct, gateway) {
        (Value::Object(ours), Value::Object(theirs)) => {
            for key in ours.keys().chain(theirs.keys().filter(|key| !ours.contains_key(*key))) {
                match (ours.get(key), theirs.get(key)) {
                    (Some(a), Some(b)) => ensure_same(a, b, varies).with_context(|| key.clone())?,
                    _ => bail!("only one has {key:?}{}", both(direct, gateway)),
                }
            }
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            for (index, (a, b)) in ours.iter().zip(theirs).enumerate() {
                ensure_same(a, b, varies).with_context(|| format!("[{index}]"))?;
            }
            let (a, b) = (ours.len(), theirs.len());
            ensure!(a == b, "{a} items became {b}{}", both(direct, gateway));
        }
        _ => ensure!(masked(direct) == masked(gateway), "differs{}", both(direct, gateway)),
    }
    Ok(())
}

fn both(direct: &Value, gateway: &Value) -> String {
    format!("\n  direct:  {}\n  gateway: {}", excerpt(direct), excerpt(gateway))
}

fn excerpt(value: &Value) -> String {
    value.to_string().chars().take(500).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn passes(call: Value, direct: &Value, gateway: &Value) -> bool {
        let varies = [Regex::new("[0-9]+ ms").unwrap()];
        results(&serde_json::from_value(call).unwrap(), direct, gateway, &varies).is_ok()
    }

    fn text(text: &str) -> Value {
        json!({ "content": [{ "type": "text", "text": text }] })
    }

    #[test]
    fn two_sides_that_list_nothing_do_not_pass() {
        for seen in [json!({ "tools": [] }), json!({ "error": { "message": "closed" } })] {
            assert!(lists(&seen, &seen, &[]).is_err());
        }
    }

    #[test]
    fn a_lost_added_or_changed_part_of_a_list_fails() {
        let direct = json!({ "tools": [{ "name": "a", "title": null }, { "name": "b" }] });
        assert!(lists(&direct, &direct, &[]).is_ok());
        for tools in [
            json!([{ "name": "a", "title": null }]),
            json!([{ "name": "a" }, { "name": "b" }]),
            json!([{ "name": "a", "title": null }, { "name": "b", "title": "B" }]),
            json!([{ "name": "a", "title": null }, { "name": "c" }]),
        ] {
            assert!(lists(&direct, &json!({ "tools": tools }), &[]).is_err(), "{tools}");
        }
    }

    #[test]
    fn equal_results_pass_only_if_they_are_what_was_expected() {
        let call = || json!({ "tool": "add", "gives": "42" });
        assert!(passes(call(), &text("42 in 3 ms"), &text("42 in 14 ms")));
        assert!(!passes(call(), &text("42"), &text("42 and more")));
        assert!(!passes(call(), &text("41"), &text("41")));
        let failure = json!({ "error": { "message": "42" } });
        assert!(!passes(call(), &failure, &failure));
    }

    #[test]
    fn a_stated_difference_must_occur_as_stated() {
        let call =
            || json!({ "tool": "add", "gives": "4", "gateway": { "gives": "42", "reason": "" } });
        assert!(passes(call(), &text("41"), &text("42")));
        assert!(!passes(call(), &text("42"), &text("42")));
        assert!(!passes(call(), &text("41"), &text("43")));
    }
}
