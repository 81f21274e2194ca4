//! Any instance can take the next step of a call, so long as they share a state directory.

use serde_json::{Value, json};

use crate::support::{Home, Process, assert_has, call, http};

#[test]
fn three_desks_share_one_remediation() {
    let home = Home::new();
    let desks = desks(&home);
    remediate(&desks.each_ref().map(|(_, url)| url.clone()));
}

#[test]
fn three_gateways_in_front_of_three_desks_share_one_remediation() {
    let home = Home::new();
    let desks = desks(&home);
    let gateways = desks.each_ref().map(|(_, url)| gateway(&home, url, ""));
    remediate(&gateways.each_ref().map(|(_, url)| url.clone()));
}

#[test]
fn a_desk_with_another_secret_refuses_the_retry() {
    let home = Home::new();
    let (_desk, url) = home.listen("trunkline sample desk");
    let secret = "s".repeat(32);
    let (_other, other_url) =
        home.listen(&format!("env TRUNKLINE_SECRET={secret} trunkline sample desk"));

    let retry = approved(&url, diagnose(&url));
    assert_eq!(http::post(&other_url, &retry).body["error"]["code"], -32602);
}

#[test]
fn expired_state_is_refused() {
    let home = Home::new();
    let (_desk, url) = home.listen("trunkline sample desk");
    let (_gateway, url) = gateway(&home, &url, "[limits]\nstate_lifetime = '1ms'");

    let retry = approved(&url, diagnose(&url));
    std::thread::sleep(std::time::Duration::from_millis(5));
    let refusal = &http::post(&url, &retry).body["error"];
    assert_eq!(refusal["code"], -32602);
    assert_has!(refusal["message"], "expired");
}

fn desks(home: &Home) -> [(Process, String); 3] {
    [(); 3].map(|()| home.listen("trunkline sample desk --state desks"))
}

fn gateway(home: &Home, desk: &str, settings: &str) -> (Process, String) {
    home.write("trunkline.toml", format!("[servers.desk]\nurl = '{desk}'\n{settings}"));
    let (gateway, url) = home.listen("trunkline serve --state gateways");
    (gateway, url + "/desk")
}

fn remediate([first, second, third]: &[String; 3]) {
    let retry = approved(second, diagnose(first));

    let mut altered = retry.clone();
    let state = retry["params"]["requestState"].as_str().unwrap();
    let (head, tail) = state.split_at(state.len() / 2);
    let flipped = if tail.starts_with('A') { 'B' } else { 'A' };
    altered["params"]["requestState"] = format!("{head}{flipped}{}", &tail[1..]).into();
    let mut borrowed = retry.clone();
    borrowed["params"]["arguments"] = diagnose(first)["params"]["arguments"].take();
    for request in [altered, borrowed] {
        assert_eq!(http::post(third, &request).body["error"]["code"], -32602);
    }

    let done = http::post(third, &retry).body["result"].take();
    assert_eq!(done["structuredContent"]["applied"]["host"], "laptop-7", "{done}");
    for url in [first, second, third] {
        let again = http::post(url, &retry).body["result"].take();
        assert_eq!(again["isError"], true, "{again}");
        assert_has!(again["content"][0]["text"], "was not run again");
    }
}

/// The call that would remedy a new diagnosis.
pub(crate) fn diagnose(url: &str) -> Value {
    let started = http::post(url, &call("start_diagnosis", json!({ "host": "laptop-7" })));
    let handle = &started.body["result"]["structuredContent"]["handle"];
    assert!(handle.is_string(), "{started:?}");
    call("run_remediation", json!({ "handle": handle }))
}

/// Makes the call, and returns the retry that approves what it asks.
pub(crate) fn approved(url: &str, mut call: Value) -> Value {
    let asked = http::post(url, &call).body["result"].take();
    assert_eq!(asked["resultType"], "input_required", "{asked}");
    let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
    call["params"]["inputResponses"] =
        json!({ key: { "action": "accept", "content": { "approve": true } } });
    call["params"]["requestState"] = asked["requestState"].clone();
    call
}
