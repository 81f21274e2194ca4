//! Whose login an entry uses, and which provider gets its client's secret.

use std::fs;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::login::{agree, answer, serve};
use crate::support::{Home, assert_has, call, eventually, http};

/// A home, and a server whose provider signs in whoever the test says.
struct Fixture {
    home: Home,
    url: String,
    person: Arc<Mutex<&'static str>>,
}

impl Fixture {
    fn with(entries: &[&str]) -> Self {
        let person = Arc::new(Mutex::new(""));
        let next = person.clone();
        let origin = serve(move |origin, head, body| {
            let name = body.split('&').find_map(|it| it.strip_prefix("refresh_token="));
            let name = name.unwrap_or(*next.lock().unwrap());
            let tokens = json!({"access_token": format!("token-of-{name}"), "refresh_token": name});
            if head.starts_with("post /token") { (200, tokens) } else { answer(origin, head, body) }
        });
        let fixture = Self { home: Home::new(), url: origin + "/mcp", person };
        fixture.configure("trunkline.toml", entries);
        fixture
    }

    fn configure(&self, file: &str, entries: &[&str]) {
        let entry = |name: &&str| format!("servers.{name}.url = '{}'\n", self.url);
        self.home.write(file, entries.iter().map(entry).collect::<String>());
    }

    fn log_in(&self, target: &str, person: &'static str) -> String {
        *self.person.lock().unwrap() = person;
        let login = self.home.start(&format!("trunkline login {target}"));
        agree(&login);
        login.finish().exits(0).stderr
    }

    /// Leaves a login as the first release stored any, with a token that has to be renewed.
    fn log_in_as_released(&self, person: &'static str) {
        self.log_in(&self.url, person);
        let files = fs::read_dir(self.home.path(".local/state/trunkline/oauth")).unwrap();
        let mut paths = files.map(|file| file.unwrap().path());
        let path = paths.find(|path| path.extension().unwrap() == "json").unwrap();
        let mut stored: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        stored.as_object_mut().unwrap().remove("sharing").unwrap();
        stored["credentials"][0]["access_token"] = json!("expired");
        fs::write(path, stored.to_string()).unwrap();
    }

    /// Who the server takes an entry of `trunkline.toml`, `FILE:ENTRY` or `url` for.
    fn who(&self, target: &str) -> String {
        let target = match target.split_once(':').unwrap_or(("trunkline.toml", target)) {
            (_, "url") => format!("--url {}", self.url),
            (file, name) => format!("--config {file} --server {name}"),
        };
        let called = self.home.run(&format!("trunkline call whoami {target}"));
        if called.status == Some(0) {
            return called.stdout.trim().replacen("a ", "", 1);
        }
        assert_has!(called.stderr, "trunkline login");
        "nobody".into()
    }
}

#[test]
fn g14_each_entry_and_the_bare_url_keep_their_own_login() {
    let fixture = Fixture::with(&["a", "b"]);
    fixture.configure("other/trunkline.toml", &["a"]);
    let everyone = || ["a", "b", "other/trunkline.toml:a", "url"].map(|it| fixture.who(it));
    fixture.log_in(&fixture.url, "cy");
    fixture.log_in("a", "ada");
    assert_eq!(everyone(), ["ada", "nobody", "nobody", "cy"]);
    fixture.log_in("b", "bob");
    fixture.log_in("a --config other/trunkline.toml", "di");
    assert_eq!(everyone(), ["ada", "bob", "di", "cy"]);
    fixture.home.run("trunkline logout b").exits(0);
    assert_eq!(everyone(), ["ada", "nobody", "di", "cy"]);

    fixture.home.write("importing.toml", "import = ['trunkline.toml']");
    assert_eq!(
        ["importing.toml:a", "other/../trunkline.toml:a"].map(|it| fixture.who(it)),
        ["ada"; 2]
    );
}

