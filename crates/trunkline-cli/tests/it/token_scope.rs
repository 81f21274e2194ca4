//! Where `TRUNKLINE_TOKEN` goes.

use std::io::Write;
use std::net::TcpListener;
use std::thread;

use serde_json::json;

use crate::login::{agree, answer, serve};
use crate::support::{Home, Process, assert_has, http, request};

const EXPORTED: &str = "env TRUNKLINE_TOKEN=s3cret";

#[test]
fn g12_no_command_sends_the_token_to_another_server_and_each_says_why() {
    let home = Home::new();
    home.write("recorded", "");
    let mut tap = home.start("trunkline tap --trace recorded -- trunkline sample demo");
    tap.exchange(&request("tools/list", json!({})));
    tap.finish().exits(0);
    for command in [
        "list",
        "call add",
        "call add --json",
        "read demo://greeting",
        "prompt greet",
        "scan",
        "doctor",
        "replay recorded",
        "tap --trace relay.jsonl",
        "ask Hello --model ollama:any --base-url ORIGIN --yes",
    ] {
        let (url, heads) = http::refusing("401 Unauthorized");
        let origin = url.trim_end_matches("/mcp");
        let command = command.replace("ORIGIN", origin);
        let refused = home.run(&format!("{EXPORTED} trunkline {command} --url {url}"));
        let said = refused.stdout + &refused.stderr;
        assert_has!(said, "TRUNKLINE_TOKEN wasn't sent", format!("TRUNKLINE_TOKEN_URL={origin}"));
        let heads: String = heads.try_iter().collect();
        assert!(heads.contains("post /mcp") && !heads.contains("s3cret"), "{command}: {heads}");
    }
}

#[test]
fn g12_a_tap_on_http_keeps_the_token_from_another_server_too() {
    let (home, (url, heads)) = (Home::new(), http::refusing("401 Unauthorized"));
    let (tap, near) = home.listen(&format!("{EXPORTED} trunkline tap --trace t --url {url}"));
    assert_eq!(http::post(&near, &request("tools/list", json!({}))).status, 401);
    assert!(!heads.recv().unwrap().contains("s3cret"));
    tap.says("TRUNKLINE_TOKEN wasn't sent");
}

#[test]
fn g12_the_token_goes_to_the_named_origin_or_else_to_the_configured_gateway() {
    for (variable, file, is_sent) in [
        ("http://ADDRESS", "", true),
        ("HTTP://ADDRESS/mcp/other", "not TOML", true),
        ("https://ADDRESS", "", false),
        ("http://127.0.0.1", "", false),
        ("http://ADDRESS@example.com", "", false),
        ("https://mcp.example.com", "listen = 'ADDRESS'", false),
        ("", "listen = 'ADDRESS'", true),
        ("", "listen = '0.0.0.0:PORT'", true),
        ("", "listen = 'ADDRESS'\npublic_url = 'https://mcp.example.com'", true),
        ("", "public_url = 'http://ADDRESS/gateway'", true),
        ("", "public_url = 'https://ADDRESS'", false),
        ("", "listen = '127.0.0.2:PORT'", false),
        ("", "listen = 'ADDRESS'\ntls = { cert = 'c', key = 'k' }", false),
        ("", "listen = 'ADDRESS'\nnot TOML", false),
        ("", "[servers.theirs]\nurl = 'http://ADDRESS/mcp'", false),
    ] {
        let (home, (url, heads)) = (Home::new(), http::refusing("401 Unauthorized"));
        let address = url.split('/').nth(2).unwrap();
        let port = address.split_once(':').unwrap().1;
        let fill = |text: &str| text.replace("ADDRESS", address).replace("PORT", port);
        home.write("trunkline.toml", fill(file));
        let line =
            format!("{EXPORTED} TRUNKLINE_TOKEN_URL={} trunkline list --url {url}", fill(variable));
        let said = home.run(&line).exits(5).stderr;
        assert_eq!(heads.recv().unwrap().contains("bearer s3cret"), is_sent, "{variable} {file}");
        assert_eq!(said.contains("wasn't sent"), !is_sent, "{said}");
    }
}

#[test]
fn g12_a_terminal_is_told_which_file_was_found_and_sent_the_token() {
    let (home, (proxy, _heads)) = (Home::new(), http::refusing("403 Forbidden"));
    let demo = "servers.demo = { command = 'trunkline', args = ['sample', 'demo'] }";
    home.write("trunkline.toml", format!("public_url = 'https://gateway.invalid'\n{demo}"));
    let remote =
        format!("{EXPORTED} HTTPS_PROXY={proxy} trunkline list --url https://gateway.invalid");
    for (line, words) in [
        (&*remote, "Sending TRUNKLINE_TOKEN to https://gateway.invalid"),
        ("trunkline list", "Using the servers of"),
    ] {
        let shown = Process::on_terminal(home.command(line)).wait().stderr;
        assert_has!(shown, words, "/trunkline.toml");
        assert!(!home.run(line).stderr.contains(words));
    }
}

#[test]
fn g12_a_token_url_that_is_none_is_refused_and_not_repeated() {
    let (home, (url, heads)) = (Home::new(), http::refusing("401 Unauthorized"));
    for value in ["s3cret", "s3cret.example.com:8750"] {
        let line = format!("{EXPORTED} TRUNKLINE_TOKEN_URL={value} trunkline list --url {url}");
        let said = home.run(&line).exits(2).stderr;
        assert!(said.contains("TRUNKLINE_TOKEN_URL is not") && !said.contains("s3cret"), "{said}");
    }
    assert!(heads.try_recv().is_err());
}

#[test]
fn g12_the_token_follows_no_redirect_and_reaches_no_child_process() {
    let (home, (elsewhere, heads)) = (Home::new(), http::refusing("401 Unauthorized"));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            http::read_message(&stream);
            let _ = write!(
                stream,
                "HTTP/1.1 307 \r\nConnection: close\r\nLocation: {elsewhere}\r\n\r\n"
            );
        }
    });
    let line = format!("{EXPORTED} TRUNKLINE_TOKEN_URL={url} trunkline list --url {url}");
    assert_has!(home.run(&line).exits(4).stderr, "it redirects to");
    assert!(heads.try_recv().is_err());

    let server = "{ command = 'sh', args = ['-c', 'env >> seen'], inherit_env = true }";
    home.write("trunkline.toml", format!("servers.a = {server}"));
    for command in ["list", "doctor", "tap --trace t"] {
        home.run(&format!("{EXPORTED} trunkline {command} -- sh -c 'env >> seen'"));
    }
    home.run(&format!("{EXPORTED} trunkline list --config trunkline.toml"));
    let seen = home.read("seen");
    assert!(seen.matches("HOME=").count() >= 4 && !seen.contains("s3cret"), "{seen}");
}

#[test]
fn g12_another_server_gets_its_own_login_while_the_token_is_exported() {
    let (home, url) = (Home::new(), serve(answer) + "/mcp");
    let login = home.start(&format!("trunkline login {url}"));
    agree(&login);
    login.finish().exits(0);
    let called = home.run(&format!("{EXPORTED} trunkline call whoami --url {url}"));
    assert_eq!(called.exits(0).stdout, "a person\n");
}
