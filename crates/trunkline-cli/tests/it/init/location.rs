//! G17: where `init` writes, and how the other commands find that file.

use serde_json::{Value, json};

use super::{CURSOR, OWN, client, demo, reason};
use crate::support::{Home, assert_has, names};

fn keyed() -> Value {
    let mut entry = demo();
    entry["env"] = json!({ "API_KEY": "s3cret" });
    entry
}

#[test]
fn nothing_is_written_in_a_checkout_or_in_the_current_folder() {
    for (marker, existing) in [(".git/HEAD", ""), (".git", "# Ours\n"), ("README", "# Mine\n")] {
        let home = Home::new();
        home.write_servers(CURSOR, json!({ "a": keyed() }));
        home.write(&format!("shop/{marker}"), "");
        if !existing.is_empty() {
            home.write("shop/trunkline.toml", existing);
        }
        let files = || home.run("find shop").exits(0).stdout;
        let before = files();
        let report = home.run("sh -c 'cd shop; XDG_CONFIG_HOME=. trunkline init --yes --json'");

        assert_eq!(report.exits(0).json()["config"], json!(home.path(OWN)));
        assert_eq!((files(), &*home.read("shop/trunkline.toml")), (before, existing));
        assert_has!(home.read(OWN), "s3cret");
        assert_eq!(
            [OWN, OWN.trim_end_matches("trunkline.toml")].map(|it| home.mode(it)),
            [0o600, 0o700]
        );
        assert_eq!(home.run("trunkline call a__add a=19 b=23").exits(0).stdout, "The sum is 42\n");
    }
}

#[test]
fn a_home_that_is_kept_in_git_ignores_the_files() {
    let home = Home::new();
    home.write_servers(CURSOR, json!({ "a": keyed() }));
    home.run("git init --quiet").exits(0);
    assert_eq!(client(&home.init(), "Cursor")["moved"], json!(["a"]));
    home.run("git add --all").exits(0);
    home.run("git grep --cached s3cret").exits(1);
    home.run("git grep --cached stdio").exits(0);
}

#[test]
fn a_file_in_a_checkout_takes_no_key() {
    let home = Home::new();
    home.write("shop/.git/HEAD", "");
    let by_variable = json!({
        "command": "x", "args": ["--token", "${TOKEN}"], "env": { "AUTH": "Bearer ${env:TOKEN}" },
    });
    let mut servers = json!({ "a": demo(), "b": by_variable });
    for (at, line) in [
        "npx -y @scope/server2@1.2.3 /srv/docs2 -p 8080 --host localhost:80",
        "python3 -m server postgres://ada:${PASSWORD}@${HOST:-db}/db --token=${A:-}",
        "docker run -i --rm -e TOKEN -e A=${A} ghcr.io/a/b:latest",
        "x https://example.com/mcp --header 'Authorization: Bearer ${TOKEN}'",
        "sh -c 'cd ${HOME} && uvx server==1.2 -p $PASSWORD'",
    ]
    .into_iter()
    .enumerate()
    {
        let words = shlex::split(line).unwrap();
        servers[format!("b{at}")] = json!({ "command": words[0], "args": words[1..] });
    }
    home.write_servers(CURSOR, servers);
    let first = home.run("trunkline init --yes --json --config shop/trunkline.toml").exits(0);
    assert_eq!(client(&first.json(), "Cursor")["kept"], json!([]));

    for entry in [
        keyed(),
        json!({ "command": "x", "env": { "A": "${A:-s3cret}" } }),
        json!({ "command": "x", "args": ["--api-key", "s3cret"] }),
        json!({ "command": "x --token=s3cret" }),
        json!({ "command": "x", "args": ["postgres://ada:s3cret@db/db"] }),
        json!({ "command": "x", "args": ["postgres://ada:s3cret@${HOST}/db"] }),
        json!({ "command": "x", "args": ["postgres://ada:${A:-s3cret}@db/db"] }),
        json!({ "command": "sh", "args": ["-c", "cd ${HOME} && x --pass sesame"] }),
        json!({ "command": "sh", "args": ["-c", "DB='sesame' x ${A}"] }),
        json!({ "command": "x", "args": ["--token", "${A}sesame"] }),
        json!({ "command": "x", "args": ["-p", "sesame"] }),
        json!({ "command": "x", "args": ["-psesame"] }),
        json!({ "command": "x", "args": ["--header", "X-Id: sesame"] }),
        json!({ "command": "x", "args": ["ada:sesame@tcp(${HOST})/db"] }),
        json!({ "command": "x", "args": ["ada", "s3cret"] }),
        json!({ "command": "x", "args": [r#"{"host": "${HOST}", "pin": 1234}"#] }),
        json!({ "url": "https://ada:sesame@${HOST}/mcp" }),
        json!({ "url": "https://example.com/mcp?key=s3cret" }),
        json!({ "url": "https://example.com/s3cret0123456789abcdef/mcp" }),
        json!({ "url": "https://example.com", "headers": { "X": "s3cret" } }),
    ] {
        let mut file = home.parsed(CURSOR);
        file["mcpServers"]["c"] = entry;
        home.write(CURSOR, file);
        assert_has!(reason(client(&home.init(), "Cursor"), "c"), "git repository", "--undo");
        home.run("grep -r -e s3cret -e sesame shop").exits(1);
    }
}

#[test]
fn every_command_finds_the_file_in_one_order() {
    let home = Home::new();
    let file = |name| format!("[servers.{name}]\ncommand = 'trunkline'\nargs = ['sample', 'demo']");
    let finds = |variables: &str, name: &str| {
        let run = |line: &str| home.run(&format!("env {variables} trunkline {line}"));
        let listed = run("list --json").exits(0).json();
        assert_eq!(names(&listed["tools"])[0], format!("{name}__echo"));
        run(&format!("trust status {name}")).exits(0);
        run(&format!("doctor --server {name}")).exits(0);
        run(&format!("serve --stdio --server {name}")).exits(0);
        assert_has!(run(&format!("login {name}")).exits(2).stderr, "is a program");
    };
    assert_has!(home.run("trunkline list").exits(2).stderr, "--config");
    assert_has!(home.run("trunkline policy check").exits(2).stderr, "trunkline init");
    assert_has!(home.run("trunkline serve --stdio").exits(0).stderr, "the samples");

    home.write(OWN, file("users"));
    finds("", "users");
    home.write_servers(CURSOR, json!({ "recorded": demo() }));
    home.run("trunkline init --yes --config elsewhere/gateway.toml").exits(0);
    finds("", "recorded");
    home.write("trunkline.toml", file("here"));
    finds("TRUNKLINE_CONFIG=", "here");
    home.write("named.toml", file("named"));
    finds("TRUNKLINE_CONFIG=named.toml", "named");

    let refused = home.run("env TRUNKLINE_CONFIG=absent.toml trunkline token list").exits(2);
    assert_has!(refused.stderr, "TRUNKLINE_CONFIG", "absent.toml");
    home.run("rm trunkline.toml elsewhere/gateway.toml").exits(0);
    assert_has!(home.run("trunkline token list").exits(2).stderr, "gateway.toml", "--undo");
}
