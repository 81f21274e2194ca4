use serde_json::{Value, json};
use trunkline::wire::Raw;
use trunkline::work;
use trunkline_redact::command::mask_arguments;
use trunkline_redact::names::is_secret_setting;
use trunkline_redact::{Quotable, Redactor, SecretSchema, TextKind};

#[test]
fn a_known_value_is_hidden_in_every_spelling() {
    let mut redactor = Redactor::default();
    redactor.known().add("p@ss \"wörd\"/1", "${KEY}");
    redactor.known().add("abcdefgh", "***");
    redactor.known().add("efghijkl", "***");
    for (text, shown) in [
        ("a p@ss \"wörd\"/1 b", "a ${KEY} b"),
        (r#"a p@ss \"wörd\"/1 b"#, "a ${KEY} b"),
        ("p%40ss%20%22w%C3%B6rd%22%2F1", "${KEY}"),
        ("p%40ss+%22w%C3%B6rd%22%2F1", "${KEY}"),
        ("cut at abcdefg…", "cut at ***…"),
        ("overlap abcdefghijkl.", "overlap ***."),
        ("token=p%40ss+%22w%C3%B6rd%22%2F1", "token=${KEY}"),
    ] {
        assert_eq!(redactor.text(text, TextKind::Data), shown);
    }
}

#[test]
fn a_private_key_is_hidden_on_each_of_its_lines() {
    let redactor = Redactor::default();
    let body = format!("[db] {}", "MIIB+/0a".repeat(8));
    let lines =
        ["-----BEGIN EC PRIVATE KEY-----", &body, "AbCd", "-----END EC PRIVATE KEY-----", "done"];
    let shown = lines.map(|line| redactor.line(line));
    assert_eq!(shown[1..], ["[db] [redacted]", "[redacted]", lines[3], "done"]);
}

#[test]
fn a_setting_is_secret_by_any_word_of_its_name() {
    for name in ["SECRET_KEY_BASE", "X-Goog-Key", "--keyfile", "GITHUB_PAT", "--pass", "OAUTH_ID"] {
        assert!(is_secret_setting(name), "{name}");
    }
    for name in ["GIT_AUTHOR_NAME", "TOKENIZERS_PARALLELISM", "--keywords", "PATH"] {
        assert!(!is_secret_setting(name), "{name}");
    }
}

#[test]
fn a_command_line_loses_its_secrets() {
    let token = format!("ghp_{}", "a".repeat(30));
    let words = ["--pass", "a", "--db=pg://ada:b@host", &token, "KEY=c", "--port", "80"];
    let shown = mask_arguments(&words.map(String::from)).join(" ");
    assert_eq!(shown, "--pass *** --db=pg://ada:***@host *** KEY=*** --port 80");
}

#[test]
fn no_name_in_a_tools_arguments_is_taken_for_the_protocols() {
    let with = |secret: &str| {
        json!({ "params": { "arguments": {
            "capabilities": { "password": secret },
            "instructions": format!("use token={secret}"),
            "message": format!("password: {secret}"),
            "env": [{ "value": secret, "name": "API_KEY" }, { "value": "kept", "name": "MODE" }],
        } } })
    };
    let shown = Redactor::default().message(with("hunter2").into());
    assert_eq!(shown.decode::<Value>().unwrap(), with("[redacted]"));
}

/// G8.
#[test]
fn a_mark_is_found_however_the_schemas_text_spells_it() {
    let schema = Raw::parse(r#"{"properties": {"a": {"write\u004fnly": true}, "b": {}}}"#).unwrap();
    let (shown, _) = SecretSchema::of(&schema).hide(&json!({ "a": 1, "b": 2 }).into()).unwrap();
    assert_eq!(shown.json(), r#"{"a":"[redacted]","b":2}"#);
}

#[test]
fn the_texts_of_an_object_of_any_width_are_collected() {
    let last = r#" "last" : [ "hunter\u0032" , { "pin" : -1234 } , "[\"inner\"]" ] "#;
    let mut texts = Quotable::default();
    texts.add_with_names(
        &Raw::parse(&format!("{{{}{last}}}", r#""a":{},"#.repeat(10_001))).unwrap(),
    );
    assert_eq!(texts.texts(), ["hunter2", "-1234", r#"["inner"]"#, "inner", "last"]);
}

#[test]
fn a_large_schema_is_not_read_on_a_serving_thread() {
    let schema =
        json!({ "properties": { "a": { "writeOnly": true, "enum": vec![0; 50_000] }, "b": {} } });
    let (schema, arguments) = (SecretSchema::of(&schema.into()), json!({ "a": 1, "b": 2 }).into());
    let shown = || schema.hide(&arguments).unwrap().0.json().to_owned();
    assert_eq!(work::try_inline(shown), None);
    assert_eq!(shown(), r#"{"a":"[redacted]","b":2}"#);
    assert_eq!(work::try_inline(shown), Some(shown()));
}
