//! A wrong command line or configuration exits with 2, says how to fix it, and starts nothing.

use std::net::TcpListener;

use crate::support::{Home, assert_has};

#[test]
fn a_wrong_command_line_is_refused_before_anything_starts() {
    let home = Home::with_servers(&[("only", "touch started")]);
    let lines = [
        ("", "Usage"),
        ("lisst", "'list'"),
        ("list --token s3cret", "--url"),
        ("list toys -- touch started", "tools, resources, prompts"),
        ("list --config trunkline.toml -- touch started", "cannot be used with"),
        ("list --server only -- touch started", "cannot be used with"),
        ("list --token s3cret -- touch started", "cannot be used with"),
        ("list --era ancient -- touch started", "auto, modern, legacy"),
        ("list --timeout 5 -- touch started", "30s"),
        ("list --url s3cret", "http"),
        ("list --config trunkline.toml --server other", "one of \"only\""),
        ("call work s3cret -- touch started", "KEY=VALUE"),
        ("call work a=1 a=s3cret -- touch started", "given twice"),
        ("call work a=1 --args {} -- touch started", "cannot be used with"),
        ("call work --args {s3cret --json -- touch started", "--args is not JSON"),
        ("call work --answer [] -- touch started", "--answer is not a JSON object"),
        ("serve --stdio --listen 127.0.0.1:0", "cannot be used with"),
        ("serve --listen 8750", "IP:PORT"),
        ("serve --stdio --server other", "one of \"only\""),
        ("serve --stdio --config absent.toml", "absent.toml"),
        ("serve --stdio --state trunkline.toml/state", "state directory"),
        ("sample dsek", "'desk'"),
        ("sample demo --fault backend-timeout", "--fault"),
    ];
    for (line, hint) in lines {
        let refused = home.run(&format!("trunkline {line}")).exits(2);
        assert_has!(refused.stderr, hint);
        assert!(
            refused.stdout.is_empty() && !refused.stderr.contains("s3cret"),
            "{line}: {refused:?}"
        );
    }
    assert!(!home.path("started").exists());
}

#[test]
fn a_servers_command_without_the_dashes_is_told_to_add_them() {
    let commands = [
        "doctor",
        "list",
        "list tools",
        "call add",
        "read a:b",
        "prompt greet",
        "scan",
        "tap --trace t.jsonl",
        "replay t.jsonl",
        "ask why --model ollama:m",
        "chat --model ollama:m",
    ];
    for command in commands {
        for server in ["python server.py", "npx -y server", "./server"] {
            let refused = Home::new().run(&format!("trunkline {command} {server}")).exits(2);
            assert_has!(refused.stderr, "-- before a server's command");
        }
    }
}

#[test]
fn a_wrong_header_is_refused_without_its_value() {
    let (url, heads) = crate::support::http::refusing("401 Unauthorized");
    let flags = [
        "--header s3cret",
        "--header 'Bad Name: s3cret'",
        "--token 's3cret\nX-Other: 1'",
        "--token s3cret --header 'authorization: s3cret'",
    ];
    for flags in flags {
        let refused = Home::new().run(&format!("trunkline list --url {url} {flags}")).exits(2);
        assert!(!refused.stderr.contains("s3cret"), "{refused:?}");
    }
    assert!(heads.try_recv().is_err());
}

#[test]
fn a_bad_configuration_names_the_file_the_line_and_the_fix() {
    let home = Home::new();
    home.write("trunkline.toml", "[servers.files]\ncommand = 'npx'\narsg = ['s3cret']\n");
    home.write("client.json", "{\n  \"mcpServers\": {\n    \"files\": { \"command\": s3cret ]\n");
    let lines = [
        ("serve --stdio", "trunkline.toml:3", "`args`"),
        ("list --json --config trunkline.toml", "trunkline.toml:3", "`args`"),
        ("serve --stdio --config client.json", "client.json:3", "help"),
    ];
    for (line, place, fix) in lines {
        let refused = home.run(&format!("trunkline {line}")).exits(2);
        assert_has!(refused.stderr, "error: ", place, fix);
        assert!(refused.stdout.is_empty() && !refused.stderr.contains("s3cret"), "{refused:?}");
    }
}

#[test]
fn a_wrong_variable_is_named() {
    for variable in ["TRUNKLINE_SECRET", "TRUNKLINE_LOG"] {
        let refused =
            Home::new().run(&format!("env {variable}=s3cret trunkline serve --stdio")).exits(2);
        assert_has!(refused.stderr, variable);
        assert!(!refused.stderr.contains("s3cret"));
    }
}

#[test]
fn a_port_in_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for command in ["serve", "sample demo"] {
        let refused = Home::new().run(&format!("trunkline {command} --listen {address}")).exits(2);
        assert_has!(refused.stderr, address, "choose another");
    }
}

#[test]
fn the_state_directory_is_the_flags_else_the_variables() {
    let home = Home::new();
    home.run("env TRUNKLINE_STATE=second trunkline --state first sample desk").exits(0);
    assert!(home.path("first/secret").exists() && !home.path("second").exists());
    home.run("env TRUNKLINE_STATE=second trunkline call desk__list_resets -- trunkline serve --stdio --state third").exits(0);
    assert!(home.path("third/secret").exists() && !home.path(".local").exists());
    home.run("env TRUNKLINE_STATE=second trunkline sample desk").exits(0);
    assert!(home.path("second/secret").exists());
}

#[test]
fn a_trace_cannot_share_a_stream_with_the_client() {
    let home = Home::with_servers(&[("only", "touch started")]);
    let commands = [
        "tap --trace FILE -- touch started",
        "tap --trace FILE --config trunkline.toml",
        "serve --stdio --trace FILE",
    ];
    for command in commands {
        for file in ["/dev/stdout", "/dev/fd/1", "/dev/stdin", "out >out"] {
            let line = format!("sh -c 'trunkline {}'", command.replace("FILE", file));
            assert_has!(home.run(&line).exits(2).stderr, "among the client's messages");
        }
    }
    assert!(!home.path("started").exists());
    assert_has!(home.run("trunkline tap --trace /dev/stderr -- true").exits(0).stderr, "open");
}

#[test]
fn a_public_url_that_names_the_endpoint_gets_a_warning() {
    let home = Home::new();
    for (url, is_warned) in
        [("example.com/mcp/", true), ("example.com/tools", false), ("mcp", false)]
    {
        home.write("trunkline.toml", format!("public_url = 'https://{url}'"));
        let said = home.run("trunkline list --config trunkline.toml").exits(0).stderr;
        assert_eq!(said.contains("ends in /mcp"), is_warned, "{said}");
        assert_eq!(said.contains("write public_url = \"https://example.com\""), is_warned);
    }
}
