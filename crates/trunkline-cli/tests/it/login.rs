//! `login` and `logout`, and the commands and gateways that use what they keep.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use serde_json::{Value, json};
use url::Url;

use crate::support::{Home, MODERN, Process, assert_has, call, eventually, http, request};

/// A server with the tool `whoami`, which is its own provider. Returns its URL.
fn protected() -> String {
    serve(answer) + "/mcp"
}

/// Gives `answer` the origin, which is returned too, and each request's head and body.
pub(crate) fn serve(
    answer: impl Fn(&str, &str, &str) -> (u16, Value) + Send + Sync + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let ours = origin.clone();
    let respond = move |mut stream: TcpStream| {
        let (head, body) = http::read_message(&stream);
        let (status, answer) = answer(&ours, &head, &body);
        let lack = if status == 403 { r#", error="insufficient_scope", scope="edit""# } else { "" };
        let _ = write!(
            stream,
            "HTTP/1.1 {status} \r\nConnection: close\r\nContent-Type: application/json\r\n\
             WWW-Authenticate: Bearer resource_metadata=\"{ours}/resource\"{lack}\r\n\r\n{answer}"
        );
    };
    thread::spawn(move || {
        thread::scope(|scope| {
            for stream in listener.incoming().flatten() {
                scope.spawn(|| respond(stream));
            }
        });
    });
    origin
}

pub(crate) fn answer(origin: &str, head: &str, body: &str) -> (u16, Value) {
    let bearer = head.lines().find_map(|line| line.strip_prefix("authorization: bearer "));
    let document = match (head.split(' ').nth(1).unwrap_or_default(), bearer) {
        ("/resource", _) => json!({"resource": origin, "authorization_servers": [origin]}),
        ("/.well-known/oauth-authorization-server", _) => json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "code_challenge_methods_supported": ["S256"],
        }),
        ("/register", _) => json!({"client_id": "registered"}),
        ("/token", _) if body.contains("client_credentials") => {
            json!({"access_token": "token-of-machine"})
        }
        ("/token", _) => json!({"access_token": "token-of-person"}),
        ("/mcp", Some(token)) if token.starts_with("token-of-") => {
            let result = json!({
                "resultType": "complete",
                "supportedVersions": [MODERN],
                "capabilities": {"tools": {}},
                "tools": [{"name": "whoami", "inputSchema": {"type": "object"}}],
                "content": [{"type": "text", "text": token.replace("token-of-", "a ")}],
            });
            json!({"jsonrpc": "2.0", "id": serde_json::from_str::<Value>(body).unwrap()["id"], "result": result})
        }
        _ => return (401, json!({})),
    };
    (200, document)
}

/// Comes back from the page that `login` shows, and returns that page's address.
pub(crate) fn agree(login: &Process) -> String {
    login.says("this page:\n");
    let page = Url::parse(login.says("\n").trim()).unwrap();
    let parameter = |name| page.query_pairs().find(|(it, _)| it == name).unwrap().1;
    http::get(&format!("{}?code=yes&state={}", parameter("redirect_uri"), parameter("state")));
    page.into()
}

#[test]
fn a_url_is_called_with_its_login_until_the_logout() {
    let (home, url) = (Home::new(), protected());
    let whoami = format!("trunkline call whoami --url {url}");
    assert_has!(home.run(&whoami).exits(5).stderr, format!("run `trunkline login {url}`"));

    let login = home.start(&format!("trunkline login {url} --scope notes --json"));
    assert_has!(agree(&login), "scope=notes");
    let login = login.finish().exits(0);
    assert_eq!(login.json()["logins"][0]["scopes"], json!(["notes"]));
    assert!(!(login.stdout + &login.stderr).contains("token-of"));
    assert_eq!(home.run(&whoami).exits(0).stdout, "a person\n");
    assert_eq!(home.run(&format!("{whoami} --token token-of-guest")).exits(0).stdout, "a guest\n");

    assert_has!(home.run(&format!("trunkline logout {url}")).exits(0).stdout, "Logged out");
    home.run(&whoami).exits(5);
    assert_has!(home.run(&format!("trunkline logout {url}")).exits(0).stdout, "no login");
}

#[test]
fn a_running_gateway_asks_for_a_login_and_follows_it() {
    let home = Home::new();
    home.write("trunkline.toml", format!("[servers.\"my wiki\"]\nurl = '{}'", protected()));
    let (gateway, url) = home.listen("trunkline serve");
    let command = "trunkline login 'my wiki'";
    gateway.says(&format!("down: needs a login: run `{command}`"));
    let instructions = || http::post(&url, &request("server/discover", json!({}))).body.to_string();
    assert_has!(instructions(), command);
    let readiness = http::get(&url.replace("/mcp", "/readyz"));
    assert_eq!(readiness.body, "no server is up, and one needs a login\n");

    let says = |words: &str| {
        eventually(|| {
            let answer = http::post(&url, &call("my_wiki__whoami", json!({}))).body.to_string();
            if answer.contains(words) { Ok(()) } else { Err(answer) }
        })
    };
    let login = home.start(command);
    agree(&login);
    login.finish().exits(0);
    says("a person");
    let as_guest = format!("trunkline call my_wiki__whoami --url {url} --token token-of-guest");
    assert_eq!(home.run(&as_guest).exits(0).stdout, "a person\n");

    home.run("trunkline logout 'my wiki'").exits(0);
    says(command);
}

