//! A state directory on a small file system that fills up. It is mounted in a namespace of its own.

use serde_json::json;

use crate::support::{Finished, Home, Process, assert_has, eventually, http, json_lines};

/// Takes every free block. A running gateway may free one meanwhile.
const FILL: &str = "sh -c 'cat /dev/zero >>state/filler'";

struct SmallDisk {
    home: Home,
    /// The namespace lasts as long as this.
    holder: Process,
}

impl SmallDisk {
    fn new() -> Self {
        let home = Home::with_servers(&[("demo", "trunkline sample demo")]);
        home.add_settings("[auth]\ntokens = true\n");
        let mount = "mkdir state && mount -t tmpfs -o size=2m,mode=700 small state";
        let holder = home.start(&format!("unshare -rm sh -c '{mount} && echo mounted >&2 && cat'"));
        holder.says("mounted");
        Self { home, holder }
    }

    fn inside(&self, line: &str) -> String {
        let holder = self.holder.id().as_raw_nonzero();
        format!(
            "nsenter -t {holder} -U -m -w --preserve-credentials env TRUNKLINE_STATE=state {line}"
        )
    }

    fn run(&self, line: &str) -> Finished {
        self.home.run(&self.inside(line))
    }

    fn issue(&self, user: &str) -> String {
        self.run(&format!("trunkline token create {user}")).exits(0).stdout.trim().into()
    }

    fn revoked(&self) -> Vec<String> {
        let log = json_lines(&self.run("trunkline audit show --events --json").exits(0).stdout);
        let revoked = log.iter().filter(|it| it["event"] == "token_revoked");
        revoked.map(|it| it["details"]["user"].as_str().unwrap().into()).collect()
    }
}

#[test]
fn tokens_are_revoked_and_the_gateway_is_not_ready_until_there_is_room() {
    let disk = SmallDisk::new();
    let [ada, bob, cy] = ["ada", "bob", "cy"].map(|user| disk.issue(user));
    let (gateway, url) = disk.home.listen(&disk.inside("trunkline serve"));
    let outcome = |token: &str| {
        let message = "a".repeat(900);
        let echo = format!("call demo__echo message={message} --json --url {url} --token {token}");
        disk.home.run(&format!("trunkline {echo}")).json()["outcome"].as_str().unwrap().to_owned()
    };
    let until = |wanted: &str, token: &str| {
        eventually(|| (outcome(token) == wanted).then_some(()).ok_or(wanted.into()));
    };
    let ready = |status| {
        let answer = || Some(http::get(&url.replace("/mcp", "/readyz")));
        eventually(|| answer().filter(|it| it.status == status).ok_or(format!("{status}"))).body
    };
    ready(200);
    assert_eq!(outcome(&cy), "ok");

    // No call has to fail first.
    let refusal = eventually(|| {
        disk.run(FILL).exits(1);
        let answer = http::get(&url.replace("/mcp", "/readyz"));
        if answer.status == 503 { Ok(answer.body) } else { Err("503".into()) }
    });
    assert_has!(refusal, "the audit log can't be written: no storage space");
    assert!(!refusal.to_string().contains('/'), "{refusal}");

    for (user, token) in [("ada", &ada), ("bob", &bob)] {
        // Neither the log nor another program gets the room that the last revocation used.
        disk.run(FILL).exits(1);
        until("denied", &cy);
        assert_has!(disk.run(&format!("trunkline token revoke {user}")).exits(0).stdout, "revoked");
        until("auth", token);
    }
    assert_eq!(outcome(&cy), "denied");

    disk.run("rm state/filler").exits(0);
    ready(200);
    assert_eq!([outcome(&cy), outcome(&ada)], ["ok", "auth"]);
    gateway.signal(rustix::process::Signal::TERM);
    gateway.wait();
    disk.run("trunkline audit verify").exits(0);
    assert_eq!(disk.revoked(), ["ada", "bob"]);
    let refused = json_lines(&disk.run("trunkline audit show --json --outcome auth").stdout);
    assert!(refused.iter().map(|it| it["count"].as_u64().unwrap_or(1)).sum::<u64>() >= 3);
    assert_eq!(disk.run("stat -c %s state/reserve").exits(0).json(), json!(256 << 10));
}

#[test]
fn a_token_is_revoked_on_a_full_disk_with_no_gateway_running() {
    let disk = SmallDisk::new();
    disk.issue("ada");
    disk.run(FILL).exits(1);
    disk.run("trunkline token revoke ada").exits(0);
    disk.run("rm state/filler").exits(0);
    assert_eq!(disk.run("trunkline token list --json").exits(0).json()[0]["status"], "revoked");
    assert_eq!(disk.revoked(), ["ada"]);
}
