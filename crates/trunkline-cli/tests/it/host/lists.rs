//! How often the host lists a server's tools, and which of them it offers.

use serde_json::json;

use super::{CONFIG, Fixture, SCRIPT};
use crate::scripted::{call, say};
use crate::support::{Script, assert_has};

/// A legacy server that notes each list in the file `lists`. Calling `grow` adds the tool `new`.
fn legacy_server(declares_changes: bool) -> String {
    let tool = |name| json!({ "name": name, "inputSchema": { "type": "object" } });
    let greeting = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": { "tools": { "listChanged": declares_changes } },
        "serverInfo": { "name": "s", "version": "1" },
    });
    let before = json!({ "tools": [tool("a"), tool("b"), tool("grow")] });
    let after = json!({ "tools": [tool("new")] });
    let done = json!({ "content": [{ "type": "text", "text": "{}" }], "structuredContent": {} });
    format!(
        r#"send() {{ printf '{{"jsonrpc":"2.0",%s}}\n' "$1"; }}
reply() {{ send "\"id\":$id,\"result\":$1"; }}
tools='{before}'
while read -r line; do
  id=${{line#*\"id\":}}; id=${{id%%[,\}}]*}}
  case $line in
    *'"initialize"'*) reply '{greeting}';;
    *'"tools/list"'*) echo list >>lists; reply "$tools";;
    *'"grow"'*) tools='{after}'; send '"method":"notifications/tools/list_changed"'; reply '{done}';;
    *'"tools/call"'*) reply '{done}';;
    *'"id":'*) send "\"id\":$id,\"error\":{{\"code\":-32601,\"message\":\"No\"}}";;
  esac
done"#
    )
}

fn chat(tools: [&str; 2], declares_changes: bool, target: &str) -> Fixture {
    let fixture =
        Fixture::new([call(tools[0], "{}"), call(tools[1], "{}"), say("Done."), say("Bye.")]);
    fixture.home.write("server", legacy_server(declares_changes));
    let config = "[trust]\nmode = 'follow'\n[servers.s]\ncommand = 'sh'\nargs = ['server']\n";
    fixture.home.write("trunkline.toml", config);
    fixture.run_with_input("Go\nThanks\n", &format!("chat --yes {target}")).exits(0);
    fixture
}

#[test]
fn a_legacy_servers_tools_are_listed_once_for_a_whole_chat() {
    for (tools, declares_changes, target) in [
        (["a", "b"], true, SCRIPT),
        (["a", "b"], false, SCRIPT),
        (["a", "b"], true, &format!("{CONFIG} --server s")),
        (["s__a", "s__b"], false, CONFIG),
    ] {
        let fixture = chat(tools, declares_changes, target);
        assert_eq!(fixture.home.read("lists"), "list\n", "{target}");
    }
}

#[test]
fn they_are_listed_again_before_the_models_next_reply_when_it_announces_a_change() {
    for (tools, declares_changes, target) in [
        (["grow", "new"], true, SCRIPT),
        (["grow", "new"], false, SCRIPT),
        (["s__grow", "s__new"], true, CONFIG),
    ] {
        let fixture = chat(tools, declares_changes, target);
        assert_eq!(fixture.model.requests()[1]["tools"][0]["function"]["name"], tools[1]);
        assert_eq!(fixture.home.read("lists"), "list\nlist\n", "{target}");
    }
}

#[test]
fn a_tool_that_only_an_apps_page_calls_is_listed_to_the_operator_and_not_to_the_model() {
    let for_page = json!({ "ui": { "visibility": ["app"] } });
    for target in [SCRIPT, CONFIG] {
        let server = Script::replying(&json!({})).with_tool("_meta", for_page.clone());
        let fixture = Fixture::new([say("Hello.")]).with(server);
        fixture.home.configure(&[("s", "sh server")]);
        fixture.run(&format!("ask hi {target}")).exits(0);
        assert_eq!(fixture.model.offered(), [""; 0]);
        assert_has!(fixture.home.run(&format!("trunkline list {target}")).exits(0).stdout, "work");
    }
}