#[test]
fn a_scope_that_the_gateway_lacks_is_named_with_its_command() {
    let origin = serve(|origin, head, body| match head.contains("mcp-method: tools/call") {
        true => (403, json!({})),
        false => answer(origin, head, body),
    });
    let home = Home::new();
    home.write("trunkline.toml", format!("[servers.wiki]\nurl = '{origin}/mcp'"));
    let login = home.start("trunkline login wiki");
    agree(&login);
    login.finish().exits(0);
    let refused = home.run("trunkline call wiki__whoami --config trunkline.toml").exits(5).stderr;
    assert_has!(refused, "trunkline login wiki --scope=edit");
    assert!(!refused.contains(&origin), "{refused}");
}

#[test]
fn processes_that_find_the_token_expired_together_share_one_refresh() {
    const PROCESSES: usize = 4;
    let (refused, refreshes) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let count = refreshes.clone();
    let origin = serve(move |origin, head, body| {
        if body.contains("grant_type=refresh_token") {
            match count.fetch_add(1, SeqCst) {
                0 => (200, json!({"access_token": "token-of-renewal", "refresh_token": "second"})),
                _ => (400, json!({"error": "invalid_grant"})),
            }
        } else if head.starts_with("post /token") {
            (200, json!({"access_token": "expired", "refresh_token": "first"}))
        } else {
            // None hears of the expiry until all have sent the old token.
            if head.contains("bearer expired") {
                refused.fetch_add(1, SeqCst);
                let have_all_come = || refused.load(SeqCst) >= PROCESSES;
                eventually(|| have_all_come().then_some(()).ok_or("the other processes".into()));
            }
            answer(origin, head, body)
        }
    });
    let home = Home::new();
    let login = home.start(&format!("trunkline login {origin}/mcp"));
    agree(&login);
    login.finish().exits(0);
    let whoami = format!("trunkline call whoami --url {origin}/mcp");
    for process in [(); PROCESSES].map(|()| home.start(&whoami)) {
        assert_eq!(process.finish().exits(0).stdout, "a renewal\n");
    }
    assert_eq!(refreshes.load(SeqCst), 1);
}

#[test]
fn a_client_s_secret_signs_the_gateway_in_and_is_not_stored() {
    let (home, url) = (Home::new(), protected());
    let oauth = "oauth = { client_id = 'gateway', client_secret = '${SECRET}' }";
    home.write("trunkline.toml", format!("[servers.desk]\nurl = '{url}'\n{oauth}"));
    let whoami = "trunkline call desk__whoami --config trunkline.toml --state state";
    assert_eq!(home.run(&format!("env SECRET=hush-hush {whoami}")).exits(0).stdout, "a machine\n");
    home.run("grep -rq token-of-machine state").exits(0);
    home.run("grep -rq hush-hush state").exits(1);
    // It is the entry's credential, not that of whoever uses the directory.
    home.run(&format!("trunkline call whoami --url {url} --state state")).exits(5);
}

#[test]
fn what_can_t_be_logged_in_to_is_explained() {
    let home = Home::new();
    assert_has!(home.run("trunkline login wiki").exits(2).stderr, "--config");
    home.configure(&[("demo", "trunkline sample demo")]);
    assert_has!(home.run("trunkline login wiki").exits(2).stderr, "one of [\"demo\"]");
    assert_has!(home.run("trunkline login demo").exits(2).stderr, "is a program");
    let (_open, url) = home.listen("trunkline sample demo");
    assert_has!(
        home.run(&format!("trunkline login {url}")).exits(5).stderr,
        "doesn't ask for a login"
    );
}

#[test]
fn a_wrong_oauth_entry_stops_the_gateway() {
    let home = Home::new();
    for (entry, words) in [
        ("oauth = { client_secret = 'hush-hush' }", "add `client_id`"),
        ("oauth = { client_id = 'a', grant = 'client_credentials' }", "`client_secret`"),
        ("oauth = { client_id = 'a', client_secret = 'hush-hush', scope = ['a'] }", "`scopes`"),
        ("oauth = { issuer = 'login' }", "not a URL"),
        ("oauth = {}\nheaders = { authorization = 'Bearer hush-hush' }", "remove one"),
    ] {
        home.write("trunkline.toml", format!("[servers.a]\nurl = 'https://a.invalid'\n{entry}"));
        let stderr = home.run("trunkline serve --stdio").exits(2).stderr;
        assert_has!(stderr, words);
        assert!(!stderr.contains("hush"), "{stderr}");
    }
}

#[test]
fn the_browser_inherits_none_of_the_gateways_secrets() {
    let home = Home::new();
    home.write("browser", "#!/bin/sh\nenv > draft && mv draft inherited");
    home.run("chmod +x browser").exits(0);
    home.write("trunkline.toml", "[store]\nurl = 'postgres://ada:${DB_PASS}@127.0.0.1/unused'");
    let secrets = "PGPASSWORD=hush DB_PASS=hush TRUNKLINE_TOKEN=hush TRUNKLINE_CLIENT_SECRET=hush";
    let _login = home.start(&format!(
        "env {secrets} DISPLAY=:7 BROWSER=./browser trunkline login {}",
        protected()
    ));
    let inherited = eventually(|| {
        Some(home.read("inherited")).filter(|it| !it.is_empty()).ok_or("a browser".into())
    });
    assert!(inherited.contains("DISPLAY=:7") && !inherited.contains("hush"), "{inherited}");
}
