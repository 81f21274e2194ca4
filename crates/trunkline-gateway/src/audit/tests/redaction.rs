use std::fs;

use serde_json::{Value, json};
use trunkline::Outcome;
use trunkline::wire::Raw;
use trunkline_config::AuditArguments;
use trunkline_redact::SecretSchema;

use super::{Fixture, call};
use crate::audit::CallDetails;

const HIDDEN: &str = "[redacted]";

async fn logged(arguments: &Value, schema: Value) -> Value {
    let fixture = Fixture::new().await;
    let (arguments, secrets) = (Raw::from(arguments), SecretSchema::of(&schema.into()));
    let details =
        CallDetails { arguments: Some(&arguments), secrets: Some(&secrets), ..call("work") };
    fixture.open(|_| {}).await.refusal(&details, Outcome::Denied, "no").await;
    fixture.entries()[0]["arguments"].clone()
}

#[tokio::test]
async fn ordinary_values_stay() {
    let arguments = json!({
        "user": "bob", "max_tokens": 100, "secretary": "Ann", "key": "DESK-42", "author": "Eve",
        "secret_name": "prod/db", "reset_password": true, "bypass": "cache", "ids": [1, 2.5, null],
        "url": "https://example.com:8443/a@b?page=2", "text": "Basic information\non a task-list",
    });
    assert_eq!(logged(&arguments, json!({})).await, arguments);
}

#[tokio::test]
async fn secrets_are_hidden_by_their_name() {
    let with = |secret: &str| {
        json!({
            "password": secret, "newPassword2": secret, "X-Api-Key": secret, "userPin": secret,
            "STRIPE_KEY": secret, "deep": [{ "client_secret": secret, "user": "bob" }], "args": ["--token", secret, "up"],
            "env": [{ "name": "GITHUB_TOKEN", "value": secret }],
        })
    };
    assert_eq!(logged(&with("hunter2"), json!({})).await, with(HIDDEN));
}

#[tokio::test]
async fn secrets_are_hidden_by_the_schema() {
    let schema = json!({
        "properties": { "a": { "format": "password" }, "b": { "items": { "$ref": "#/$defs/b" } }, "c": {} },
        "$defs": { "b": { "anyOf": [{ "$ref": "#/$defs/b" }, { "properties": { "c": { "writeOnly": true }, "d": {} } }] } },
    });
    let with =
        |secret: &str| json!({ "a": secret, "b": [{ "c": secret, "d": "kept" }], "c": "kept" });
    assert_eq!(logged(&with("hunter2"), schema).await, with(HIDDEN));
}

/// G8.
#[tokio::test]
async fn a_mark_counts_behind_every_reference_and_branch() {
    let mark = json!({ "writeOnly": true });
    let named = json!({ "$anchor": "fixed", "$dynamicAnchor": "moving", "writeOnly": true });
    let defined = json!({
        "Hidden<string>": mark, "a/b": named, "other": { "$id": "other.json", "not": mark },
    });
    let references = [
        "#/$defs/Hidden%3Cstring%3E",
        "#/$defs/a~1b",
        "#fixed",
        "root.json#fixed",
        "other.json",
        // These can't be followed.
        "#/$defs/gone",
        "https://example.org/remote.json",
    ];
    let mut members = references.map(|it| json!({ "$ref": it })).to_vec();
    members.push(json!({ "$dynamicRef": "#moving" }));
    members.extend(["allOf", "anyOf", "oneOf"].map(|it| json!({ it: [{}, mark] })));
    members.extend(["if", "then", "else"].map(|it| json!({ it: mark })));
    members.push(json!({ "anyOf": Vec::from_iter((0..2000).map(|it| json!({ "const": it }))) }));
    let objects = members.iter().map(|it| json!({ "properties": { "a": it } })).chain([
        json!({ "properties": { "a": {} }, "patternProperties": { "^a$": mark } }),
        json!({ "properties": { "A": mark } }),
        json!({ "dependentSchemas": { "b": { "properties": { "a": mark } } } }),
        json!({ "properties": { "b": {} }, "additionalProperties": mark }),
        json!({ "properties": { "b": {} }, "unevaluatedProperties": mark }),
    ]);
    for mut schema in objects {
        (schema["$id"], schema["$defs"]) =
            (json!("https://example.com/root.json"), defined.clone());
        schema["properties"]["b"] = json!({});
        let logged = logged(&json!({ "a": "hunter2", "b": "kept" }), schema.clone()).await;
        assert_eq!(logged, json!({ "a": HIDDEN, "b": "kept" }), "{schema}");
    }
    for list in [
        json!({ "items": [{}], "additionalItems": mark }),
        json!({ "prefixItems": [{}], "unevaluatedItems": mark }),
    ] {
        let logged =
            logged(&json!({ "a": ["kept", "hunter2"] }), json!({ "properties": { "a": list } }))
                .await;
        assert_eq!(logged, json!({ "a": ["kept", HIDDEN] }));
    }
    for root in [mark, json!({ "$ref": "remote.json" })] {
        assert_eq!(logged(&json!({ "a": "hunter2" }), root).await, json!({ "a": HIDDEN }));
    }
}

