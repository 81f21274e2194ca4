//! `desk`'s remediation, with each round on another instance.

use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use trunkline::endpoint::{Caller, Endpoint, Principal};
use trunkline::model::{Capabilities, ToolOutput};
use trunkline::wire::{Object, Reply, Request};
use trunkline::{Answer, AskKind, Outcome, Sealer};
use trunkline_samples::desk;

struct Fleet(TempDir);

impl Fleet {
    fn instance(&self) -> Arc<dyn Endpoint> {
        let sealer = Sealer::new(["a secret that every instance shares"]).unwrap();
        desk(self.0.path()).unwrap().sealer(sealer).into_endpoint().unwrap()
    }

    /// Each request goes to an instance that has seen no other.
    async fn send(&self, user: &str, request: &Request) -> Reply {
        self.instance().call(request.clone(), Caller::new(Principal::new(user, []))).await.unwrap()
    }

    /// A fleet, and the call that applies a diagnosis of Ada's.
    async fn with_diagnosis() -> (Self, Request) {
        let fleet = Self(tempdir().unwrap());
        let diagnose = Request::call_tool("start_diagnosis", json!({ "host": "laptop-42" }));
        let handle: Value = output(fleet.send("ada", &diagnose).await).structured().unwrap();
        let mut request = Request::call_tool("run_remediation", handle);
        request.set_capabilities(Capabilities::answering(&[AskKind::Form]));
        (fleet, request)
    }

    /// Makes the call as Ada, and returns the retry that answers its question.
    async fn answer(&self, request: &Request, approve: bool) -> Request {
        let asked = self.send("ada", request).await;
        let (key, ask) = asked.asks().unwrap().remove(0);
        assert!(ask.message().contains("laptop-42"));
        let mut retry = request.clone();
        let answers = Object::new().with(key, Answer::form(json!({ "approve": approve })));
        retry.params_mut().insert("inputResponses", answers);
        retry.params_mut().insert("requestState", asked.get("requestState").unwrap().clone());
        retry
    }
}

fn output(reply: Reply) -> ToolOutput {
    Object::from(reply).into()
}

#[tokio::test]
async fn it_runs_once_however_often_it_is_approved() {
    let (fleet, request) = Fleet::with_diagnosis().await;
    let retry = fleet.answer(&request, true).await;
    let (one, other) = tokio::join!(fleet.send("ada", &retry), fleet.send("ada", &retry));
    let (applied, refused): (Vec<_>, Vec<_>) =
        [one, other].into_iter().map(output).partition(|it| it.outcome() == Outcome::Ok);
    assert_eq!((applied.len(), refused.len()), (1, 1));
    assert_eq!(applied[0].structured::<Value>().unwrap()["applied"]["host"], "laptop-42");
    for again in [&retry, &request] {
        assert!(output(fleet.send("ada", again).await).text().contains("already been applied"));
    }
}

#[tokio::test]
async fn a_no_leaves_the_handle_usable() {
    let (fleet, request) = Fleet::with_diagnosis().await;
    let refused = fleet.send("ada", &fleet.answer(&request, false).await).await;
    assert_eq!(output(refused).text(), "The remediation was not approved.");
    let approved = fleet.send("ada", &fleet.answer(&request, true).await).await;
    assert_eq!(approved.outcome(), Outcome::Ok);
}

#[tokio::test]
async fn another_users_handle_looks_like_one_that_does_not_exist() {
    let (fleet, request) = Fleet::with_diagnosis().await;
    let invented = Request::call_tool("run_remediation", json!({ "handle": "dx_0" }));
    let foreign = fleet.send("bob", &request).await;
    assert_eq!(foreign.outcome(), Outcome::ToolFailed);
    assert_eq!(foreign, fleet.send("bob", &invented).await);
}
