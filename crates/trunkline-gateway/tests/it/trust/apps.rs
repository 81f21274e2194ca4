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
