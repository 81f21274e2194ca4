//! Signing in to the gateway on HTTP, and TLS.

use std::future::pending;
use std::net::SocketAddr;

use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use trunkline::auth::{ProtectedResource, Verifier};
use trunkline::http::{Address, Listener};
use trunkline::{Client, Server};
use trunkline_gateway::{Gateway, Identity};

use crate::config_machine::{Machine, assert_says};
use crate::http::{LOCAL, assert_is, call, entry, get, meta, post, response, saying, send};
use crate::provider::Provider;
use crate::user::audit_log;

async fn start(machine: &Machine, settings: &str) -> Gateway {
    let mut config = machine.load("trunkline.toml", format!("listen = '127.0.0.1:0'\n{settings}"));
    config.servers = vec![entry("a", saying("a")), entry("b", saying("b"))];
    crate::user::start(config).await
}

async fn serve(machine: &Machine, settings: &str) -> (Gateway, SocketAddr) {
    let gateway = start(machine, settings).await;
    let bound = gateway.bind().await.unwrap();
    let address = bound.address();
    tokio::spawn(bound.serve(pending()));
    (gateway, address)
}

async fn issue(gateway: &Gateway, user: &str) -> String {
    gateway.state().store().create_token(user, &[], None).await.unwrap().1
}

fn bearing(token: &str) -> String {
    format!("Host: localhost\r\nAuthorization: Bearer {token}")
}

#[tokio::test]
async fn only_an_active_token_in_the_header_lets_a_caller_in() {
    let (gateway, address) = serve(&Machine::new(&[]), "auth.tokens = true").await;
    let token = issue(&gateway, "alice").await;
    assert_is(call(address, "/mcp", &bearing(&token), "a__say").await, 200, "I am a");
    for path in ["/mcp", "/mcp/a", "/mcp/none", &format!("/mcp?access_token={token}")] {
        assert_is(call(address, path, LOCAL, "say").await, 401, "authenticate: Bearer\r");
    }
    gateway.state().store().revoke_token(&token).await.unwrap();
    assert_is(call(address, "/mcp/a", &bearing(&token), "say").await, 401, "invalid_token");
    assert_is(get(address, ProtectedResource::WELL_KNOWN).await, 404, "Nothing");

    let log = audit_log(&gateway).await;
    assert!(log.contains("expired or revoked") && !log.contains(&token), "{log}");
}

#[tokio::test]
async fn bad_tokens_are_all_counted_in_few_records() {
    let (gateway, address) = serve(&Machine::new(&[]), "auth.tokens = true").await;
    for n in 0..200 {
        let (path, headers) = (format!("/mcp/guess-{n}"), bearing(&format!("guess-{n}")));
        assert_is(call(address, &path, &headers, "say").await, 401, "invalid_token");
    }
    let log = audit_log(&gateway).await;
    let records = log.lines().filter(|line| line.contains("authenticate"));
    let count = |line| serde_json::from_str::<Value>(line).unwrap()["count"].as_u64().unwrap_or(1);
    let counts: Vec<_> = records.map(count).collect();
    assert_eq!(counts.iter().sum::<u64>(), 200, "{log}");
    assert!(counts.len() < 20 && !log.contains("guess"), "{log}");
}