#[test]
fn g14_a_running_gateway_acts_as_each_entry_s_own_person() {
    let fixture = Fixture::with(&["a", "b"]);
    let (_gateway, url) = fixture.home.listen("trunkline serve");
    let says = |tool: &str, words: &str| {
        eventually(|| {
            let answer = http::post(&url, &call(tool, json!({}))).body.to_string();
            if answer.contains(words) { Ok(()) } else { Err(answer) }
        });
    };
    fixture.log_in("a", "ada");
    fixture.log_in("b", "bob");
    says("b__whoami", "a bob");
    says("a__whoami", "a ada");
    fixture.home.run("trunkline logout a").exits(0);
    says("a__whoami", "trunkline login a");
    says("b__whoami", "a bob");
}

#[test]
fn g14_a_released_login_serves_its_one_entry_and_the_url_until_either_logs_in() {
    let fixture = Fixture::with(&["a"]);
    fixture.log_in_as_released("ada");
    assert_eq!(["a", "url"].map(|it| fixture.who(it)), ["ada"; 2]);
    fixture.configure("trunkline.toml", &["a", "b"]);
    fixture.configure("other.toml", &["a"]);
    assert_eq!(["b", "other.toml:a", "a"].map(|it| fixture.who(it)), ["nobody", "nobody", "ada"]);
    fixture.log_in(&fixture.url, "cy");
    assert_eq!(["a", "url"].map(|it| fixture.who(it)), ["ada", "cy"]);

    let fixture = Fixture::with(&["a"]);
    fixture.log_in_as_released("ada");
    fixture.log_in("a", "bob");
    assert_eq!(["a", "url"].map(|it| fixture.who(it)), ["bob", "ada"]);
    fixture.home.run("trunkline logout a").exits(0);
    assert_eq!(fixture.who("a"), "nobody");

    let fixture = Fixture::with(&["a"]);
    fixture.log_in_as_released("ada");
    assert_has!(fixture.home.run("trunkline logout a").exits(0).stdout, "Logged out");
    assert_eq!(["a", "url"].map(|it| fixture.who(it)), ["nobody"; 2]);
}

#[test]
fn g14_a_released_login_that_could_be_either_entry_s_is_neither_s() {
    let fixture = Fixture::with(&["a", "b"]);
    fixture.log_in_as_released("bob");
    assert_eq!(["a", "b", "url"].map(|it| fixture.who(it)), ["nobody", "nobody", "bob"]);
    fixture.configure("trunkline.toml", &["a"]);
    assert_eq!(fixture.who("a"), "nobody");
}

#[test]
fn g14_a_released_login_that_could_be_another_file_s_is_neither_s() {
    let fixture = Fixture::with(&["a"]);
    fixture.configure("other.toml", &["a"]);
    fixture.log_in_as_released("bob");
    assert_eq!(["other.toml:a", "a"].map(|it| fixture.who(it)), ["nobody"; 2]);

    // Nothing leads to the other file until it is used.
    let fixture = Fixture::with(&["a"]);
    fixture.configure("other.toml", &["a"]);
    fixture.log_in_as_released("bob");
    let whoami = || fixture.home.run("trunkline call a__whoami").exits(0).stderr;
    assert_has!(whoami(), "an earlier release stored a login", "run `trunkline login a`");
    assert_eq!(whoami(), "");
    assert_eq!(["other.toml:a", "a", "url"].map(|it| fixture.who(it)), ["nobody", "nobody", "bob"]);
}

#[test]
fn g14_the_advice_to_log_in_works_as_printed() {
    let fixture = Fixture::with(&["a"]);
    fixture.configure("the other/trunkline.toml", &["a"]);
    let whoami = "trunkline call a__whoami --config 'the other/trunkline.toml' --state mine";
    let refused = fixture.home.run(whoami).stderr;
    let mut advice: Vec<_> =
        refused.split('`').filter_map(|it| it.strip_prefix("trunkline login ")).collect();
    advice.dedup();
    assert_eq!(advice.len(), 1, "{refused}");
    fixture.log_in(advice[0], "bob");
    assert_eq!(fixture.home.run(whoami).exits(0).stdout, "a bob\n");
    assert_eq!(fixture.who("a"), "nobody");
}

