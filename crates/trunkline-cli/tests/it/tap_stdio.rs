//! `tap` with a client on stdio, and the file that it writes.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::{Value, json};

use crate::support::{Home, assert_has, call, eventually, json_lines};

const TAP: &str = "trunkline tap --trace t.jsonl";

pub(crate) fn records(home: &Home) -> Vec<Value> {
    json_lines(&home.read("t.jsonl"))
}

/// Who did what, such as `client message`.
pub(crate) fn kinds<'a>(records: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    let kind = |it: &Value| format!("{} {}", it["from"], it["kind"]).replace('"', "");
    records.into_iter().map(kind).collect()
}

fn from<'a>(side: &str, records: &'a [Value]) -> Vec<&'a Value> {
    records.iter().filter(|it| it["from"] == side).collect()
}

#[test]
fn no_byte_changes_in_either_direction() {
    let home = Home::new();
    let long = "x ".repeat(9 << 20);
    let input = [b"{ \"id\" : 1.50 }\r\n\n\xff\xfe\n", long.as_bytes(), b"\n{\"last\":1}"].concat();
    fs::write(home.path("in"), &input).unwrap();
    let mut tap = home.command(&format!("{TAP} -- cat"));
    let output = tap.stdin(File::open(home.path("in")).unwrap()).output().unwrap();
    assert!(output.status.success() && output.stdout == input && output.stderr.is_empty());

    let records = records(&home);
    let said = from("server", &records);
    let expected = ["message", "text", "text", "message", "end"].map(|it| format!("server {it}"));
    assert_eq!(kinds(said.clone()), expected);
    assert_has!(said[2]["text"], format!("[cut from {} bytes] x x", long.len()));
    assert_has!(home.read("t.jsonl"), r#""message":{ "id" : 1.50 }"#);
    assert_eq!(fs::metadata(home.path("t.jsonl")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn stderr_and_the_exit_status_pass_while_the_input_is_open() {
    let home = Home::new();
    let ended = home.start(&format!("{TAP} -- sh -c 'printf oops >&2; exit 7'")).wait().exits(7);
    assert_eq!(ended.stderr, "oops");
    let records = records(&home);
    assert_eq!(kinds(&records), ["client open", "server stderr", "server end"]);
    assert_eq!(records[2]["text"], "exited with status 7");
}

#[test]
fn a_signal_reaches_the_server_and_nothing_outlives_it() {
    let home = Home::new();
    home.write("server", "trap 'exit 9' INT; sleep 600 & echo $! > child; echo up >&2; wait");
    let tap = home.start(&format!("{TAP} -- sh server"));
    tap.says("up");
    tap.signal(Signal::INT);
    tap.wait().exits(9);
    let child = Pid::from_raw(home.read("child").trim().parse().unwrap()).unwrap();
    let is_zombie = || home.read(&format!("/proc/{child}/stat")).contains(") Z");
    eventually(|| {
        let is_gone = test_kill_process(child).is_err() || is_zombie();
        is_gone.then_some(()).ok_or("the server's child to end".into())
    });
    home.run(&format!("{TAP} -- sh -c 'kill -TERM $$'")).exits(143);
}

#[test]
fn a_server_that_cannot_start_is_recorded_as_unsent() {
    let home = Home::new();
    assert_has!(home.run(&format!("{TAP} -- no-such-server")).exits(4).stderr, "was not found");
    assert_eq!(kinds(&records(&home)), ["client open", "client unsent"]);
}

#[test]
fn several_taps_share_a_file_and_lose_nothing_when_killed() {
    let home = Home::new();
    let mut taps = [(); 3].map(|()| home.start(&format!("{TAP} -- cat")));
    let message = json!({ "text": "a b ".repeat(20_000) });
    for _ in 0..5 {
        taps.iter_mut().for_each(|tap| tap.send(&message));
    }
    for mut tap in taps {
        (0..5).for_each(|_| assert_eq!(tap.exchange(&json!([])), message));
        (0..6).for_each(|_| assert_eq!(tap.exchange(&json!([])), json!([])));
    }
    let text = home.read("t.jsonl");
    let whole = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    assert_eq!(whole.filter(|it| it["message"] == message).count(), 3 * 5 * 2);
}

#[test]
fn a_file_that_cannot_be_opened_stops_the_start() {
    let refused = Home::new().run("trunkline tap --trace no/t.jsonl -- cat").exits(2);
    assert_has!(refused.stderr, "can't write the trace \"no/t.jsonl\"");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_reported_once_and_the_traffic_goes_on() {
    let home = Home::new();
    let mut tap = home.start("trunkline tap --trace /dev/full -- cat");
    (0..3).for_each(|id| assert_eq!(tap.exchange(&json!([id])), json!([id])));
    assert_eq!(tap.finish().exits(0).stderr.matches("is losing records").count(), 1);
}

#[test]
fn secrets_of_the_command_line_and_the_environment_stay_out() {
    let home = Home::new();
    home.write("server", r#"echo "got $2 and $SHOP_KEY in $PWD" >&2"#);
    let line = format!("env SHOP_KEY=walnut-walnut {TAP} -- sh server --api-key 'pecan and pecan'");
    assert_has!(home.run(&line).exits(0).stderr, "got pecan and pecan and walnut-walnut");
    assert_has!(
        home.read("t.jsonl"),
        r#""sh server --api-key [redacted]""#,
        "got [redacted] and [redacted] in /"
    );
}

#[test]
fn an_oauth_code_stays_out_even_at_the_start_of_a_form() {
    let home = Home::new();
    home.write("server", "echo 'code=one-time&grant_type=authorization_code'; echo code=137");
    home.run("trunkline tap --trace form.jsonl -- sh server").exits(0);
    assert_has!(home.read("form.jsonl"), "code=[redacted]&grant_type=", "code=137");
}

#[test]
fn the_gateway_records_both_hops() {
    for command in ["serve --stdio", "tap --config trunkline.toml"] {
        let home = Home::new();
        let server = "echo \"key $LOGIN_TOKEN\" >&2; exec trunkline sample demo";
        let env = "{ LOGIN_TOKEN = 'almond-almond', MODE = 'production' }";
        let entry = format!("command = 'sh'\nargs = ['-c', '{server}']\nenv = {env}");
        home.write("trunkline.toml", format!("[servers.demo]\n{entry}"));
        let mut gateway = home.start(&format!("trunkline {command} --trace t.jsonl"));
        gateway.exchange(&call("demo__echo", json!({ "message": "production" })));
        gateway.finish().exits(0);

        let records = records(&home);
        let on = |server: &'static str| records.iter().filter(move |it| it["server"] == server);
        let expected = ["client open", "client message", "server message", "client end"];
        assert_eq!(kinds(on("gateway")), expected);
        let sent = on("demo").find(|it| it["message"]["params"]["name"] == "echo").unwrap();
        assert_eq!(sent["client"], "gateway");
        assert_eq!(sent["message"]["params"]["arguments"]["message"], "production");
        assert!(on("demo").any(|it| it["kind"] == "stderr" && it["text"] == "key [redacted]"));
        assert_eq!(on("demo").next_back().unwrap()["text"], "exited with status 0");
    }
}
