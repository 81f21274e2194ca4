use std::fs;

use trunkline::trace::{Event, Recorder, Side};
use trunkline::{Client, Server};
use trunkline_inspect::trace::{Line, Reader, append_to};

fn events(record: impl FnOnce(&Recorder)) -> Vec<Event> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), "{\"trace\":1,\"cut sh").unwrap();
    let tracer = append_to(file.path()).unwrap();
    tracer.conceal("Bearer walnut-walnut");
    record(&tracer.link("client", "server"));
    let written = fs::read(file.path()).unwrap();
    let events = Reader::new(&written[..]).filter_map(|line| match line.unwrap() {
        Line::Record(record) => Some(record.event),
        _ => None,
    });
    events.collect()
}

fn recorded(text: &str) -> String {
    match events(|link| link.record_bytes(Side::Server, text.as_bytes())).pop() {
        Some(Event::Message(message)) => message.json().into(),
        Some(Event::Text(text)) => text,
        other => format!("{other:?}"),
    }
}

#[test]
fn secrets_are_replaced_and_every_other_byte_stays() {
    let token = format!("ghp_{}", "a".repeat(30));
    for (template, secret) in [
        (r#"{ "n": 1.50e3, "pass\u0077ord" : "@", "s": "\u00e9\\" }"#, "x"),
        (r#"{"credentials":{"user":["@"],"on":true},"after":"x"}"#, "x"),
        (r#"{"env":[{"name":"API_KEY","value":"@"},{"name":"MODE","value":"x"}]}"#, "x"),
        (r#"{"args":["--token","@","x"]}"#, "x"),
        (r#"{"text":"{\"token\": \"@\", \"progressToken\": 1}"}"#, "x"),
        (r#"{"inputResponses":{"login":{"content":{"password":"@"}}}}"#, "x"),
        (r#"{"error":{"message":"@ is wrong"}}"#, "walnut-walnut"),
        (r#"{"tools":[{"description":"Uses @"}]}"#, &token),
        ("connecting to postgres://app:@@db/app", "x"),
        ("grant_type=authorization_code&code=@&code_verifier=@", "x"),
    ] {
        let filled =
            |with: &str| template.replace("@@", "@\0").replace('@', with).replace('\0', "@");
        assert_eq!(recorded(&filled(secret)), filled("[redacted]"));
    }
    assert_eq!(recorded(r#"{"pin":1234}"#), r#"{"pin":"[redacted]"}"#);
}

#[test]
fn what_only_speaks_of_secrets_is_kept() {
    for message in [
        r#"{"_meta":{"progressToken":"abc"},"nextPageToken":"abc","maxTokens":5}"#,
        r#"{"tools":[{"description":"Needs Bearer authentication, as token=abc"}]}"#,
        r#"{"inputSchema":{"properties":{"password":{"type":"string"},"token":{"minLength":8}}}}"#,
        r#"{"inputRequests":{"token":{"method":"elicitation/create"}}}"#,
        r#"{"capabilities":{"extensions":{"a/oauth-client-credentials":{"version":"1"}}}}"#,
        r#"{"error":{"code":-32001,"message":"invalid token: expired"}}"#,
    ] {
        assert_eq!(recorded(message), message);
    }
}

#[test]
fn an_argument_that_a_listed_schema_marks_is_hidden_and_so_is_its_echo() {
    let list = r##"{"id":1,"result":{"tools":[{"name":"set","inputSchema":{
        "properties":{"a":{"$ref":"#/$defs/H%3Cs%3E"},"b":{},"c":{"items":{"writeOnly":true}}},
        "$defs":{"H<s>":{"writeOnly":true}}}},{"name":"bulk_set","inputSchema":{}}]}}"##;
    let later = [
        r#"{"id":5,"params":{"name":"ste","arguments":{"a":"@-1"}}}"#,
        r#"{"id":6,"params":{"name":"set","arguments":{"aa":"@-2","c":"@-3"}}}"#,
        r#"{"id":7,"params":{"name":"set","arguments":"@-4"}}"#,
        r#"{"id":8,"method":"prompts/get","params":{"name":"ste","arguments":{"a":"kept"}}}"#,
        r#"{ "id": 2, "params": {"name":"desk__set","arguments":{"a":"@","b":"kept"}} }"#,
        r#"[{"id":3,"params":{"name":"set","arguments":{"a":"@"}}}]"#,
        r#"{"id":2,"error":{"message":"@ is too weak"}}"#,
        r#"{"id":4,"params":{"name":"bulk_set","arguments":{"a":"kept"}}}"#,
    ];
    let events = events(|link| {
        link.record_bytes(Side::Server, list.as_bytes());
        for message in later {
            link.record_bytes(Side::Client, message.replace('@', "hunter2").as_bytes());
        }
    });
    let redacted = |message: &str| {
        let whole = (1..5).fold(message.to_owned(), |it, n| it.replace(&format!("@-{n}"), "@"));
        whole.replace('@', "[redacted]")
    };
    let messages = events.iter().filter_map(|event| match event {
        Event::Message(message) => Some(message.json()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(messages.skip(1)), later.map(redacted));

    let unlisted = later[0].replace('@', "no tool has a mark");
    assert_eq!(recorded(&unlisted), unlisted);
}

#[test]
fn a_state_has_one_digest_in_every_file() {
    let first = recorded(r#"{"requestState":"sealed"}"#);
    assert!(first.contains("[digest:") && !first.contains("sealed"), "{first}");
    assert_eq!(recorded(r#"{"requestState":"se\u0061led"}"#), first);
    assert_eq!(recorded(&first), first);
    assert_ne!(recorded(r#"{"requestState":"other"}"#), first);
}

#[test]
fn deep_nesting_hides_nothing_from_redaction() {
    let nested =
        |it: &str| format!("{}{{\"token\":\"{it}\"}}{}", "[".repeat(9999), "]".repeat(9999));
    assert_eq!(recorded(&nested("x")), nested("[redacted]"));
}

#[tokio::test]
async fn a_server_in_this_process_is_recorded() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let server = Server::new("demo", "1").tool("ping", "Answers", async || "pong");
    let client = Client::builder(server.into_endpoint().unwrap()).trace(
        &append_to(file.path()).unwrap(),
        "host",
        "demo",
    );
    client
        .connect()
        .await
        .unwrap()
        .call("ping", &trunkline::wire::Raw::parse("{}").unwrap())
        .await
        .unwrap();
    let text = fs::read_to_string(file.path()).unwrap();
    assert!(text.contains(r#""method":"tools/call""#) && text.contains("pong"), "{text}");
}