#[test]
fn g14_the_advice_shows_other_people_no_path() {
    let fixture = Fixture::with(&["a"]);
    fixture
        .home
        .write("team.toml", format!("auth.tokens = true\nservers.a.url = '{}'", fixture.url));
    let token = fixture.home.run("trunkline token create ada").exits(0).stdout;
    let (gateway, url) = fixture.home.listen("trunkline serve --config team.toml");
    gateway.says("/team.toml`");
    let refused =
        fixture.home.run(&format!("trunkline call a__whoami --url {url} --token {token}"));
    assert_has!(refused.stderr, "`trunkline login a --config FILE`");
}

#[test]
fn g14_logging_out_of_a_url_ends_every_login_there() {
    let fixture = Fixture::with(&["a"]);
    fixture.log_in("a", "ada");
    fixture.configure("trunkline.toml", &["renamed"]);
    assert_has!(fixture.home.run("trunkline logout renamed").exits(0).stderr, "logout URL");
    let by_url = fixture.home.run(&format!("trunkline logout {}", fixture.url));
    assert_has!(by_url.exits(0).stdout, "Logged out");
    assert_eq!(fixture.home.run("grep -r token-of .local/state/trunkline/oauth").status, Some(1));
}

#[test]
fn g14_a_login_by_url_serves_the_only_entry_there_or_says_that_it_doesn_t() {
    let fixture = Fixture::with(&["a"]);
    assert_has!(fixture.log_in(&fixture.url, "ada"), "uses this login too");
    fixture.configure("other.toml", &["a"]);
    assert_eq!(["other.toml:a", "a", "url"].map(|it| fixture.who(it)), ["nobody", "ada", "ada"]);
    assert_has!(
        fixture.log_in(&fixture.url, "bob"),
        "doesn't use this login",
        "`trunkline login a`"
    );
    assert_eq!(["a", "url"].map(|it| fixture.who(it)), ["ada", "bob"]);

    let fixture = Fixture::with(&["a", "b"]);
    assert_has!(fixture.log_in(&fixture.url, "ada"), "`trunkline login a`", "`trunkline login b`");
}

#[test]
fn g13_a_secret_goes_to_another_origin_only_once_that_is_the_issuer() {
    let tokens_asked = Arc::new(Mutex::new(0));
    let count = tokens_asked.clone();
    let issuer = serve(move |origin, head, body| {
        *count.lock().unwrap() += usize::from(head.starts_with("post"));
        answer(origin, head, body)
    });
    let named = issuer.clone();
    let url = serve(move |origin, head, body| match head.starts_with("get /resource") {
        true => (200, json!({"resource": origin, "authorization_servers": [named]})),
        false => answer(origin, head, body),
    }) + "/mcp";
    let (home, line) = (Home::new(), format!("issuer = \"{issuer}\""));
    let entry = format!(
        "[servers.a]\nurl = '{url}'\n[servers.a.oauth]\nclient_id = 'id'\nclient_secret = 'hush-hush'\n"
    );

    home.write("trunkline.toml", format!("{entry}grant = 'authorization_code'"));
    assert_has!(home.run("trunkline login a").exits(5).stderr, line);
    let by_url = format!("env TRUNKLINE_CLIENT_SECRET=hush trunkline login {url} --client-id id");
    assert_has!(home.run(&by_url).exits(5).stderr, "--issuer");
    home.write("trunkline.toml", &entry);
    for command in ["call a__whoami", "list", "doctor --json", "login a"] {
        let refused = home.run(&format!("trunkline {command} --config trunkline.toml"));
        assert_has!((refused.stdout + &refused.stderr).replace("\\\"", "\""), line);
    }
    assert_eq!(*tokens_asked.lock().unwrap(), 0);

    home.write("trunkline.toml", entry + &line);
    let called = home.run("trunkline call a__whoami --config trunkline.toml");
    assert_eq!(called.exits(0).stdout, "a machine\n");
}