#[tokio::test]
async fn a_forbidden_server_looks_like_a_missing_one() {
    let machine = Machine::new(&[]);
    machine.write("p.cedar", r#"permit (principal, action, resource in Server::"a");"#);
    let (gateway, address) = serve(&machine, "auth.tokens = true\npolicy.file = 'p.cedar'").await;
    let headers = bearing(&issue(&gateway, "alice").await);
    let undated = async |path| {
        let (_, text) = call(address, path, &headers, "say").await;
        text.lines().filter(|line| !line.starts_with("date:")).collect::<String>()
    };
    assert_says(undated("/mcp/a").await, &["I am a"]);
    assert_says(undated("/mcp/b").await, &["404"]);
    assert_eq!(undated("/mcp/b").await, undated("/mcp/none").await);
    let record = r#""principal":"alice","server":"b","method":"authenticate""#;
    assert_says(audit_log(&gateway).await, &[record, "nothing of the server"]);
}

#[tokio::test]
async fn a_subscription_ends_when_its_token_is_revoked() {
    let (gateway, address) = serve(&Machine::new(&[]), "auth.tokens = true").await;
    let headers = bearing(&issue(&gateway, "alice").await);
    let params = json!({ "notifications": { "toolsListChanged": true }, "_meta": meta() });
    let stream = post(address, "/mcp", &headers, "subscriptions/listen", params).await;
    stream.peek(&mut [0]).await.unwrap();
    gateway.state().store().revoke_token("alice").await.unwrap();
    assert_is(response(stream).await, 200, "text/event-stream");
}

#[tokio::test]
async fn an_older_clients_stream_ends_when_its_token_is_revoked() {
    let (gateway, address) = serve(&Machine::new(&[]), "auth.tokens = true").await;
    let headers = bearing(&issue(&gateway, "alice").await) + "\r\nContent-Type: application/json";
    let client = json!({ "name": "older", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    let hello = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params });
    let (_, text) = response(send(address, "POST /mcp", &headers, &hello.to_string()).await).await;
    let session = text.lines().find(|line| line.starts_with("mcp-session-id")).unwrap();
    let stream = send(address, "GET /mcp", &format!("{headers}\r\n{session}"), "").await;
    stream.peek(&mut [0]).await.unwrap();
    gateway.state().store().revoke_token("alice").await.unwrap();
    assert_is(response(stream).await, 200, "text/event-stream");
}

#[tokio::test]
async fn a_subscription_ends_when_a_providers_token_expires() {
    let provider = Provider::start().await;
    let oidc = format!("auth.oidc = {{ issuer = '{}', audience = 'api' }}", provider.issuer);
    let (_gateway, address) = serve(&Machine::new(&[]), &oidc).await;
    let params = json!({ "notifications": { "toolsListChanged": true }, "_meta": meta() });
    // On a slow machine a short life may be over before the request arrives.
    for seconds in [2, 8, 32] {
        let expires = jsonwebtoken::get_current_timestamp() + seconds;
        let headers = bearing(&provider.token(json!({ "exp": expires })));
        let stream = post(address, "/mcp", &headers, "subscriptions/listen", params.clone()).await;
        if response(stream).await.0 == 200 {
            assert!(jsonwebtoken::get_current_timestamp() >= expires, "it ended early");
            return;
        }
    }
    panic!("no subscription was opened");
}

#[tokio::test]
async fn the_audience_and_the_metadata_come_from_the_public_url() {
    let (provider, public) = (Provider::start().await, "https://mcp.example.com/team");
    let oidc = format!("auth.oidc = {{ issuer = '{}', scopes = ['mcp'] }}", provider.issuer);
    let settings = format!("public_url = '{public}'\n{oidc}");
    let (gateway, address) = serve(&Machine::new(&[]), &settings).await;
    for (audience, path, status) in [
        (format!("{public}/mcp"), "/mcp/a", 200),
        (format!("{public}/mcp/a"), "/mcp/a", 200),
        (format!("{public}/mcp/a"), "/mcp/b", 401),
        (format!("{public}/mcp/a"), "/mcp", 401),
        ("http://localhost/mcp".into(), "/mcp/a", 401),
    ] {
        let token = provider.token(json!({ "aud": audience }));
        assert_is(call(address, path, &bearing(&token), "say").await, status, "");
    }
    let issued = issue(&gateway, "alice").await;
    let known = ProtectedResource::WELL_KNOWN;
    let challenge = format!(r#"resource_metadata="{public}{known}/mcp/a", scope="mcp""#);
    assert_is(call(address, "/mcp/a", &bearing(&issued), "say").await, 401, &challenge);
    for (path, described) in [("", "/mcp"), ("/team/mcp", "/mcp"), ("/mcp/none", "/mcp/none")] {
        let issuer = &provider.issuer;
        let text = format!(r#""{public}{described}","authorization_servers":["{issuer}"]"#);
        assert_is(get(address, &format!("{known}{path}")).await, 200, &text);
    }
    let identity = Identity::new(&gateway.config(), gateway.state()).unwrap();
    let token = provider.token(json!({ "aud": format!("{public}/mcp") }));
    assert_eq!(identity.principal_of(&token).await.unwrap().name(), "alice");
}

#[tokio::test]
async fn without_the_providers_keys_only_issued_tokens_work() {
    let provider = Provider::start().await;
    provider.publish(None);
    let oidc = format!("oidc = {{ issuer = '{}', audience = 'api' }}", provider.issuer);
    let (gateway, address) =
        serve(&Machine::new(&[]), &format!("[auth]\ntokens = true\n{oidc}")).await;
    let (signed, issued) = (provider.token(json!({})), issue(&gateway, "bob").await);
    assert_is(call(address, "/mcp/a", &bearing(&signed), "say").await, 503, "can't be checked");
    assert_is(call(address, "/mcp/a", &bearing(&issued), "say").await, 200, "I am a");
}

#[tokio::test]
async fn a_server_of_ones_own_has_the_same_check() {
    let (provider, url) = (Provider::start().await, "https://mcp.example.com");
    let server = Server::new("own", "1").tool("say", "Says hello", || async { "hello".to_owned() });
    let resource = ProtectedResource::new(url, &provider.issuer).unwrap();
    let service = server.into_frontend().unwrap().into_http();
    let service = service.protect(resource, Verifier::new(&provider.issuer).unwrap());
    let listener = Listener::bind("127.0.0.1:0").await.unwrap().threads(1);
    let address = listener.address();
    tokio::spawn(listener.serve_mcp(service, pending()));
    let token = provider.token(json!({ "aud": url }));
    assert_is(call(address, "/mcp", &bearing(&token), "say").await, 200, "hello");
    assert_is(call(address, "/mcp", &bearing("x"), "say").await, 401, "resource_metadata");
    assert_is(get(address, ProtectedResource::WELL_KNOWN).await, 200, &format!("\"{url}\""));
}

const TLS: &str = "tls = { cert = 'cert.pem', key = 'key.pem' }";

fn certify(machine: &Machine) -> String {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    machine.write("cert.pem", made.cert.pem());
    machine.write("key.pem", made.signing_key.serialize_pem());
    made.cert.pem()
}

#[tokio::test]
async fn it_serves_https_and_tells_a_plain_client_so() {
    let machine = Machine::new(&[]);
    let certificate = certify(&machine);
    let (_gateway, address) = serve(&machine, TLS).await;
    let target = Address::new(&format!("https://{address}/mcp")).unwrap();
    let client =
        Client::builder(target.trust(certificate.as_bytes()).unwrap()).connect().await.unwrap();
    assert_eq!(client.call("a__say", json!({})).await.unwrap().text(), "I am a");
    assert_is(get(address, "/healthz").await, 400, "Use https://");
}

#[tokio::test]
async fn tls_files_saved_on_windows_work_the_same() {
    let machine = Machine::new(&[]);
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let saved = |pem: String| format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    machine.write("cert.pem", saved(made.cert.pem()));
    machine.write("key.pem", saved(made.signing_key.serialize_pem()));
    let (_gateway, address) = serve(&machine, TLS).await;
    let target = Address::new(&format!("https://{address}/mcp")).unwrap();
    let target = target.trust(saved(made.cert.pem()).as_bytes()).unwrap();
    let client = Client::builder(target).connect().await.unwrap();
    assert_eq!(client.call("a__say", json!({})).await.unwrap().text(), "I am a");
}

#[tokio::test]
async fn a_handshake_that_never_comes_is_cut_off() {
    let machine = Machine::new(&[]);
    certify(&machine);
    let (_gateway, address) =
        serve(&machine, &format!("{TLS}\nlimits.header_timeout = '50ms'")).await;
    assert_eq!(TcpStream::connect(address).await.unwrap().read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn unusable_tls_files_are_named() {
    let machine = Machine::new(&[]);
    let gateway = start(&machine, TLS).await;
    let failure = async || format!("{:#}", gateway.bind().await.unwrap_err());
    assert_says(failure().await, &["can't read", "cert.pem"]);
    let older = certify(&machine);
    certify(&machine);
    machine.write("cert.pem", &older);
    assert_says(failure().await, &["doesn't belong", "cert.pem", "key.pem"]);
    machine.write("key.pem", &older);
    assert_says(failure().await, &["no TLS key"]);
}

#[test]
fn settings_that_would_mislead_are_refused() {
    for (content, reason) in [
        ("[auth]", "enables nothing"),
        ("auth.tokens = false", "enables nothing"),
        ("auth = { anonymous = true, tokens = true }", "can't stand beside"),
        ("auth = { anonymous = true, oidc.issuer = 'https://a.example' }", "can't stand beside"),
        ("[auth.oidc]", "no issuer"),
        ("auth.oidc.issuer = 'http://a.example'", "https URL"),
        ("auth.oidc = { issuer = 'https://a.example', audience = '' }", "can't be empty"),
        ("tls.cert = 'cert.pem'", "has no `key`"),
    ] {
        assert_says(Machine::new(&[]).try_load("trunkline.toml", content).unwrap_err(), &[reason]);
    }
}
