//! Several files as one configuration, and the gateway's own entry among them.

use serde_json::json;

use crate::machine::*;

#[test]
fn a_clash_is_settled_and_reported_only_when_it_matters() {
    let machine = Machine::new(&[]);
    let cursor = machine.write(
        "home/.cursor/mcp.json",
        r#"{"mcpServers": {"own": {"command": "theirs"}, "same": {"command": "x"},
            "differs": {"command": "first"}, "unwanted": {"command": "x"}}}"#,
    );
    machine.write(
        "home/.codex/config.toml",
        "mcp_servers.same.command = 'x'\nmcp_servers.differs.command = 'second'",
    );
    let config = machine.load(
        "trunkline.toml",
        "import = ['~/.cursor/mcp.json', 'home/.codex/config.toml', 'home/.cursor/mcp.json']
         servers.own.command = 'ours'
         servers.unwanted.enabled = false",
    );
    assert_eq!(
        (names(&config), skipped(&config)),
        (vec!["own", "same", "differs"], vec!["unwanted"])
    );
    assert_eq!(process(&config, "own").line, ["ours"]);
    assert_eq!(process(&config, "differs").line, ["first"]);
    assert_eq!(server(&config, "same").source, cursor);
    assert_eq!(config.warnings.len(), 1);
    assert_says(&config.warnings[0], &["\"differs\"", "mcp.json:2", "config.toml:2"]);
}

#[test]
fn importing_never_enables_what_a_file_disabled() {
    let machine = Machine::new(&[]);
    machine.write(
        "a.json",
        r#"{"mcpServers": {"off": {"command": "x"}, "own": {"command": "x", "disabled": true},
            "files": {"command": "x", "includeTools": ["read", "write", "list"]}}}"#,
    );
    machine.write(
        "b.toml",
        "mcp_servers.off = { command = 'x', enabled = false }
         mcp_servers.files = { command = 'x', enabled_tools = ['read', 'write', 'move'], disabled_tools = ['write'] }",
    );
    for order in ["['a.json', 'b.toml']", "['b.toml', 'a.json']"] {
        let config = machine.load("trunkline.toml", format!("import = {order}"));
        assert_eq!((names(&config), skipped(&config)), (vec!["files"], vec!["off", "own"]));
        let offered =
            ["read", "write", "list", "move"].map(|tool| config.servers[0].offers_tool(tool));
        assert_eq!(offered, [true, false, false, false]);
        assert_says(&config.warnings[0], &["\"off\"", "stays off"]);
    }
}

#[test]
fn a_bad_import_is_explained() {
    let machine = Machine::new(&[]);
    let import = |name: &str| machine.try_load("trunkline.toml", format!("\nimport = ['{name}']"));
    machine.write("team/b.toml", "import = ['../trunkline.toml']");
    machine.write("broken.json", "{\n\n]");
    machine.write("policy.toml", "[policy]\nfile = 'p.cedar'");
    for depth in 0..20 {
        machine.write(&format!("{depth}.toml"), format!("import = ['{}.toml']", depth + 1));
    }
    for (name, parts) in [
        ("gone.json", ["trunkline.toml:2", "gone.json\" does not exist"]),
        ("home", ["trunkline.toml:2", "is a directory"]),
        ("trunkline.toml", ["trunkline.toml:2", "cycle"]),
        ("team/b.toml", ["b.toml:1", "cycle"]),
        ("broken.json", ["broken.json:3", "invalid JSON"]),
        ("policy.toml", ["[policy]", "would not be enforced"]),
        ("0.toml", ["15.toml:1", "16 deep"]),
    ] {
        assert_says(import(name).unwrap_err(), &parts);
    }

    machine.write("empty.json", "");
    assert_says(&import("empty.json").unwrap().warnings[0], &["empty.json", "is empty"]);
    machine.write("open.toml", "auth.anonymous = true\nservers.a.command = 'x'");
    let config = import("open.toml").unwrap();
    assert_eq!((names(&config), config.anonymous), (vec!["a"], false));
    assert_says(&config.warnings[0], &["only the servers", "open.toml"]);
}

#[test]
fn the_gateway_never_launches_itself() {
    let machine = Machine::new(&[]);
    let executable = std::env::current_exe().unwrap();
    for (line, is_itself) in [
        (&["trunkline", "serve", "--stdio"][..], true),
        (&["/opt/bin/trunkline", "--state", "dir", "serve"], true),
        (&[r"C:\Tools\Trunkline.exe", "serve"], true),
        (&[executable.to_str().unwrap(), "serve"], true),
        (&["trunkline serve --stdio"], true),
        (&["sh", "-c", "exec ~/bin/trunkline serve --stdio"], true),
        (&["npx", "mcp-remote", "http://localhost:8750/mcp"], true),
        (&["trunkline", "sample", "demo"], false),
        (&["ssh", "host", "trunkline", "serve", "--stdio"], false),
        (&["other", "serve"], false),
    ] {
        let file = json!({"mcpServers": {"a": {"command": line[0], "args": line[1..]}}});
        let config = machine.load("mcp.json", file.to_string());
        assert_eq!(
            (config.skipped.len(), config.servers.is_empty()),
            (is_itself.into(), is_itself),
            "{line:?}"
        );
    }
}

#[test]
fn the_gateway_never_connects_to_its_real_address() {
    let mut config = Machine::new(&[]).load(
        "trunkline.toml",
        "public_url = 'https://example.com/gw'
         servers.default.url = 'http://localhost:8750/mcp'
         servers.public.url = 'https://example.com:443/gw/mcp/files'
         servers.neighbour.url = 'https://example.com/gw2/mcp'
         servers.moved.url = 'http://127.0.0.1:9000/mcp'
         servers.remote.url = 'http://example.org:9000/mcp'",
    );
    let loaded = config.clone();
    assert_eq!(skipped(&config), ["default", "public"]);

    config.set_listen("0.0.0.0:9000".parse().unwrap());
    assert_eq!(names(&config), ["default", "neighbour", "remote"]);
    assert_eq!(skipped(&config), ["public", "moved"]);

    config.set_listen(loaded.listen);
    assert_eq!(config, loaded);
}
