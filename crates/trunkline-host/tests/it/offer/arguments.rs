use serde_json::{Value, json};
use trunkline::Outcome;
use trunkline_host::Provider;

use super::{object, offer};

fn schema() -> Value {
    let point = json!({ "$ref": "#/$defs/point" });
    let mut schema = object(json!({
        "at": point,
        "maybe": { "anyOf": [point, { "type": "null" }] },
        "path": { "type": "array", "items": point },
        "either": { "anyOf": [point, { "type": "string" }] },
        "text": { "type": "string" },
        "code": { "type": "string", "pattern": "^[A-Z]+$" },
        "any": {},
    }));
    schema["$defs"] = json!({ "point": object(json!({ "x": { "type": "number" } })) });
    schema
}

fn sent(written: &str) -> String {
    offer(schema(), Provider::Ollama).arguments("it", written).unwrap().json().into()
}

fn refusal(written: &str) -> String {
    let error = offer(schema(), Provider::Ollama).arguments("it", written).unwrap_err();
    assert_eq!(error.outcome(), Outcome::InvalidArguments);
    error.message().into()
}

#[test]
fn f31_json_in_a_string_is_decoded_where_no_string_is_allowed() {
    assert_eq!(sent(r#"{"at":" {\"x\":1}"}"#), r#"{"at":{"x":1}}"#);
    assert_eq!(sent(r#"{"maybe":"{\"x\":1}"}"#), r#"{"maybe":{"x":1}}"#);
    assert_eq!(sent(r#"{"path":"[\"{}\",{}]"}"#), r#"{"path":[{},{}]}"#);
    assert_eq!(sent(r#""{\"text\":\"a\"}""#), r#"{"text":"a"}"#);
    assert!(refusal(r#"{"at":"{\"x\":\"one\"}"}"#).contains("`at.x`"));
}

#[test]
fn json_in_a_string_gets_the_servers_own_names_back() {
    let inner = object(json!({ "$top": { "type": "integer" } }));
    let offer = offer(object(json!({ "query": inner })), Provider::OpenAi);
    let sent = offer.arguments("it", r#"{"query":"{\"_top\":\"5\"}"}"#).unwrap();
    assert_eq!(sent.json(), r#"{"query":{"$top":5}}"#);
}

#[test]
fn f31_a_string_stays_one_where_it_is_allowed() {
    assert_eq!(
        sent(r#"{"at":"{}","either":"{}","text":"{}","any":"{}","other":"{}"}"#),
        r#"{"at":{},"either":"{}","text":"{}","any":"{}","other":"{}"}"#
    );
}

#[test]
fn null_stays_null_and_numbers_stay_as_written() {
    let written = r#"{"maybe":null,"text":"null","any":[null,12345678901234567890123,1.10,1e2]}"#;
    assert_eq!(sent(written), written);
    assert_eq!(sent(r#"{"text":null}"#), r#"{"text":null}"#);
}

#[test]
fn a_rule_that_the_provider_was_not_given_still_holds() {
    let refusal = refusal(r#"{"code":"abc"}"#);
    assert!(refusal.contains("`code`") && refusal.contains("^[A-Z]+$"), "{refusal}");
}

#[test]
fn no_arguments_are_an_empty_object() {
    for written in ["", " \n", "null", "\n{ } "] {
        assert_eq!(sent(written), "{}");
    }
}

#[test]
fn broken_json_is_answered_with_where_it_broke_and_what_to_do() {
    for written in [r#"{"text":"a"#, "{'text':'a'}", "{}{}", r#"{"any":NaN}"#] {
        let refusal = refusal(written);
        assert!(refusal.contains("not valid JSON") && refusal.contains("column"), "{refusal}");
        assert!(refusal.ends_with("Call the tool again with one complete JSON object"));
    }
    for written in ["[]", "5", r#""text""#] {
        assert!(refusal(written).contains("not a JSON object"));
    }
}

#[test]
fn a_key_is_given_once_however_it_is_spelled() {
    assert_eq!(refusal(r#"{"text":5,"te\u0078t":"a"}"#), "`text` is given twice");
    assert_eq!(refusal(r#"{"any":[{"a":1,"a":2}]}"#), "`a` is given twice");
    let renamed = offer(object(json!({ "$top": {} })), Provider::OpenAi);
    let error = renamed.arguments("it", r#"{"$top":1,"_top":2}"#).unwrap_err();
    assert_eq!(error.message(), "`$top` is given twice");
}

#[test]
fn arguments_nested_past_the_limit_are_refused() {
    let written = format!(r#"{{"any":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
    assert_eq!(refusal(&written), "the arguments nest more than 128 levels");
}

#[test]
fn a_schema_that_refers_to_itself_in_place_still_gives_a_verdict() {
    let mut schema = object(json!({ "p": { "$ref": "#/$defs/p" } }));
    schema["$defs"] = json!({ "p": { "type": "object", "allOf": [{ "$ref": "#/$defs/p" }] } });
    let offer = offer(schema, Provider::OpenAi);
    assert_eq!(offer.arguments("it", r#"{"p":"{}"}"#).unwrap().json(), r#"{"p":{}}"#);
    assert!(offer.arguments("it", r#"{"p":1}"#).is_err());
}
