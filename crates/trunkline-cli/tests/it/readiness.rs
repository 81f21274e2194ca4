//! `/readyz` fails while every call would, and recovers though no call is made.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Home, assert_has, eventually, http};

fn serving(settings: &str) -> (Home, crate::support::Process, impl Fn(u16) -> Value + use<>) {
    let home = Home::with_servers(&[("demo", "trunkline sample demo")]);
    home.add_settings(settings);
    let (gateway, url) = home.listen("trunkline serve --state state");
    let until = move |status| {
        eventually(|| match http::get(&url.replace("/mcp", "/readyz")) {
            answer if answer.status == status && answer.body != "starting\n" => Ok(answer.body),
            answer => Err(format!("{status}, after {answer:?}")),
        })
    };
    (home, gateway, until)
}

#[test]
fn it_fails_while_the_audit_log_has_no_directory() {
    let (home, _gateway, until) = serving("");
    until(200);
    let _there_may_be_none = fs::remove_dir_all(home.path("state/audit"));
    home.write("state/audit", "");
    assert_eq!(until(503), "the audit log can't be written: not a directory\n");
    fs::remove_file(home.path("state/audit")).unwrap();
    until(200);
}

#[test]
fn it_fails_while_no_issued_token_can_be_checked() {
    let (home, _gateway, until) = serving("[auth]\ntokens = true\n");
    until(200);
    home.write("state/new", "nonsense ".repeat(100));
    fs::rename(home.path("state/new"), home.path("state/store.sqlite")).unwrap();
    assert_eq!(until(503), "no token can be checked: the store can't be read\n");
    fs::remove_file(home.path("state/store.sqlite")).unwrap();
    until(200);
}

#[test]
fn it_fails_without_the_provider_s_keys_unless_issued_tokens_let_callers_in() {
    let (provider, _heads) = http::refusing("503 Service Unavailable");
    let oidc = format!("[auth.oidc]\nissuer = '{provider}'\n");
    let (_home, _gateway, until) = serving(&oidc);
    assert_has!(until(503), "the provider's keys can't be fetched");
    let (_home, _gateway, until) = serving(&format!("[auth]\ntokens = true\n{oidc}"));
    until(200);
}

#[test]
fn it_fails_while_no_server_is_up_or_the_policy_permits_nothing() {
    let (home, gateway, until) = serving("[servers.missing]\ncommand = 'absent'\n");
    until(200);
    home.configure(&[("missing", "absent")]);
    gateway.signal(Signal::HUP);
    assert_eq!(until(503), "no server is up\n");

    home.write("trunkline.toml", "");
    gateway.signal(Signal::HUP);
    eventually(|| match until(503) {
        reason if reason == "no server is configured\n" => Ok(()),
        other => Err(format!("no servers, after {other}")),
    });

    home.configure(&[("demo", "trunkline sample demo")]);
    home.add_settings("[policy]\nfile = 'policy.cedar'\n");
    home.write("policy.cedar", "");
    gateway.signal(Signal::HUP);
    eventually(|| match until(503) {
        reason if reason == "the policy permits nothing\n" => Ok(()),
        other => Err(format!("the policy, after {other}")),
    });
    home.write("policy.cedar", "permit (principal, action, resource);");
    until(200);
    home.write(
        "policy.cedar",
        "permit (principal, action, resource);\nforbid (principal, action, resource);",
    );
    assert_eq!(until(503), "the policy permits nothing\n");
}
