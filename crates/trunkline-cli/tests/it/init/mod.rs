//! `trunkline init`, on clients' files in a home of the test's own.

mod agents;
mod clients;
mod editing;
mod location;
mod meaning;
mod names;
mod plan;
mod restrictions;
mod runs;
mod undoing;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Home, assert_has, names};

const CLAUDE: &str = ".claude.json";
const CURSOR: &str = ".cursor/mcp.json";
const GEMINI: &str = ".gemini/settings.json";
const CODEX: &str = ".codex/config.toml";
const OWN: &str = if cfg!(target_os = "macos") {
    "Library/Application Support/trunkline/trunkline.toml"
} else {
    ".config/trunkline/trunkline.toml"
};

fn application(file: &str) -> String {
    let folder = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    format!("{folder}/{file}")
}

fn desktop() -> String {
    application("Claude/claude_desktop_config.json")
}

fn demo() -> Value {
    json!({ "command": "trunkline", "args": ["sample", "demo"] })
}

impl Home {
    fn write_servers(&self, file: &str, servers: Value) {
        self.write(file, format!("{:#}\n", json!({ "mcpServers": servers })));
    }

    fn parsed(&self, file: &str) -> Value {
        serde_json::from_str(&self.read(file)).unwrap()
    }

    fn server_names(&self, file: &str) -> Vec<String> {
        self.parsed(file)["mcpServers"].as_object().unwrap().keys().cloned().collect()
    }

    fn mode(&self, file: &str) -> u32 {
        fs::metadata(self.path(file)).unwrap().permissions().mode() & 0o777
    }

    #[track_caller]
    fn init(&self) -> Value {
        self.run("trunkline init --yes --json").exits(0).json()
    }

    #[track_caller]
    fn undo(&self) -> Value {
        self.run("trunkline init --undo --json").exits(0).json()
    }
}

fn client<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["clients"].as_array().unwrap().iter().find(|it| it["client"] == name).unwrap()
}

/// Why a server stayed with a client.
#[track_caller]
fn reason<'a>(client: &'a Value, name: &str) -> &'a Value {
    let kept = client["kept"].as_array().unwrap().iter().find(|it| it["name"] == name);
    &kept.unwrap_or_else(|| panic!("{name} didn't stay: {client:#}"))["reason"]
}

fn notes(report: &Value) -> String {
    let notes = report["notes"].as_array().unwrap().iter();
    notes.map(|note| note.as_str().unwrap()).collect::<Vec<_>>().join("\n")
}

fn command_line(entry: &Value) -> String {
    let words = [&entry["command"]].into_iter().chain(entry["args"].as_array().unwrap());
    shlex::try_join(words.map(|word| word.as_str().unwrap())).unwrap()
}

#[test]
fn the_command_in_each_clients_file_serves_the_servers_of_all() {
    let (home, code) = (Home::new(), application("Code/User/mcp.json"));
    let (_remote, url) = home.listen("trunkline sample demo");
    home.write_servers(&desktop(), json!({ "a": demo() }));
    home.write_servers(CLAUDE, json!({ "a": demo(), "b": { "type": "http", "url": url } }));
    home.write_servers(CURSOR, json!({ "c": { "command": "trunkline sample demo" } }));
    home.write(&code, json!({ "servers": { "d": demo() }, "inputs": [] }));
    let filtered = json!({ "httpUrl": url, "includeTools": ["add"] });
    home.write_servers(GEMINI, json!({ "e": filtered }));
    let table = "command = 'trunkline'\nargs = ['sample', 'demo']\ndisabled_tools = ['add']";
    home.write(CODEX, format!("[mcp_servers.f]\n{table}"));
    home.run("trunkline init --yes --state 'my state'").exits(0);

    let entry = home.parsed(CURSOR)["mcpServers"]["trunkline"].clone();
    let line = command_line(&entry);
    assert_has!(line, "my state");
    for file in [&desktop(), CLAUDE, GEMINI] {
        assert_eq!(home.server_names(file), ["trunkline"]);
        assert_eq!(command_line(&home.parsed(file)["mcpServers"]["trunkline"]), line);
    }
    assert_eq!(command_line(&home.parsed(&code)["servers"]["trunkline"]), line);
    let args = entry["args"].to_string().replace(',', ", ");
    let table = format!(
        "[mcp_servers.trunkline]\ncommand = {}\nargs = {args}\nrequired = true",
        entry["command"]
    );
    assert_eq!(home.read(CODEX).trim(), table);

    let expected = "a__echo a__add b__echo b__add c__echo c__add d__echo d__add e__add f__echo";
    crate::support::eventually(|| {
        let listed = home.run(&format!("trunkline list --json -- {line}")).exits(0).json();
        let listed = names(&listed["tools"]).join(" ");
        (listed == expected).then_some(()).ok_or(listed)
    });
    let called = home.run(&format!("trunkline call c__add a=19 b=23 -- {line}")).exits(0);
    assert_eq!(called.stdout, "The sum is 42\n");
}

#[test]
fn variables_move_the_files() {
    let home = Home::new();
    let files =
        ["c/.claude.json", "v/Code/User/mcp.json", "g/.gemini/settings.json", "x/config.toml"];
    files.iter().for_each(|file| home.write(file, ""));
    home.write_servers(CLAUDE, json!({ "unused": demo() }));
    home.write_servers(files[2], json!({ "on": demo(), "off": demo() }));
    home.write("g/.gemini/mcp-server-enablement.json", json!({ "off": { "enabled": false } }));
    let variables = "CLAUDE_CONFIG_DIR=c VSCODE_APPDATA=v GEMINI_CLI_HOME=g CODEX_HOME=x";
    home.run(&format!("env {variables} trunkline init --yes")).exits(0);

    for file in files {
        assert_has!(home.read(file), "--stdio");
    }
    assert_eq!(home.server_names(files[2]), ["off", "trunkline"]);
    assert_eq!(home.server_names(CLAUDE), ["unused"]);
}

#[test]
fn a_clients_file_leads_on_to_the_gateways() {
    let home = Home::new();
    home.write_servers(CURSOR, json!({ "a": demo(), "b": { "command": "no-such-program" } }));
    home.init();
    let doctor = format!(r#"trunkline doctor --config {CURSOR} --call 'a__add={{"a":19,"b":23}}'"#);
    let checked = home.run(&doctor).exits(1).stdout;
    assert_has!(checked, OWN, "pass  calls", "b fails at the process layer");
    assert!(!checked.contains("config.empty") && !checked.contains("config.call"), "{checked}");
    let listed = home.run(&format!("trunkline list --config {CURSOR}")).exits(0);
    assert_has!(listed.stderr, "use --config", OWN);
}
