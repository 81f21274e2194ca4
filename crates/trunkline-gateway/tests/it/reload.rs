//! A new configuration while calls and subscriptions are open.

use std::sync::Arc;

use tokio::sync::Notify;
use trunkline::model::{Change, Filter};
use trunkline::wire::method;
use trunkline::{Era, Outcome};
use trunkline_gateway::config::{Config, PolicyConfig};

use crate::fake::{Fake, reply};
use crate::guarded::{Guarded, desk};
use crate::user::{User, configure, settled};

#[tokio::test]
async fn a_changed_server_finishes_its_call_and_its_successor_takes_the_next() {
    let (arrived, go) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let gates = (arrived.clone(), go.clone());
    let old = Fake::new("s", &["t"]).answering(move |_, _| {
        let (arrived, go) = gates.clone();
        async move {
            arrived.notify_one();
            go.notified().await;
            Ok(reply(r#"{"content": [{"type": "text", "text": "old"}]}"#))
        }
    });
    let gateway = settled([old.piped(Era::Legacy)]).await;
    let user = User::of(&gateway);
    let new = Fake::new("s", &["t"]);
    let reloading = async {
        arrived.notified().await;
        let reloaded = gateway.reload(configure([new.piped(Era::Modern)])).await.unwrap();
        assert_eq!(reloaded.changed, ["s"]);
        user.call("s__t").await;
        go.notify_one();
    };
    assert_eq!(tokio::join!(user.call("s__t"), reloading).0, "old");
    assert_eq!(new.requests(method::CALL_TOOL).len(), 1);
}

#[tokio::test]
async fn a_subscription_goes_on_and_hears_of_the_new_servers() {
    let (kept, added) = (Fake::new("kept", &["t"]), Fake::new("added", &["t"]));
    let entry = kept.piped(Era::Modern);
    let gateway = settled([entry.clone()]).await;
    let (user, mut filter) = (User::of(&gateway), Filter::default());
    filter.tools = true;
    let (mut listener, _) = user.listen(&filter).await;
    let (mut alone, _) = User::at(&gateway, Some("kept")).listen(&filter).await;

    gateway.reload(configure([entry, added.in_process()])).await.unwrap();
    assert_eq!(listener.next().await, Change::Tools);
    assert_eq!(user.tools().await, ["kept__t", "added__t"]);
    assert_eq!(kept.script().connections, 1);
    kept.add_tool("u");
    assert_eq!((listener.next().await, alone.next().await), (Change::Tools, Change::Tools));

    gateway.reload(configure([])).await.unwrap();
    assert_eq!(alone.0.acknowledgement().await.unwrap_err().outcome(), Outcome::UnknownTool);
}

#[tokio::test]
async fn another_policy_holds_at_once_and_is_audited() {
    let guarded = Guarded::new(&desk()).await;
    let (user, strict) = (guarded.stranger(), guarded.policy_file().with_file_name("strict.cedar"));
    user.call("desk__search").await;
    std::fs::write(&strict, "forbid (principal, action, resource);").unwrap();
    let mut config = Config::clone(&guarded.gateway.config());
    config.policy = Some(PolicyConfig::new(strict));
    guarded.gateway.reload(config.clone()).await.unwrap();
    assert_eq!(user.try_call("desk__search").await.unwrap_err().outcome(), Outcome::UnknownTool);

    (config.policy, config.lenient) = (None, true);
    assert!(guarded.gateway.reload(config).await.unwrap_err().message().contains("lenient"));
    assert!(user.tools().await.is_empty());
    let log = guarded.audit_log().await;
    assert!(log.contains("config_loaded") && log.contains("config_refused"), "{log}");
}
