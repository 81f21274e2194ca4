//! Legacy sessions and processes that live on one instance, when requests reach the others.

mod session;

use rustix::process::Signal;
use serde_json::{Value, json};

use self::session::Session;
use crate::instances::{approved, diagnose};
use crate::support::{Home, Process, Script, assert_has, eventually, http};

const DESK: &str = "trunkline sample desk --state desk";
const LEGACY_DESK: &str = "trunkline sample desk --state desk --era legacy";

fn configure(home: &Home, server: &str) {
    home.configure(&[("desk", server)]);
    home.add_settings("[fleet]");
}

fn fleet(home: &Home, server: &str) -> [(Process, String); 3] {
    configure(home, server);
    [(); 3].map(|()| {
        let (gateway, url) = home.listen("trunkline serve --state gateways");
        (gateway, url + "/desk")
    })
}

/// Starts a remediation at `url`, and returns its stream with the ask that came on it.
fn remediation(session: &Session, url: &str) -> (session::Response, Value) {
    let started = session.call(url, "start_diagnosis", json!({ "host": "laptop-7" })).next();
    let handle = &started["result"]["structuredContent"]["handle"];
    let mut running = session.call(url, "run_remediation", json!({ "handle": handle }));
    let ask = running.next();
    (running, ask)
}

#[track_caller]
fn assert_applied(response: &Value) {
    assert_eq!(
        response["result"]["structuredContent"]["applied"]["host"], "laptop-7",
        "{response}"
    );
}

#[test]
fn a_session_is_opened_called_and_answered_at_three_instances() {
    for server in [DESK, LEGACY_DESK] {
        let home = Home::new();
        let [(_a, a), (_b, b), (_c, c)] = fleet(&home, server);
        let session = Session::open(&a);
        let (mut running, ask) = remediation(&session, &b);
        session.approve(&c, &ask);
        assert_applied(&running.next());
    }
}

