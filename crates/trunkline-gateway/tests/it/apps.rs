//! MCP Apps: servers whose tools have pages, and the requests that those pages make.

use serde_json::{Value, json};
use trunkline::model::{AppMeta, Capabilities, Change, Freshness, List};
use trunkline::wire::{Request, method};
use trunkline::{Era, Outcome};
use trunkline_gateway::Gateway;

use crate::config_machine::assert_says;
use crate::fake::Fake;
use crate::guarded::{Guarded, calls};
use crate::user::{User, Wire, configure, pass, settled, start, value};

fn tool(name: &str, meta: Value) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" }, "_meta": meta })
}

/// It lists its tools only to a client that declares the extension.
pub(crate) fn app(name: &str) -> Fake {
    let tools = json!([
        tool("show", json!({ "ui": { "resourceUri": "ui://chart/page.html" } })),
        tool("refresh", json!({ "ui": { "visibility": ["app"] } })),
        tool("wipe", json!({ "ui": { "visibility": ["model"] } })),
    ]);
    let fake = Fake::with_tools(name, &tools);
    fake.script().lists_without_apps.insert(List::Tools, Vec::new());
    fake
}

fn with_apps() -> Capabilities {
    Capabilities::default().with_apps(&[AppMeta::MIME_TYPE])
}

pub(crate) fn app_host(gateway: &Gateway, server: Option<&str>) -> User {
    User::at(gateway, server).declaring(with_apps())
}

