//! SIGHUP makes `serve` read its configuration again.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Home, Process, Script, assert_has, call, eventually, http};

const DEMO: &str = "trunkline sample demo";

fn sum(url: &str, tool: &str) -> http::Response {
    http::post(url, &call(tool, json!({ "a": 19, "b": 23 })))
}

#[test]
fn servers_come_and_go_while_a_call_to_another_runs() {
    let home =
        Script::new("until [ -e go ]; do sleep 0.05; done; reply '{\"content\":[]}'").in_new_home();
    home.configure(&[("slow", "sh server"), ("old", DEMO)]);
    let (gateway, url) = home.listen("trunkline serve");
    let caller = home.start(&format!("trunkline call slow__work --url {url}"));
    home.receives("server", "tools/call");

    home.configure(&[("new", DEMO), ("slow", "sh server")]);
    gateway.signal(Signal::HUP);
    gateway.says(r#"reloaded the configuration: added ["new"], changed [], removed ["old"]"#);
    assert_has!(sum(&url, "new__add").body["result"]["content"][0]["text"], "42");
    assert_has!(sum(&format!("{url}/new"), "add").body["result"]["content"][0]["text"], "42");
    assert_eq!(sum(&url, "old__add").body["error"]["code"], -32602);
    assert_eq!(sum(&format!("{url}/old"), "add").status, 404);
    home.write("go", "");
    caller.wait().exits(0);
    assert_eq!(home.received("server", "server/discover").len(), 1);
}

#[test]
fn a_file_that_cant_be_taken_whole_changes_nothing() {
    let home = Home::with_servers(&[("demo", DEMO)]);
    let (gateway, url) = home.listen("trunkline serve");
    for (text, reason) in [
        ("[serverz.x]", "did you mean `servers`"),
        ("[policy]\nfile = 'absent.cedar'", "absent.cedar"),
        ("[auth]\ntokens = true", "a change to [auth] needs a restart"),
    ] {
        home.write("trunkline.toml", text);
        gateway.signal(Signal::HUP);
        gateway.says("the last good configuration stays in force");
        gateway.says(reason);
        assert_has!(sum(&url, "demo__add").body["result"]["content"][0]["text"], "42");
    }
}

#[test]
fn a_hangup_of_the_terminal_stops_the_gateway_instead() {
    let home = Home::with_servers(&[("demo", DEMO)]);
    // When the shell that leads the session ends, the terminal is no longer the gateway's.
    let script = "trunkline serve --listen 127.0.0.1:0 & read line";
    let mut shell = Process::on_screen(home.command(&format!("setsid --ctty sh -c '{script}'")));
    let url = shell.url();
    shell.type_in("\n");
    let address = url.trim_start_matches("http://").trim_end_matches("/mcp").to_owned();
    eventually(|| std::net::TcpStream::connect(&address).map_or(Ok(()), |_| Err("a stop".into())));
}
