//! Names, filters, lists and warnings.

use serde_json::json;
use trunkline::model::List;
use trunkline::wire::{code, method};
use trunkline::{Error, Outcome};

use crate::config_machine::assert_says;
use crate::fake::Fake;
use crate::user::{User, configure, pass, request, settled, start};

#[tokio::test(start_paused = true)]
async fn servers_are_merged_in_the_order_of_the_configuration_whichever_answers_first() {
    let slow = Fake::new("z", &["b", "a"]).slow_at(method::DISCOVER, 2);
    let quick = Fake::new("my server", &["a"]).listing(List::Prompts, r#"[{"name":"greet"}]"#);
    let gateway = start(configure([slow.in_process(), quick.in_process()])).await;
    let user = User::of(&gateway);

    assert_eq!(user.tools().await, ["z__b", "z__a", "my_server__a"]);
    assert_eq!(user.names(List::Prompts).await, ["my_server__greet"]);
    assert_eq!(user.call("z__a").await, "z got a");
    assert_eq!(user.call("my_server__a").await, "my server got a");
    user.result(method::GET_PROMPT, json!({ "name": "my_server__greet" })).await;
    assert_eq!(quick.requests(method::GET_PROMPT)[0].name(), "greet");
    assert_eq!(User::at(&gateway, Some("z")).tools().await, ["b", "a"]);
}

#[tokio::test(start_paused = true)]
async fn two_tools_that_would_have_one_name_both_stay_reachable() {
    let (short, long) = (Fake::new("a", &["b__c"]), Fake::new("a__b", &["c"]));
    for servers in [[&short, &long], [&long, &short]] {
        let gateway = settled(servers.map(Fake::in_process)).await;
        let user = User::of(&gateway);
        let mut tools = user.tools().await;
        tools.sort();

        assert_eq!(tools, ["a__b__c", "a__b__c_cd20"]);
        assert_eq!(user.call("a__b__c").await, "a__b got c");
        assert_eq!(user.call("a__b__c_cd20").await, "a got b__c");
        assert_says(gateway.warnings().join("\n"), &["\"b__c\" is listed as \"a__b__c_cd20\""]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_follows_a_name_that_another_server_has_just_taken() {
    let (short, long) = (Fake::new("a", &["b__c"]), Fake::new("a__b", &[]));
    let gateway = settled([short.in_process(), long.in_process()]).await;
    let user = User::of(&gateway);
    assert_eq!(user.call("a__b__c").await, "a got b__c");

    long.add_tool("c");
    pass(10).await;
    // Through its own view, so that the catalog's table is still the old one.
    assert_eq!(User::at(&gateway, Some("a__b")).tools().await, ["c"]);
    assert_eq!(user.call("a__b__c").await, "a__b got c");
    assert_eq!(user.call("a__b__c_cd20").await, "a got b__c");
}

#[tokio::test(start_paused = true)]
async fn a_tagged_name_never_takes_the_place_of_a_real_one() {
    let mut servers =
        [Fake::new("b", &["x", "x_cd20"]).in_process(), Fake::new("a", &["x"]).in_process()];
    servers.iter_mut().for_each(|server| server.prefix.clear());
    let user = User::of(&settled(servers).await);

    assert_eq!(user.tools().await, ["x", "x_cd20", "x_cd20_cd20"]);
    assert_eq!(user.call("x_cd20").await, "b got x_cd20");
    assert_eq!(user.call("x_cd20_cd20").await, "a got x");
}

#[tokio::test(start_paused = true)]
async fn a_hidden_tool_looks_like_an_unknown_one_on_both_views() {
    let fake = Fake::new("s", &["read", "write", "drop"]);
    let mut server = fake.in_process();
    server.enabled_tools = Some(vec!["read".into(), "write".into()]);
    server.disabled_tools = vec!["write".into()];
    let gateway = settled([server]).await;

    for (view, prefix) in [(None, "s__"), (Some("s"), "")] {
        let user = User::at(&gateway, view);
        assert_eq!(user.tools().await, [format!("{prefix}read")]);
        for name in ["write", "drop", "absent", "Write", "write "] {
            let name = format!("{prefix}{name}");
            let error = user.try_call(&name).await.unwrap_err();
            assert_eq!(
                error.to_object(),
                Error::unknown_name(method::CALL_TOOL, &name).to_object()
            );
        }
    }
    assert!(fake.requests(method::CALL_TOOL).is_empty());
}

#[tokio::test(start_paused = true)]
async fn definitions_pass_byte_for_byte_but_for_the_name() {
    let rest = r#""inputSchema":{ "type":"object", "max":1.50e40 },"x-new":[12345678901234567890123, "\ud83d\ude00"]}"#;
    let fake = Fake::with_tools("s", format!(r#"[{{"name":"t",{rest}]"#));
    let gateway = settled([fake.in_process()]).await;

    for (view, name) in [(None, "s__t"), (Some("s"), "t")] {
        let listed = User::at(&gateway, view).send(request(method::LIST_TOOLS, json!({}))).await;
        assert_eq!(
            listed.unwrap().get("tools").unwrap().json(),
            format!(r#"[{{"name":"{name}",{rest}]"#)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_is_serialised_once_for_each_change() {
    let fake = Fake::new("s", &["a", "b"]);
    let user = User::of(&settled([fake.in_process()]).await);
    let list = async || {
        let listed = user.send(request(method::LIST_TOOLS, json!({}))).await.unwrap();
        listed.get("tools").unwrap().clone()
    };
    let first = list().await;
    fake.set_tools(&["b", "a"]);
    pass(60_000).await;
    let second = list().await;

    assert_eq!(fake.requests(method::LIST_TOOLS).len(), 2);
    assert!(std::ptr::eq(first.json(), second.json()));
}

#[tokio::test(start_paused = true)]
async fn a_bad_item_costs_only_itself() {
    let tools = r#"[7, {"title":"nameless"}, {"name":"bare"}, {"name":"bare","title":"again"},
        {"name":"marked","inputSchema":{"type":"object","x-mcp-header":"A"}}]"#;
    let gateway = settled([Fake::with_tools("s", tools).in_process()]).await;

    let listed = User::of(&gateway).result(method::LIST_TOOLS, json!({})).await;
    assert_eq!(
        listed["tools"],
        json!([{ "name": "s__bare", "inputSchema": { "type": "object" } }])
    );
    let warnings = gateway.warnings().join("\n");
    assert_says(warnings, &["item 2 of its tools", "no name", "listed twice", "x-mcp-header"]);
}

#[tokio::test(start_paused = true)]
async fn a_list_past_the_limit_costs_only_its_server() {
    let (large, small) = (Fake::new("large", &["a", "b", "c"]), Fake::new("small", &["a"]));
    let mut config = configure([large.in_process(), small.in_process()]);
    config.limits.list_items = 2;
    let gateway = start(config).await;

    assert_eq!(User::of(&gateway).tools().await, ["small__a"]);
    let alone =
        User::at(&gateway, Some("large")).send(request(method::LIST_TOOLS, json!({}))).await;
    assert_says(alone.unwrap_err(), &["list_items"]);
    assert_says(gateway.warnings().join("\n"), &["\"large\"", "list_items"]);
}

#[tokio::test(start_paused = true)]
async fn a_catalog_too_large_for_one_message_comes_in_pages() {
    let names: Vec<_> = (0..30).map(|number| format!("tool{number}")).collect();
    let fake = Fake::new("s", &names.iter().map(String::as_str).collect::<Vec<_>>());
    let mut config = configure([fake.in_process()]);
    config.limits.message_size = 1000;
    let user = User::at(&start(config).await, Some("s"));

    let (mut listed, mut params, mut pages) = (Vec::new(), json!({}), 0);
    while params.get("cursor").is_none_or(|cursor| !cursor.is_null()) {
        let page = user.result(method::LIST_TOOLS, params).await;
        assert!(page.to_string().len() < 1000);
        listed.extend(page["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()));
        (params, pages) = (json!({ "cursor": page["nextCursor"] }), pages + 1);
    }
    assert_eq!((json!(listed), pages), (json!(names), 3));
    let stray = user.send(request(method::LIST_TOOLS, json!({ "cursor": "3" }))).await;
    assert_eq!(stray.unwrap_err().code(), Some(code::INVALID_PARAMS));
}

#[tokio::test(start_paused = true)]
async fn completion_reaches_the_server_of_its_prompt_or_template() {
    let fake = Fake::new("s", &[])
        .listing(List::Prompts, r#"[{"name":"p"}]"#)
        .listing(List::Templates, r#"[{"name":"t","uriTemplate":"kb://{id}"}]"#)
        .replying(r#"{"completion":{"values":["x"]}}"#);
    let user = User::of(&settled([fake.in_process()]).await);
    let complete = |reference| user.send(request(method::COMPLETE, json!({ "ref": reference })));

    complete(json!({ "type": "ref/prompt", "name": "s__p", "title": "P" })).await.unwrap();
    complete(json!({ "type": "ref/resource", "uri": "trunkline://s/kb://{id}" })).await.unwrap();
    complete(json!({ "type": "ref/resource", "uri": "kb://{id}" })).await.unwrap();
    let sent = fake.requests(method::COMPLETE);
    let sent: Vec<_> = sent.iter().map(|it| it.params().get("ref").unwrap().json()).collect();
    let template = r#"{"type":"ref/resource","uri":"kb://{id}"}"#;
    assert_eq!(sent, [r#"{"type":"ref/prompt","name":"p","title":"P"}"#, template, template]);

    let unknown = complete(json!({ "type": "ref/prompt", "name": "p" })).await;
    assert_eq!(unknown.unwrap_err().outcome(), Outcome::UnknownTool);
    assert_says(complete(json!(5)).await.unwrap_err(), &["params.ref"]);

    fake.script().refusals.insert(method::COMPLETE, Error::unknown_method(method::COMPLETE));
    let nothing = complete(json!({ "type": "ref/prompt", "name": "s__p" })).await.unwrap();
    assert_eq!(nothing.get("completion").unwrap().json(), r#"{"values":[]}"#);
}

#[tokio::test(start_paused = true)]
async fn warnings_name_what_clients_would_refuse_and_filters_that_match_nothing() {
    let mut names: Vec<_> = (0..127).map(|number| format!("tool{number}")).collect();
    names.extend(["a".repeat(45), "b".repeat(46), "admin.list".into(), "write_file".into()]);
    let mut server =
        Fake::new("s", &names.iter().map(String::as_str).collect::<Vec<_>>()).in_process();
    server.disabled_tools = vec!["s__write_file".into(), "tool0".into()];
    let warnings = settled([server]).await.warnings();

    assert_eq!(warnings.len(), 4, "{warnings:#?}");
    assert_says(&warnings[0], &["130 tools", "Cursor", "VS Code"]);
    assert_says(
        &warnings[1],
        &["`disabled_tools` names \"s__write_file\"", "nearest is \"write_file\""],
    );
    assert_says(&warnings[2], &["past 48", &format!(": \"s__{}\";", "b".repeat(46))]);
    assert_says(&warnings[3], &["\"s__admin.list\""]);
    assert!(settled([Fake::new("s", &["a-b"]).in_process()]).await.warnings().is_empty());
}

#[tokio::test(start_paused = true)]
async fn asking_for_a_server_that_is_not_there_names_those_that_are() {
    let gateway = settled([Fake::new("desk", &[]).in_process()]).await;
    assert_says(
        format!("{:#}", gateway.endpoint(Some("dsk")).unwrap_err()),
        &["\"dsk\"", "\"desk\""],
    );
}
