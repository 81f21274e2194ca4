//! What a caller may never use looks exactly like what doesn't exist.

use serde_json::json;
use trunkline::Era;
use trunkline::model::{Change, Filter, Freshness, List};
use trunkline::wire::{Request, method};

use crate::fake::Fake;
use crate::guarded::{Guarded, POLICY, desk};
use crate::user::{User, request};

#[tokio::test]
async fn lists_hold_what_the_caller_could_use_and_are_private() {
    let guarded =
        Guarded::new(&desk().hinting(Freshness::public(std::time::Duration::from_secs(60)))).await;
    let (stranger, helper) = (guarded.stranger(), guarded.helper());
    assert_eq!(stranger.tools().await, ["desk__search"]);
    assert_eq!(helper.tools().await, ["desk__search", "desk__reset"]);
    assert_eq!(
        (stranger.names(List::Prompts).await.len(), helper.names(List::Prompts).await.len()),
        (0, 1)
    );
    assert_eq!(helper.names(List::Resources).await, ["trunkline://desk/kb://articles/open"]);
    assert_eq!(helper.result(method::LIST_TOOLS, json!({})).await["cacheScope"], "private");
}

#[tokio::test]
async fn using_what_is_hidden_fails_word_for_word_like_using_what_is_not_there() {
    let server = desk();
    let guarded = Guarded::new(&server).await;
    let complete = |name: &str| {
        request(method::COMPLETE, json!({"ref": {"type": "ref/prompt", "name": name}}))
    };
    type Using<'a> = &'a dyn Fn(&str) -> Request;
    let requests: [(Using<'_>, &str); 3] = [
        (&|name| Request::call_tool(name, json!({"user": 5})), "reset"),
        (&|name| Request::get_prompt(name, json!({})), "triage"),
        (&complete, "triage"),
    ];
    for (view, prefix) in [(None, "desk__"), (Some("desk"), "")] {
        let stranger = User::at(&guarded.gateway, view).named("sam");
        for (request, hidden) in requests {
            let error = async |name: &str| {
                let error = stranger.send(request(&format!("{prefix}{name}"))).await.unwrap_err();
                format!("{:?}", error.to_object()).replace(name, "NAME")
            };
            assert_eq!(error(hidden).await, error("absent").await);
        }
    }
    let read =
        guarded.stranger().send(Request::read_resource("kb://articles/secret")).await.unwrap_err();
    assert_eq!(read.message(), "Resource not found: kb://articles/secret");
    for method in [method::CALL_TOOL, method::GET_PROMPT, method::COMPLETE, method::READ_RESOURCE] {
        assert!(server.requests(method).is_empty(), "{method}");
    }
    assert!(guarded.audit_log().await.contains("the policy hides it"));
}

#[tokio::test]
async fn a_server_that_the_caller_may_never_use_is_never_mentioned() {
    let (vault, broken) = (Fake::new("vault", &["open"]), Fake::new("broken", &[]));
    vault.script().instructions = Some("The vault holds the keys.");
    broken.set_up(false);
    let servers = [desk().in_process(), vault.in_process(), broken.piped(Era::Modern)];
    let guarded = Guarded::with(POLICY, "", servers).await;
    let discovery = guarded.stranger().result(method::DISCOVER, json!({})).await.to_string();
    assert!(!discovery.contains("vault") && !discovery.contains("broken"), "{discovery}");
    assert_eq!(
        guarded.stranger().try_call("broken__t").await.unwrap_err().message(),
        "Unknown tool: broken__t"
    );
    let alone = User::at(&guarded.gateway, Some("vault"));
    for sent in [
        request(method::DISCOVER, json!({})),
        request(method::LIST_TOOLS, json!({})),
        Filter::lists().request(),
    ] {
        assert_eq!(
            alone.send(sent).await.unwrap_err().message(),
            r#"there is no server named "vault""#
        );
    }
}

#[tokio::test]
async fn under_a_policy_an_extension_method_passes_only_if_its_server_names_it() {
    let server = desk();
    let mut entry = server.in_process();
    entry.methods = vec!["acme/named".into(), "Tools/Call".into()];
    let guarded = Guarded::with(POLICY, "", [entry]).await;
    let user = User::at(&guarded.gateway, Some("desk"));
    assert!(user.send(request("acme/named", json!({}))).await.is_ok());
    for method in ["acme/other", "Tools/Call"] {
        assert_eq!(user.send(request(method, json!({}))).await.unwrap_err().code(), Some(-32601));
        assert!(server.requests(method).is_empty());
    }
}

#[tokio::test]
async fn a_subscriber_hears_only_of_what_they_can_see_by_the_policy_of_the_moment() {
    let server = desk();
    let guarded = Guarded::with(POLICY, "[trust]\nmode = 'follow'", [server.in_process()]).await;
    let user = User::at(&guarded.gateway, Some("desk")).named("sam");
    let wanted =
        Filter::lists().with_resource("kb://articles").with_resource("kb://articles/secret");
    user.names(List::Resources).await;
    let (mut listener, agreed) = user.listen(&wanted).await;
    assert_eq!(Vec::from_iter(agreed.uris), ["kb://articles"]);

    // Once a list shows the new tool, its change has been passed to every subscription.
    server.add_tool("wipe");
    while !matches!(
        guarded.gateway.servers()[0].state,
        trunkline_gateway::ServerState::Ready { tools: 3, .. }
    ) {
        user.tools().await;
        tokio::task::yield_now().await;
    }
    for article in ["secret", "open"] {
        server.changes.announce(Change::Resource(format!("kb://articles/{article}")));
    }
    assert_eq!(listener.next().await, Change::Resource("kb://articles/open".into()));

    let wider = format!(r#"{POLICY} permit (principal, action, resource == Tool::"desk/wipe");"#);
    std::fs::write(guarded.policy_file(), wider).unwrap();
    assert_eq!(listener.next().await, Change::Tools);
    assert_eq!(user.tools().await, ["search", "wipe"]);
}