#[test]
fn a_session_keeps_its_own_process_and_is_deleted_from_any_instance() {
    let home = Home::new();
    // A legacy server whose every call answers with the id of its process.
    let server = r#"while read -r line; do
        id=${line#*\"id\":}; id=${id%%,*}
        case $line in *notifications/*) continue;; esac
        echo '{"jsonrpc":"2.0","id":'$id',"result":{"protocolVersion":"2025-11-25","pid":'$$',
            "capabilities":{"tools":{}},"tools":[{"name":"pid"}],"content":[]}}' | tr -d '\n'; echo
    done"#;
    home.write("server", server);
    let [(_a, a), (_b, b), (_c, c)] = fleet(&home, "sh server");
    let process = |session: &Session, url| {
        session.call(url, "pid", json!({})).next()["result"]["pid"].as_u64().unwrap()
    };
    let (first, second) = (Session::open(&a), Session::open(&a));
    let own = process(&first, &b);
    assert_ne!(process(&second, &b), own);
    assert_eq!(process(&first, &c), own);

    assert_eq!(first.send("DELETE", &c, "").status, 200);
    assert_eq!(first.call(&b, "pid", json!({})).status, 404);
    assert_eq!(process(&Session::open(&a), &b), own);
}

#[test]
fn a_session_passes_from_one_successor_to_the_next() {
    let home = Home::new();
    let [(origin, a), (successor, b), (_c, c)] = fleet(&home, DESK);
    let session = Session::open(&a);
    drop(origin);
    for (called, answered) in [(&b, &c), (&c, &b)] {
        let (mut running, ask) = remediation(&session, called);
        session.approve(answered, &ask);
        assert_applied(&running.next());
    }

    // The successor runs the call, though another instance received it.
    let (mut running, _) = remediation(&session, &c);
    drop(successor);
    assert_eq!(running.next()["error"]["data"]["trunkline/outcome"], "outcome_unknown");
    let (mut running, ask) = remediation(&session, &c);
    session.approve(&c, &ask);
    assert_applied(&running.next());
}

#[test]
fn an_instance_that_is_stopping_passes_its_sessions_on_and_still_gets_its_answers() {
    let home = Home::new();
    let [(origin, a), (_b, b), (_c, c)] = fleet(&home, DESK);
    let session = Session::open(&a);
    let (mut older, older_ask) = remediation(&session, &b);
    origin.signal(Signal::TERM);
    origin.says("stopping");
    let (mut newer, newer_ask) = remediation(&session, &b);
    session.approve(&c, &older_ask);
    assert_applied(&older.next());
    origin.wait().exits(0);
    session.approve(&c, &newer_ask);
    assert_applied(&newer.next());
}

#[test]
fn a_cancellation_and_a_stream_reach_the_session_from_any_instance() {
    let home = Script::new(":").in_new_home();
    let [(_a, a), (_b, b), (_c, c)] = fleet(&home, "sh server");
    let session = Session::open(&a);
    let caller = (Session(session.0.clone()), b.clone());
    std::thread::spawn(move || caller.0.call(&caller.1, "work", json!({})));
    let running = home.receives("server", "tools/call");
    let cancel = json!({ "method": "notifications/cancelled", "params": { "requestId": 7 } });
    assert_eq!(session.post(&c, cancel).status, 202);
    assert_eq!(
        home.receives("server", "notifications/cancelled")["params"]["requestId"],
        running["id"]
    );

    // A session has one stream, so the second ends the first.
    let (mut first, second) = (session.send("GET", &b, ""), session.send("GET", &c, ""));
    assert_eq!((first.status, second.status), (200, 200));
    first.wait_for_end();
}

#[test]
fn a_batch_is_cancelled_during_a_drain_and_not_called_unsent_after_a_crash() {
    let home = Script::new(":").in_new_home();
    let [(origin, a), (_b, b), (_c, c)] = fleet(&home, "sh server");
    let session = Session::of_revision("2025-03-26", &a);
    let work = |id| json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": "work" } });
    let (caller, batch) = (Session(session.0.clone()), json!([work(1), work(2)]).to_string());
    let calling = std::thread::spawn(move || caller.send("POST", &b, &batch));
    let has_both = || home.received("server", "tools/call").len() == 2;
    eventually(|| has_both().then_some(()).ok_or("both calls".into()));

    origin.signal(Signal::TERM);
    origin.says("stopping");
    let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
    assert_eq!(session.send("POST", &c, &json!([cancel]).to_string()).status, 202);
    home.receives("server", "notifications/cancelled");

    drop(origin);
    let mut response = calling.join().unwrap();
    assert_eq!(response.status, 200);
    assert_eq!(response.next()[1]["error"]["data"]["trunkline/outcome"], "outcome_unknown");
}

#[test]
fn an_instance_that_lives_and_cant_be_reached_is_reported() {
    let home = Home::new();
    let [(watcher, _), ..] = fleet(&home, DESK);
    let (_plain, url) = home.listen("trunkline sample demo");
    let wrong = url.replace("http:", "https:").replace("/mcp", "");
    home.write("trunkline.toml", format!("[fleet]\nadvertise = '{wrong}'"));
    let _misplaced = home.listen("trunkline serve --state gateways");
    watcher.says("check its `advertise`");
    watcher.says(&wrong);
}

#[test]
fn a_session_id_with_another_origin_is_no_session() {
    let home = Home::new();
    let [(_a, a), (_b, b), _] = fleet(&home, DESK);
    let (of_a, of_b) = (Session::open(&a).0, Session::open(&b).0);
    let ((_, sealed), (origin, _)) = (of_a.split_once('.').unwrap(), of_b.split_once('.').unwrap());
    for id in [format!("{origin}.{sealed}"), sealed.into()] {
        assert_eq!(Session(id).call(&a, "list_resets", json!({})).status, 404);
    }
}

#[test]
fn a_call_parked_at_a_legacy_server_is_resumed_from_any_instance_once() {
    let home = Home::new();
    let [(holder, a), (_b, b), (_c, c)] = fleet(&home, LEGACY_DESK);
    let retry = approved(&a, diagnose(&c));
    assert_applied(&http::post(&b, &retry).body);
    assert_eq!(http::post(&c, &retry).body["error"]["code"], -32602);

    let retry = approved(&a, diagnose(&c));
    holder.signal(Signal::TERM);
    holder.says("stopping");
    assert_applied(&http::post(&b, &retry).body);
    holder.wait().exits(0);
}

#[test]
fn an_instance_that_is_stopping_waits_for_a_call_that_is_parked_only_later() {
    let home = Home::new();
    let gate = r#"while read -r line; do
        case $line in *run_remediation*) touch arrived; until [ -e go ]; do sleep 0.05; done; esac
        printf '%s\n' "$line"; done"#;
    home.write("server", format!("{gate} | {LEGACY_DESK}"));
    let [(holder, a), (_b, b), _] = fleet(&home, "sh server");
    let call = diagnose(&a);
    let asking = std::thread::spawn(move || approved(&a, call));
    eventually(|| home.path("arrived").metadata().map_err(|error| error.to_string()));
    holder.signal(Signal::TERM);
    holder.says("stopping");
    home.write("go", "");
    let retry = asking.join().unwrap();
    // Long enough for an instance that doesn't wait to be gone.
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_applied(&http::post(&b, &retry).body);
}

#[test]
fn a_parked_call_fails_clearly_when_its_instance_is_gone() {
    let home = Home::new();
    let [(holder, a), (_b, b), _] = fleet(&home, LEGACY_DESK);
    let retry = approved(&a, diagnose(&a));
    drop(holder);
    let refusal = &http::post(&b, &retry).body["error"];
    assert_eq!(refusal["code"], -32602);
    assert_has!(refusal["message"], "has stopped", "Start it again");
}

#[test]
fn a_different_secret_and_first_use_pins_are_reported_at_the_start() {
    let home = Home::new();
    configure(&home, DESK);
    let start = |secrets: &[&str]| {
        let secrets: Vec<_> = secrets.iter().map(|it| it.repeat(32)).collect();
        let serve = "trunkline serve --state gateways --listen 127.0.0.1:0";
        let gateway = home.start(&format!("env TRUNKLINE_SECRET={} {serve}", secrets.join(",")));
        let said = gateway.says("Listening");
        (gateway, said)
    };
    let (first, said) = start(&["a", "b"]);
    assert_has!(said, "first-use", "locked");
    let (_rotated, said) = start(&["b", "a"]);
    assert!(!said.contains("different secret"), "{said}");
    let (_stranger, said) = start(&["c"]);
    assert_has!(said, "different secret", "TRUNKLINE_SECRET");
    first.says("different secret");
}
