//! URIs in the merged catalog.

use serde_json::{Value, json};
use trunkline::Error;
use trunkline::model::List;
use trunkline::wire::{Request, code, method};

use crate::config_machine::assert_says;
use crate::fake::Fake;
use crate::user::{User, settled};

async fn read(user: &User, uri: &str) -> Value {
    user.result(method::READ_RESOURCE, json!({ "uri": uri })).await["contents"][0].take()
}

#[tokio::test(start_paused = true)]
async fn one_uri_on_two_servers_stays_reachable_on_both() {
    let first = Fake::new("a", &[]).listing(List::Resources, r#"[{"uri":"file:///x"}]"#);
    let second = Fake::new("b/ü c", &[])
        .listing(List::Resources, r#"[{"uri":"file:///x"},{"uri":"file:///only"}]"#);
    let user = User::of(&settled([first.in_process(), second.in_process()]).await);

    let uris = user.names(List::Resources).await;
    assert_eq!(uris[..2], ["trunkline://a/file:///x", "trunkline://b%2F%C3%BC%20c/file:///x"]);
    assert_eq!(read(&user, &uris[0]).await, json!({ "uri": uris[0], "text": "a got file:///x" }));
    assert_eq!(
        read(&user, &uris[1]).await,
        json!({ "uri": uris[1], "text": "b/ü c got file:///x" })
    );

    let bare = json!({ "uri": "file:///only", "text": "b/ü c got file:///only" });
    assert_eq!(read(&user, "file:///only").await, bare);
    let ambiguous = user.send(Request::read_resource("file:///x")).await.unwrap_err();
    assert_says(ambiguous, &[&uris[0], &uris[1]]);
}

#[tokio::test(start_paused = true)]
async fn a_link_that_no_list_mentions_leads_back_to_its_server() {
    let result = json!({
        "content": [
            { "type": "resource_link", "uri": "tmp://1?a=b#c", "name": "n" },
            { "type": "resource", "resource": { "uri": "ui://chart/index.html", "text": "t" } },
            { "type": "novel", "uri": "tmp://2" },
        ],
        "messages": [{ "role": "user", "content": { "type": "resource_link", "uri": "tmp://3" } }],
        "structuredContent": { "uri": "tmp://4" },
    });
    let fake = Fake::new("s", &["t"]).listing(List::Prompts, r#"[{"name":"t"}]"#);
    let fake = fake.replying(&result.to_string());
    let gateway = settled([Fake::new("other", &[]).in_process(), fake.in_process()]).await;
    let user = User::of(&gateway);

    let mut expected = result.clone();
    expected["resultType"] = "complete".into();
    let alone =
        User::at(&gateway, Some("s")).result(method::CALL_TOOL, json!({ "name": "t" })).await;
    assert_eq!(alone, expected);

    expected["content"][0]["uri"] = "trunkline://s/tmp://1?a=b#c".into();
    expected["content"][1]["resource"]["uri"] = "ui://s/chart/index.html".into();
    expected["messages"][0]["content"]["uri"] = "trunkline://s/tmp://3".into();
    for method in [method::CALL_TOOL, method::GET_PROMPT] {
        assert_eq!(user.result(method, json!({ "name": "s__t" })).await, expected);
    }
    for uri in ["trunkline://s/tmp://1?a=b#c", "ui://s/chart/index.html"] {
        user.send(Request::read_resource(uri)).await.unwrap();
    }
    let reads = fake.requests(method::READ_RESOURCE);
    assert_eq!([reads[0].name(), reads[1].name()], ["tmp://1?a=b#c", "ui://chart/index.html"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_cannot_link_into_another_server() {
    let link = r#"{"content":[{"type":"resource_link","\u0075ri":"trunkline://other/secret"}]}"#;
    let fake = Fake::new("s", &["t"]).replying(link);
    let user = User::of(&settled([Fake::new("other", &[]).in_process(), fake.in_process()]).await);

    let result = user.result(method::CALL_TOOL, json!({ "name": "s__t" })).await;
    assert_eq!(result["content"][0]["uri"], "trunkline://s/trunkline://other/secret");
}

#[tokio::test(start_paused = true)]
async fn templates_and_the_pages_of_tools_carry_the_server() {
    let tools = r#"[{"name":"t","_meta":{"ui":{"resourceUri":"ui:\/\/app","csp":["https://a"]},
        "openai/outputTemplate":"ui://app","note":"see ui://app"}}]"#;
    let fake = Fake::with_tools("s", tools)
        .listing(List::Templates, r#"[{"name":"kb","uriTemplate":"kb://articles/{id}{?v}"}]"#);
    let user = User::of(&settled([fake.in_process()]).await);

    assert_eq!(user.names(List::Templates).await, ["trunkline://s/kb://articles/{id}{?v}"]);
    let meta = json!({
        "ui": { "resourceUri": "ui://s/app", "csp": ["https://a"] },
        "openai/outputTemplate": "ui://s/app",
        "note": "see ui://app",
    });
    assert_eq!(user.result(method::LIST_TOOLS, json!({})).await["tools"][0]["_meta"], meta);
    assert_eq!(read(&user, "ui://s/app").await["text"], "s got ui://app");
}

#[tokio::test(start_paused = true)]
async fn contents_under_other_uris_are_qualified() {
    let fake = Fake::new("s", &[]).replying(r#"{"contents":[{"uri":"dir://a/1","text":""}]}"#);
    let user = User::of(&settled([fake.in_process()]).await);
    assert_eq!(read(&user, "trunkline://s/dir://a").await["uri"], "trunkline://s/dir://a/1");
}

#[tokio::test(start_paused = true)]
async fn a_missing_resource_is_named_as_the_client_spelt_it() {
    let fake = Fake::new("s", &[])
        .answering(async |request, _| Err(Error::unknown_name(request.method(), request.name())));
    let user = User::of(&settled([fake.in_process()]).await);

    for uri in ["trunkline://s/file:///x", "trunkline://nobody/file:///x", "file:///x", "ui://s"] {
        let error = user.send(Request::read_resource(uri)).await.unwrap_err();
        assert_eq!(error.code(), Some(code::INVALID_PARAMS));
        assert_eq!(error.data().unwrap().decode::<Value>().unwrap(), json!({ "uri": uri }));
    }
}
