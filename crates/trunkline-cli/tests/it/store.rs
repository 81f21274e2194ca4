//! A store that is replaced under a running gateway, and one that can't be trusted.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use serde_json::json;

use crate::support::{Home, assert_has, call, eventually, http};

/// Things that people do to the directory `state`, of which `backup` is an earlier copy.
const ACCIDENTS: [&str; 7] = [
    "cp backup/store.sqlite state/new && mv state/new state/store.sqlite",
    "cp -p backup/store.sqlite state/",
    "cp -Rp backup/. state",
    "rm state/store.sqlite",
    ": > state/store.sqlite",
    "mv state gone",
    "mv state gone && cp -Rp backup state",
];
const TRUNKLINE: &str = "env TRUNKLINE_STATE=state trunkline";

fn home_with(settings: &str, annotation: &str) -> Home {
    let home = Home::with_servers(&[("demo", "trunkline sample demo")]);
    let servers = home.read("trunkline.toml");
    home.write("trunkline.toml", format!("{settings}\npolicy.file = 'policy.cedar'\n{servers}"));
    home.write("policy.cedar", format!("{annotation} permit (principal, action, resource);"));
    home
}

/// A copy takes no lock, so it waits for the gateway's last checkpoint.
fn run_after_checkpoint(home: &Home, script: &str) {
    let written = || home.path("state/store.sqlite").metadata().unwrap().modified().unwrap();
    eventually(|| match written().elapsed().unwrap_or_default().as_millis() {
        1500.. => Ok(()),
        _ => Err("the store to be left alone".into()),
    });
    home.run(&format!("sh -c '{script}'")).exits(0);
}

fn for_each_accident(test: impl Fn(&str) + Sync) {
    thread::scope(|scope| {
        for mishap in ACCIDENTS {
            let named = thread::Builder::new().name(mishap.into());
            named.spawn_scoped(scope, || test(mishap)).unwrap();
        }
    });
}

#[test]
fn g16_the_commands_and_a_running_gateway_share_whichever_store_is_there() {
    for_each_accident(|mishap| {
        let home = home_with("auth.tokens = true", "@approval(\"security\")");
        let run = |line: &str| home.run(&format!("{TRUNKLINE} {line}"));
        let issue =
            |who: &str| run(&format!("token create {who}")).exits(0).stdout.trim().to_owned();
        let (ada, bob) = (issue("ada"), issue("bob"));
        let (_gateway, url) = home.listen(&format!("{TRUNKLINE} serve"));
        let outcome = |token: &str| {
            let echo = format!("call demo__echo message=hi --json --url {url} --token {token}");
            run(&echo).json()["outcome"].as_str().unwrap().to_owned()
        };
        assert_eq!(outcome(&ada), "input_required");
        run_after_checkpoint(&home, "cp -Rp state backup");
        run("token revoke bob").exits(0);
        run_after_checkpoint(&home, mishap);

        run("token revoke ada");
        assert_eq!([outcome(&ada), outcome(&bob)], ["auth"; 2]);
        let (cy, sam) = (issue("cy"), issue("sam --group security"));
        assert_eq!(outcome(&cy), "input_required");
        let requests = run("approvals list --json").exits(0).json();
        let id = &requests.as_array().unwrap().last().unwrap()["id"];
        run(&format!("approvals approve {id} --token {sam}")).exits(0);
        assert_eq!([outcome(&cy), outcome(&cy)], ["ok", "input_required"]);
    });
}

#[test]
fn g16_a_used_confirmation_stays_used_at_every_gateway() {
    for_each_accident(|mishap| {
        let home = home_with("", "@confirm");
        let gateways = [(); 2].map(|()| home.listen(&format!("{TRUNKLINE} serve")));
        let confirmed = || {
            let mut echo = call("demo__echo", json!({"message": "it ran"}));
            let asked = http::post(&gateways[0].1, &echo).body;
            echo["params"]["requestState"] = asked["result"]["requestState"].clone();
            echo["params"]["inputResponses"] =
                json!({"trunkline/confirm": {"action": "accept", "content": {"approve": true}}});
            assert_has!(http::post(&gateways[0].1, &echo).body.to_string(), "it ran");
            echo
        };
        run_after_checkpoint(&home, "cp -Rp state backup");
        let used = confirmed();
        run_after_checkpoint(&home, mishap);
        for (_, url) in gateways.iter().rev() {
            let replayed = http::post(url, &used).body;
            assert_has!(replayed.to_string(), "already used");
        }
        confirmed();
    });
}

#[test]
fn g15_a_server_that_can_t_prove_itself_gets_no_password_and_the_next_step_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let home = Home::new();
    let url = format!("postgres://ada:sesame@{}/db", listener.local_addr().unwrap());
    home.write("trunkline.toml", format!("store.url = '{url}'"));
    let list = home.start("env PGSSLMODE=verify-full trunkline token list");
    let (mut stream, mut rest) = (listener.accept().unwrap().0, Vec::new());
    stream.read_exact(&mut [0; 8]).unwrap();
    stream.write_all(b"N").unwrap();
    stream.read_to_end(&mut rest).unwrap();
    assert_eq!(rest, b"");
    assert_has!(list.finish().exits(2).stderr, "TLS", "sslrootcert=FILE", "sslmode=disable");
}