/// G8.
#[tokio::test]
async fn a_secret_in_the_wrong_shape_or_under_the_wrong_name_is_hidden() {
    let mark = json!({ "type": "string", "writeOnly": true });
    let (db, text) = (json!({ "$ref": "#/$defs/db" }), json!({ "type": "string" }));
    let schema = json!({
        "properties": {
            "v": mark, "user": text, "db": db, "keys": { "type": "array", "items": mark },
            "dbs": { "additionalProperties": db }, "options": { "type": "object" },
        },
        "additionalProperties": text,
        "$defs": { "db": { "properties": { "x": mark, "host": text, "replica": db } } },
    });
    for (name, value) in [
        ("db", json!(r#"{"x":"hunter2"}"#)),
        ("db", json!([{ "x": "hunter2" }])),
        ("db", json!(123_456)),
        ("keys", json!("hunter2")),
        ("keys", json!({ "hunter2": true })),
        ("dbs", json!(["hunter2"])),
        ("user", json!({ "v": "hunter2" })),
        ("vv", json!("hunter2")),
        ("bd", json!({ "x": "hunter2" })),
    ] {
        let logged = logged(&json!({ name: value }), schema.clone()).await;
        assert_eq!(logged, json!({ name: HIDDEN }), "{value}");
    }
    for arguments in [json!(r#"{"v":"hunter2"}"#), json!([{ "v": "hunter2" }])] {
        assert_eq!(logged(&arguments, schema.clone()).await, HIDDEN);
    }
    let with = |secret: &str| {
        json!({
            "user": "bob", "options": { "any": ["kept"] }, "keys": [secret], "other": true,
            "db": { "host": "kept", "y": secret, "replica": secret },
            "dbs": { "one": { "host": "kept", "x": secret }, "two": secret },
        })
    };
    assert_eq!(logged(&with("hunter2"), schema).await, with(HIDDEN));
}

/// G8.
#[tokio::test]
async fn a_reason_quotes_no_part_of_a_misshapen_secret() {
    let schema = json!({ "properties": { "keys": { "items": { "writeOnly": true } } } });
    let secrets = SecretSchema::of(&schema.into());
    for keys in [json!({ "hunter2": 1 }), json!(r#"["hunter2"]"#), json!({ "a": ["hunter2"] })] {
        let (fixture, arguments) = (Fixture::new().await, json!({ "keys": keys }).into());
        let details =
            CallDetails { arguments: Some(&arguments), secrets: Some(&secrets), ..call("work") };
        let reason = "`keys`: 'hunter2' was unexpected";
        fixture.open(|_| {}).await.refusal(&details, Outcome::InvalidArguments, reason).await;
        assert_eq!(fixture.entries()[0]["reason"], reason.replace("hunter2", HIDDEN));
    }
}

#[tokio::test]
async fn secrets_are_hidden_by_their_shape() {
    let (texts, expected): (Vec<_>, Vec<_>) = [
        ("use Bearer § now", "abc123def456"),
        ("curl -H 'Authorization: §' x", "Basic dXNlcjpwYXNz"),
        ("id §, then", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln"),
        ("-----BEGIN RSA PRIVATE KEY-----§-----END RSA PRIVATE KEY-----", "\nMIIB\nOgIB\n"),
        ("postgres://app:§@db/main", "p@ss"),
        ("https://example.com/?access_token=§&page=2", "abc"),
        ("set {\"password\": §}", "\"two words\""),
        ("{\"user\": {\"pin\": \"§\"}}", "abc"),
        ("https://example.com/callback?code=§&state=1", "abc"),
        ("mysql --password § db", "abc"),
        ("password: §", "abc"),
        ("with §.", &format!("ghp_{}", "a1".repeat(18))),
        ("§", &format!("trunkline_{}", "0f".repeat(32))),
    ]
    .iter()
    .map(|(text, secret)| (text.replace('§', secret), text.replace('§', HIDDEN)))
    .unzip();
    assert_eq!(logged(&json!({ "texts": texts }), json!({})).await, json!({ "texts": expected }));
}

#[tokio::test]
async fn bulk_is_cut_and_pushes_no_short_value_out() {
    let long = "é".repeat(100_000);
    let deep = (0..100).fold(json!("core"), |inner, _| json!([inner]));
    let across = format!("{} Bearer abc123def456", "x".repeat(1012));
    let arguments = json!({
        "a": format!("{long}1"), "b": format!("{long}2"), "across": across, "deep": deep,
        "many": vec!["y".repeat(500); 100], "user": "bob",
    });
    let logged = logged(&arguments, json!({})).await;
    assert!(logged["a"].as_str().unwrap().contains("é[cut: 200001 bytes, digest "));
    assert_ne!(logged["a"], logged["b"]);
    assert!(logged["across"].as_str().unwrap().contains("Bearer [redacted][cut"));
    assert_eq!(logged["user"], "bob");
    assert!(logged.to_string().len() < 16 * 1024);
}

#[tokio::test]
async fn no_secret_gets_in_through_a_uri_or_a_reason() {
    for mode in [AuditArguments::Redacted, AuditArguments::Digest] {
        let fixture = Fixture::new().await;
        let audit = fixture.open(|it| it.arguments = mode).await;
        let arguments = json!({ "user": "robert", "password": "hunter2" }).into();
        let details =
            CallDetails { arguments: Some(&arguments), ..call("db://app:hunter3@host/table") };
        let reason = r#"password: "hunter2" is too short for "robert""#;
        audit.refusal(&details, Outcome::InvalidArguments, reason).await;

        let file = fs::read_to_string(&fixture.files()[0]).unwrap();
        assert!(!file.contains("hunter") && file.contains("is too short"), "{file}");
        let is_digest = mode == AuditArguments::Digest;
        assert_eq!(file.contains("robert"), !is_digest, "{file}");
        assert_eq!(fixture.entries()[0]["digest"].is_string(), is_digest);
    }
}
