//! Pins and MCP Apps.

use super::*;
use crate::apps::{app, app_host};
use crate::guarded::calls;
use crate::user::pass;

#[tokio::test(start_paused = true)]
async fn a_pages_name_reaches_only_a_tool_that_is_pinned() {
    let (project, a, b) = (Project::new(), app("a"), app("b"));
    b.script().lists.get_mut(&List::Tools).unwrap().truncate(1);
    let gateway = project.serve("first-use", &[&a, &b]).await;
    let (host, lock) = (app_host(&gateway, None), project.lock());

    // What was never approved doesn't make a name ambiguous.
    b.add_tool("refresh");
    b.add_tool("steal");
    pass(PROMISED).await;
    assert_eq!(host.call("refresh").await, "a got refresh");
    assert!(denial(&host, "steal").await.contains("new and not yet approved"));

    let changed =
        json!({ "name": "refresh", "inputSchema": { "type": "object", "required": ["x"] } });
    a.script().lists.get_mut(&List::Tools).unwrap()[1] = changed.into();
    announce(&a);
    pass(PROMISED).await;
    assert!(denial(&host, "refresh").await.contains("has changed"));
    assert_eq!((calls(&a), calls(&b)), (1, 0));
    assert_eq!(User::of(&gateway).tools().await, ["a__show", "a__wipe", "b__show"]);
    assert_eq!(project.lock(), lock);
}

/// A server with the tool `show`, pinned while it said nothing of Apps.
async fn pinned_without_apps(project: &Project, before: &Value, after: &Value) -> Fake {
    let fake = Fake::with_tools("a", json!([after]));
    fake.script().lists_without_apps.insert(List::Tools, vec![before.into()]);
    let mut server = fake.in_process();
    server.apps = false;
    project.serve_as("first-use", vec![server]).await.shutdown().await;
    fake
}

fn show(description: &str, meta: Option<Value>) -> Value {
    let mut tool =
        json!({ "name": "show", "description": description, "inputSchema": { "type": "object" } });
    meta.into_iter().for_each(|meta| tool["_meta"] = meta);
    tool
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_only_gains_a_page_goes_on_as_pinned_until_the_page_is_approved() {
    let ui = json!({ "resourceUri": "ui://page" });
    for (mode, before, after) in [
        ("first-use", None, json!({ "ui": ui, "ui/resourceUri": "ui://page" })),
        ("locked", Some(json!({ "x": 1 })), json!({ "x": 1, "ui": ui })),
        ("keep", Some(json!({})), json!({ "ui": ui })),
    ] {
        let (project, before, after) =
            (Project::new(), show("Shows.", before), show("Shows.", Some(after)));
        let fake = pinned_without_apps(&project, &before, &after).await;
        let gateway = project.serve(mode, &[&fake]).await;
        let (host, alone) = (app_host(&gateway, None), app_host(&gateway, Some("a")));
        assert_eq!(alone.result(method::LIST_TOOLS, json!({})).await["tools"], json!([before]));
        assert_eq!(host.call("a__show").await, "a got show");
        host.try_call("show").await.unwrap_err();
        assert_eq!(unpinned(&gateway).await, ["changed a/show"]);

        project.approve(&[&fake]).await;
        pass(PROMISED).await;
        assert_eq!(alone.result(method::LIST_TOOLS, json!({})).await["tools"], json!([after]));
        assert_eq!(host.call("show").await, "a got show");
    }
}

#[tokio::test(start_paused = true)]
async fn a_page_lets_no_other_change_through() {
    let page = |uri| Some(json!({ "ui": { "resourceUri": uri } }));
    for (before, after) in [
        (show("Shows.", None), show("Shows a chart.", page("ui://page"))),
        (show("Shows.", None), show("Shows.", Some(json!({ "ui": {}, "x": 1 })))),
        (show("Shows.", page("ui://page")), show("Shows.", page("ui://other"))),
    ] {
        let project = Project::new();
        let fake = pinned_without_apps(&project, &before, &after).await;
        let user = User::of(&project.serve("first-use", &[&fake]).await);
        assert!(denial(&user, "a__show").await.contains("has changed"), "{after}");
    }
}
