//! Arguments are checked before a handler runs, and a refusal names the field.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trunkline::schema::{Schema, typed_argument};
use trunkline::wire::{Raw, Request};
use trunkline::{Args, Limits, Server, Tool};

use super::{Running, failure, fault, request, server, text};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "shown through Debug")]
struct Job {
    copies: u64,
    host: Option<IpAddr>,
    #[serde(default)]
    pages: Vec<Page>,
    paper: Option<Paper>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[expect(dead_code, reason = "shown through Debug")]
struct Page {
    number: u8,
}

#[derive(Debug, Deserialize, JsonSchema)]
enum Paper {
    /// The usual.
    A4,
    /// In North America.
    Letter,
}

fn printer() -> Running {
    server().tool("print", "", async |Args(job): Args<Job>| format!("{job:?}")).into()
}

async fn complaint(arguments: Value) -> String {
    let result = printer().call("print", arguments).await;
    failure(&result, "invalid_arguments").replace("Invalid arguments for print: ", "")
}

fn with_schema(schema: Value) -> Server {
    let tool = Tool::new("t", "").with_input_schema(schema);
    server().tool_with(tool, async |Args(arguments): Args<Value>| arguments.to_string())
}

#[tokio::test]
async fn each_wrong_field_is_named_and_no_value_is_repeated() {
    assert_eq!(complaint(json!({})).await, "`copies` is required");
    assert_eq!(
        complaint(json!({ "copies": "hunter2", "pages": [{ "number": 1 }, {}] })).await,
        r#"`copies` is not of type "integer"; `pages.1.number` is required"#
    );
    assert_eq!(complaint(json!({ "copies": -1 })).await, "`copies` is less than the minimum of 0");
    assert!(complaint(json!({ "copies": 1, "colour": true })).await.contains("'colour'"));
}

#[tokio::test]
async fn a_wrong_choice_is_told_the_right_ones() {
    assert_eq!(
        complaint(json!({ "copies": 1, "paper": "A5" })).await,
        r#"`paper` must be "A4", or `paper` must be "Letter", or `paper` must be of type "null""#
    );
    let days = ["mon", "tue", "wed", "thu", "fri"];
    let schema = json!({ "type": "object", "properties": { "day": { "enum": days } } });
    let result = Running::from(with_schema(schema)).call("t", json!({ "day": "sun" })).await;
    assert!(failure(&result, "invalid_arguments").ends_with(&json!(days).to_string()));
}

#[tokio::test]
async fn what_the_schema_allows_and_the_type_refuses_is_named_too() {
    let host = complaint(json!({ "copies": 1, "host": "printer" })).await;
    assert_eq!(host, "`host`: invalid IP address syntax");
    assert!(complaint(json!({ "copies": 1e30 })).await.starts_with("`copies`: "));
}

#[tokio::test]
async fn a_whole_number_is_an_integer_however_it_is_written() {
    let arguments = Raw::parse(r#"{"copies": 2.0, "pages": [{"number": 3e0}]}"#).unwrap();
    let result = printer().send(Request::call_tool("print", arguments)).await;
    assert_eq!(
        text(&result),
        "Job { copies: 2, host: None, pages: [Page { number: 3 }], paper: None }"
    );
}

#[tokio::test]
async fn absent_arguments_are_an_empty_object() {
    let result = printer().send(request("tools/call", json!({ "name": "print" }))).await;
    assert!(failure(&result, "invalid_arguments").ends_with("`copies` is required"));
}

#[tokio::test]
async fn text_or_a_number_that_rust_cannot_hold_is_refused() {
    for arguments in [r#"{"copies": 1e999}"#, r#"{"copies": 1, "host": "\ud83d"}"#] {
        let call = Request::call_tool("print", Raw::parse(arguments).unwrap());
        failure(&printer().send(call).await, "invalid_arguments");
    }
}

#[tokio::test]
async fn a_flood_of_faults_gets_a_short_answer() {
    let some = complaint(json!({ "copies": 1, "pages": vec![0; 50] })).await;
    assert_eq!(some.matches("`pages.").count(), 10);
    assert!(some.ends_with("; and more"), "{some}");

    let words =
        json!({ "type": "object", "additionalProperties": { "items": { "type": "string" } } });
    let result = Running::from(with_schema(words)).call("t", json!({ "a": vec![0; 50_000] })).await;
    let last = r#"`a.9` is not of type "string"; and more"#;
    assert!(failure(&result, "invalid_arguments").ends_with(last), "{result}");
}

#[cfg(feature = "full-schema")]
#[test]
fn listing_faults_is_bounded_for_a_schema_that_is_not_plain() {
    let fault = |schema: Value, value: Value| {
        let schema = Schema::compile(&schema.into(), &Limits::default()).unwrap();
        assert!(!schema.is_plain());
        schema.check(&value.into()).unwrap_err().to_string()
    };
    let draft = "http://json-schema.org/draft-04/schema#";
    let words = json!({ "$schema": draft, "items": { "type": "string" } });
    assert_eq!(fault(words, json!(vec![0; 50_000])), r#"`0` is not of type "string""#);

    let list = |least| json!({ "type": "array", "minItems": least, "items": { "$ref": "#" } });
    let lists = json!({ "$schema": draft, "anyOf": [list(2), list(3)] });
    let deep = (0..61).fold(json!(0), |inner, _| json!([inner]));
    assert!(fault(lists, deep).ends_with("too large or deep to say where"));
}

#[tokio::test]
async fn a_handler_never_reads_other_arguments_than_were_checked() {
    let schema = json!({ "type": "object", "properties": { "n": { "maximum": 9 } } });
    let running = Running::from(with_schema(schema));
    for (arguments, cause) in [
        (Raw::parse(r#"{"n": 10, "\u006e": 1}"#).unwrap(), "is repeated"),
        (json!({ "n": { "$serde_json::private::RawValue": "10" } }).into(), "is reserved"),
    ] {
        let result = running.send(Request::call_tool("t", arguments)).await;
        assert!(failure(&result, "invalid_arguments").contains(cause), "{result}");
    }
}

#[tokio::test]
async fn a_recursive_type_is_checked_at_any_depth() {
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "op")]
    enum Term {
        One,
        Double { of: Box<Term> },
        Negate { of: Box<Term> },
    }
    fn evaluate(term: Term) -> i64 {
        match term {
            Term::One => 1,
            Term::Double { of } => 2 * evaluate(*of),
            Term::Negate { of } => -evaluate(*of),
        }
    }
    let handler = async |Args(term): Args<Term>| evaluate(term).to_string();
    let running = Running::from(server().tool("evaluate", "", handler));
    let nested =
        |op| (0..61).fold(json!({ "op": op }), |of, _| json!({ "of": of, "op": "Negate" }));
    assert_eq!(text(&running.call("evaluate", nested("One")).await), "-1");
    // Listing the faults of this one would take 2^61 steps.
    let deep = running.call("evaluate", nested("Two")).await;
    assert!(failure(&deep, "invalid_arguments").ends_with("too large or deep to say where"));
    let shallow = running.call("evaluate", json!({ "op": "Negate", "of": { "op": "Two" } })).await;
    assert!(failure(&shallow, "invalid_arguments").contains(r#"`of.op` must be "One""#));
}

#[cfg(feature = "full-schema")]
#[tokio::test]
async fn a_schema_made_at_run_time_is_listed_as_written_and_enforced() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {
            "pair": { "items": [{ "$ref": "#/definitions/count" }], "additionalItems": false },
            "mail": { "type": "string", "format": "email" },
        },
        "definitions": { "count": { "type": "integer", "format": "uint32" } },
    });
    let running = Running::from(with_schema(schema.clone()));
    assert_eq!(running.first_tool().await["inputSchema"], schema);
    let fitting = json!({ "pair": [1], "mail": "formats only annotate" });
    assert_eq!(text(&running.call("t", fitting.clone()).await), fitting.to_string());
    failure(&running.call("t", json!({ "pair": [1, 2] })).await, "invalid_arguments");
}

#[test]
fn a_schema_that_cannot_be_used_names_its_tool() {
    let with_property = |it| with_schema(json!({ "type": "object", "properties": { "a": it } }));
    for property in [
        json!({ "type": "text" }),
        json!({ "pattern": "(" }),
        json!({ "pattern": r"\p{Unknown}" }),
        json!({ "$ref": "#/$defs/missing" }),
    ] {
        let fault = fault(with_property(property));
        assert!(fault.starts_with(r#"tool "t": the schema is unusable: "#), "{fault}");
    }
}

#[test]
fn a_reference_never_reaches_the_disk() {
    let directory = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    let file = directory.join("referenced-schema.json");
    std::fs::write(&file, "{}").unwrap();
    let schema = json!({ "$ref": format!("file://{}", file.display()) });
    assert!(Schema::compile(&schema.into(), &Limits::default()).is_err());
}

#[test]
fn a_schema_past_the_nesting_limit_names_it() {
    let deep = (0..128).fold(json!({}), |inner, _| json!({ "not": inner }));
    let error = Schema::compile(&deep.into(), &Limits::default()).unwrap_err();
    assert!(error.message().contains("limit of 128 levels"), "{error}");
}

#[cfg(feature = "full-schema")]
#[test]
fn a_schema_that_refers_to_itself_is_checked_in_finite_time() {
    let schema = json!({ "allOf": [{ "$ref": "#" }], "required": ["a"] });
    let schema = Schema::compile(&schema.into(), &Limits::default()).unwrap();
    assert!(schema.check(&json!({ "a": 1 }).into()).is_ok());
    assert!(schema.check(&json!({}).into()).is_err());
}

#[test]
fn text_takes_the_type_that_its_property_declares() {
    let schema = json!({
        "properties": {
            "id": { "$ref": "#/$defs/id" },
            "count": { "type": "integer" },
            "level": { "enum": ["1", 2] },
            "circle": { "$ref": "#/properties/circle" },
        },
        "$defs": { "id": { "anyOf": [{ "type": "null" }, { "type": "string" }] } },
    });
    for (property, text, json) in [
        ("id", "42", r#""42""#),
        ("count", "42", "42"),
        ("count", "many", r#""many""#),
        ("level", "1", r#""1""#),
        ("level", "2", "2"),
        ("circle", "[1]", "[1]"),
    ] {
        assert_eq!(typed_argument(&schema, property, text).json(), json, "{property}={text}");
    }
}