async fn listed(user: &User, name: &str) -> Value {
    let listed = user.result(method::LIST_TOOLS, json!({})).await;
    listed["tools"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
}

async fn assert_unknown(user: &User, name: &str) {
    let error = user.try_call(name).await.unwrap_err();
    assert_eq!(error.outcome(), Outcome::UnknownTool);
    assert_eq!(error.message(), format!("Unknown tool: {name}"));
}

#[tokio::test(start_paused = true)]
async fn apps_are_declared_to_servers_and_clients_of_both_eras_in_both_views() {
    let declared = value(&with_apps().to_object());
    for era in [Era::Modern, Era::Legacy] {
        let gateway = settled([app("a").piped(era)]).await;
        for (view, prefix) in [(None, "a__"), (Some("a"), "")] {
            let names = ["show", "refresh", "wipe"].map(|name| format!("{prefix}{name}"));
            let modern = app_host(&gateway, view);
            let discovery = modern.result(method::DISCOVER, json!({})).await;
            assert_eq!(discovery["capabilities"]["extensions"], declared["extensions"]);
            assert_eq!(modern.tools().await, names);

            let mut legacy = Wire::to(&gateway, view);
            let greeting = legacy.initialize(declared.clone()).await;
            assert_eq!(greeting["capabilities"]["extensions"], declared["extensions"]);
            legacy.write(json!({ "id": 1, "method": "tools/list" })).await;
            assert_eq!(legacy.read().await["result"]["tools"][1]["name"], names[1]);
            let params = json!({ "name": "refresh", "arguments": {} });
            legacy.write(json!({ "id": 2, "method": "tools/call", "params": params })).await;
            assert_eq!(legacy.read().await["result"]["content"][0]["text"], "a got refresh");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_without_apps_is_listed_no_tool_that_is_only_for_a_page() {
    let fake = app("a").hinting(Freshness::public(std::time::Duration::from_secs(60)));
    let gateway = settled([fake.in_process()]).await;
    for _ in 0..2 {
        assert_eq!(User::of(&gateway).tools().await, ["a__show", "a__wipe"]);
        assert_eq!(User::at(&gateway, Some("a")).tools().await, ["show", "wipe"]);
        assert_eq!(app_host(&gateway, None).tools().await.len(), 3);
    }
    assert_eq!(fake.requests(method::LIST_TOOLS).len(), 1);
    let list = User::of(&gateway).result(method::LIST_TOOLS, json!({})).await;
    assert_eq!(list["cacheScope"], "private");

    // A modern server can still give each caller the kind of result that it shows.
    User::of(&gateway).call("a__show").await;
    assert_eq!(fake.requests(method::CALL_TOOL)[0].capabilities().apps(), None);
    User::at(&gateway, Some("a")).result(method::DISCOVER, json!({})).await;
    assert!(fake.requests(method::DISCOVER).iter().all(|it| it.capabilities().apps().is_some()));
}

#[tokio::test(start_paused = true)]
async fn a_server_whose_entry_turns_apps_off_is_not_told_of_them() {
    let mut server = app("a").piped(Era::Legacy);
    server.apps = false;
    assert!(app_host(&settled([server]).await, None).tools().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn in_the_catalog_the_tools_of_a_server_with_no_app_are_for_the_model_alone() {
    let tools = json!([
        { "name": "read", "inputSchema": { "type": "object" } },
        tool("both", json!({ "x": 1, "ui": { "visibility": ["model", "app"] } })),
        tool("odd", json!("text")),
        tool("orphan", json!({ "ui": { "visibility": ["app"] } })),
    ]);
    let (a, files) = (app("a"), Fake::with_tools("files", &tools));
    let gateway = settled([a.in_process(), files.in_process()]).await;
    let (host, plain) = (app_host(&gateway, None), User::of(&gateway));
    let model_alone = json!({ "ui": { "visibility": ["model"] } });
    for (user, name) in [(&host, "files__read"), (&host, "files__odd"), (&plain, "files__read")] {
        assert_eq!(listed(user, name).await["_meta"], model_alone);
    }
    let both = listed(&host, "files__both").await;
    assert_eq!(both["_meta"], json!({ "x": 1, "ui": { "visibility": ["model"] } }));
    assert_eq!(listed(&host, "files__orphan").await["_meta"]["ui"]["visibility"], json!([]));
    let show = listed(&host, "a__show").await;
    assert_eq!(show["_meta"], json!({ "ui": { "resourceUri": "ui://a/chart/page.html" } }));
    assert_eq!(listed(&app_host(&gateway, Some("files")), "read").await, tools[0]);

    // Its page may still be open.
    a.set_tools(&[]);
    a.changes.announce(Change::Tools);
    pass(10).await;
    assert_eq!(listed(&host, "files__read").await["_meta"], model_alone);
    assert_eq!(listed(&plain, "files__read").await.get("_meta"), None);
}

#[tokio::test(start_paused = true)]
async fn a_page_calls_by_its_own_name_only_a_tool_that_is_for_pages() {
    let (a, files) = (app("a"), Fake::new("files", &["read", "refresh"]));
    let mut servers = [files.in_process(), a.in_process(), app("off").in_process()];
    servers[2].enabled_tools = Some(vec!["refresh".into()]);
    let gateway = settled(servers).await;
    for user in [app_host(&gateway, None), User::of(&gateway)] {
        assert_eq!(user.call("refresh").await, "a got refresh");
        assert_eq!(user.call("show").await, "a got show");
        for name in ["wipe", "read", "Refresh", "refresh "] {
            assert_unknown(&user, name).await;
        }
    }
    assert_eq!((calls(&a), calls(&files)), (4, 0));
}

#[tokio::test(start_paused = true)]
async fn a_page_is_known_by_each_key_that_names_one() {
    for key in AppMeta::PAGE_KEYS {
        let tools = json!([tool("show", json!({ key: "ui://page" })), tool("next", json!({}))]);
        let fake = Fake::with_tools("a", &tools);
        let gateway = settled([fake.in_process()]).await;
        assert_eq!(app_host(&gateway, None).call("next").await, "a got next");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pages_name_never_takes_one_of_the_catalogs() {
    let a = app("a");
    for name in ["files__read", "files__delete", "down__read"] {
        a.add_tool(name);
    }
    let (bare, files) = (Fake::new("bare", &["refresh"]), Fake::new("files", &["read", "delete"]));
    let down = Fake::new("down", &["read"]);
    down.set_up(false);
    let mut servers =
        [a.in_process(), bare.in_process(), files.in_process(), down.piped(Era::Modern)];
    servers[1].prefix = String::new();
    servers[2].disabled_tools = vec!["delete".into()];
    let host = app_host(&settled(servers).await, None);
    assert_eq!(host.call("refresh").await, "bare got refresh");
    assert_eq!(host.call("files__read").await, "files got read");
    assert_unknown(&host, "files__delete").await;
    assert_eq!(host.try_call("down__read").await.unwrap().0, Outcome::Transport);
    assert_eq!(calls(&a), 0);
}

#[tokio::test(start_paused = true)]
async fn a_name_that_two_apps_have_is_refused_even_while_one_is_starting() {
    let (a, b) = (app("a"), app("b").slow_at(method::DISCOVER, 3));
    a.add_tool("only_a");
    let gateway = start(configure([a.in_process(), b.in_process()])).await;
    pass(1000).await;
    let host = app_host(&gateway, None);
    let error = host.try_call("refresh").await.unwrap_err();
    assert_eq!(error.outcome(), Outcome::UnknownTool);
    assert_says(error.message(), &["ambiguous", r#"["a", "b"]"#, "/mcp/NAME"]);
    assert_eq!((calls(&a), calls(&b)), (0, 0));
    assert_eq!(host.call("only_a").await, "a got only_a");
    assert_eq!(app_host(&gateway, Some("b")).call("refresh").await, "b got refresh");

    let warnings = gateway.warnings().concat();
    assert!(warnings.contains(r#"the servers ["a", "b"] each have an MCP App"#), "{warnings}");
    let one_app = settled([a.in_process(), Fake::new("c", &["t"]).in_process()]).await;
    assert_eq!(one_app.warnings(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_pages_call_passes_the_whole_guard_as_its_tool() {
    let policy = r#"
        permit (principal, action, resource in Server::"a");
        permit (principal == User::"bea", action, resource);
        forbid (principal == User::"sam", action, resource == Tool::"a/refresh");
        forbid (principal, action, resource == Tool::"a/zoom") when { context.arguments.level > 5 };
    "#;
    let (a, b) = (app("a"), app("b"));
    let schema = json!({ "properties": { "level": { "type": "integer" } }, "required": ["level"] });
    let zoom = json!({ "name": "zoom", "inputSchema": schema });
    a.script().lists.get_mut(&List::Tools).unwrap().push(zoom.into());
    let guarded = Guarded::with(policy, "", [a.in_process(), b.in_process()]).await;
    let host = app_host(&guarded.gateway, None);

    let (ann, bea) = (host.named("ann"), host.named("bea"));
    assert_eq!(ann.call("refresh").await, "a got refresh");
    assert!(bea.try_call("refresh").await.unwrap_err().message().contains("ambiguous"));
    assert_unknown(&host.named("sam"), "refresh").await;
    for (arguments, outcome) in [
        (json!({ "level": 9 }), Outcome::Denied),
        (json!({}), Outcome::InvalidArguments),
        (json!({ "level": 2 }), Outcome::Ok),
    ] {
        let reply = ann.send(Request::call_tool("zoom", arguments)).await.unwrap();
        assert_eq!(reply.outcome(), outcome);
    }
    assert_eq!((calls(&a), calls(&b)), (2, 0));
    let log = guarded.audit_log().await;
    let mut records = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert!(records.any(|it| it["server"] == "a" && it["name"] == "zoom"), "{log}");
}

#[tokio::test(start_paused = true)]
async fn a_page_is_read_with_its_meta_and_reads_resources_by_their_own_uris() {
    let meta = json!({ "ui": { "csp": { "connectDomains": ["https://tiles.example"] } } });
    let page = |uri: &str| json!({ "uri": uri, "mimeType": AppMeta::MIME_TYPE, "text": "<p>", "_meta": meta });
    let template = r#"[{ "name": "video", "uriTemplate": "videos://{id}" }]"#;
    let contents = json!({ "contents": [page("ui://chart/page.html")] }).to_string();
    let a = app("a").listing(List::Templates, template).replying(&contents);
    let plain = Fake::new("plain", &[]).listing(List::Templates, template);
    let host = app_host(&settled([plain.in_process(), a.piped(Era::Legacy)]).await, None);
    for uri in ["ui://a/chart/page.html", "ui://chart/page.html"] {
        let read = host.result(method::READ_RESOURCE, json!({ "uri": uri })).await;
        assert_eq!(read["contents"], json!([page(uri)]));
    }
    host.send(Request::read_resource("videos://7")).await.unwrap();
    assert_eq!(a.requests(method::READ_RESOURCE)[2].name(), "videos://7");
    host.send(Request::read_resource("file:///etc/passwd")).await.unwrap_err();
    assert_eq!(a.requests(method::READ_RESOURCE).len(), 3);

    let policy = r#"
        permit (principal, action, resource);
        forbid (principal, action, resource == Resource::"a/videos://7");
    "#;
    let guarded = Guarded::with(policy, "", [a.in_process()]).await;
    let host = app_host(&guarded.gateway, None);
    host.send(Request::read_resource("videos://7")).await.unwrap_err();
    host.send(Request::read_resource("videos://8")).await.unwrap();
    assert_eq!(a.requests(method::READ_RESOURCE).len(), 4);
}
