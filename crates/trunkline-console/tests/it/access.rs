//! Who gets in, and what other sites can't do.

use tokio::io::AsyncReadExt;

use crate::browser::encode;
use crate::fixture::{Fixture, TOKENS};

const PAGES: [&str; 10] = [
    "/",
    "/catalog",
    "/catalog/tool?server=demo&name=add",
    "/calls",
    "/calls/a/1",
    "/trace",
    "/trace/recording",
    "/approvals",
    "/trust",
    "/nothing",
];
const FORMS: [&str; 4] =
    ["/catalog/tool?server=demo&name=add", "/approvals/1", "/trust", "/sign-out"];

#[tokio::test]
async fn a_signed_out_visitor_gets_nothing() {
    for settings in ["", TOKENS] {
        let fixture = Fixture::new(settings).await;
        let mut anonymous = fixture.anonymous();
        for path in PAGES {
            let page = anonymous.get(&format!("/console{path}")).await.is(303);
            let wanted = format!("/console/sign-in?{}", encode(&[("next", path)]));
            assert_eq!((page.header("location"), &*page.html), (&*wanted, ""));
        }
        for path in FORMS.iter().chain(&["/trace"]) {
            anonymous.send("POST", &format!("/console{path}"), "", "").await.is(401).lacks("demo");
        }
        anonymous.get("/console/events").await.is(401);
        anonymous.get("/console/sign-in").await.is(200).lacks("demo");
        anonymous.sign_in("trunkline_guess").await.is(401).says("unknown").lacks("trunkline_guess");
    }
}

#[tokio::test]
async fn only_operators_see_the_servers_the_pins_and_the_recording() {
    let fixture = Fixture::new(TOKENS).await;
    let (mut olga, mut uma) = (fixture.operator().await, fixture.person("uma", &["staff"]).await);
    olga.get("/console").await.is(200).says("modern · 2026-07-28");
    assert_eq!(uma.get("/console").await.is(303).header("location"), "/console/calls");
    for path in ["/console/trust", "/console/trace/recording"] {
        uma.get(path).await.is(403).says("for operators");
    }
    uma.post("/console/trust", &[("item", "x")]).await.is(403);
    uma.get("/console/calls").await.lacks("/console/trust").lacks("\"lab\"");
}

#[tokio::test]
async fn every_response_forbids_framing_and_foreign_content() {
    let fixture = Fixture::new(TOKENS).await;
    let mut olga = fixture.operator().await;
    for path in PAGES.iter().chain(&["/sign-in", "/assets/console.js", "/assets/other"]) {
        for page in [
            olga.get(&format!("/console{path}")).await,
            fixture.anonymous().get(&format!("/console{path}")).await,
        ] {
            let policy = page.header("content-security-policy");
            assert!(
                policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'")
            );
            assert!(!policy.contains("unsafe") && !policy.contains('*'), "{policy}");
            assert_eq!(page.header("x-content-type-options"), "nosniff");
            assert!(page.header("cache-control").starts_with("no-"));
        }
    }
}

#[tokio::test]
async fn a_link_works_once_and_never_under_auth() {
    let open = Fixture::new("").await;
    let closed = open.second_instance(TOKENS).await;
    closed.anonymous().get(&open.link).await.is(401);
    open.anonymous().get(&format!("{}A", open.link)).await.is(401);
    open.anonymous().send("HEAD", &open.link, "", "").await.is(200);

    let mut owner = open.anonymous();
    let cookie = owner.get(&open.link).await.is(303).header("set-cookie").to_owned();
    assert!(cookie.ends_with("Path=/console; Max-Age=28800; HttpOnly; SameSite=Lax"), "{cookie}");
    owner.get("/console").await.is(200).says("local operator");
    open.anonymous().get(&open.link).await.is(401).says("already used").says("trunkline console");
    assert_eq!(owner.get(&open.link).await.header("location"), "/console");

    owner.address = closed.address.clone();
    owner.get("/console").await.is(303);
}

#[tokio::test]
async fn a_session_holds_on_any_instance_until_its_sign_out_or_its_tokens_end() {
    let fixture = Fixture::new(TOKENS).await;
    let other = fixture.second_instance(TOKENS).await;
    let mut olga = fixture.operator().await;
    olga.address = other.address.clone();
    olga.get("/console").await.is(200);

    let mut copy = olga.clone();
    copy.address = fixture.address.clone();
    olga.post("/console/sign-out", &[]).await.is(303);
    copy.get("/console").await.is(303);

    let mut olga = fixture.operator().await;
    let mut events = olga.open("GET", "/console/events", "", "").await;
    events.read_exact(&mut [0]).await.unwrap();
    fixture.gateway.state().store().revoke_token("olga").await.unwrap();
    olga.get("/console").await.is(303);
    let mut heard = String::new();
    events.read_to_string(&mut heard).await.unwrap();
    assert!(heard.contains("event: signed-out"), "{heard}");
}

#[tokio::test]
async fn a_form_needs_this_sessions_token_and_this_origin() {
    let fixture = Fixture::new(TOKENS).await;
    let (mut olga, mut other) = (fixture.operator().await, fixture.operator().await);
    let (own, foreign) = (olga.form_token().await, other.form_token().await);
    for path in FORMS.map(|path| format!("/console{path}")) {
        for token in ["", &foreign, &format!("{own}x")] {
            let page = olga.send("POST", &path, "", &encode(&[("csrf", token)])).await;
            page.is(403).says("isn't from your session");
        }
    }
    let form = encode(&[("csrf", &own), ("arguments.a", "1"), ("arguments.b", "2")]);
    let path = "/console/catalog/tool?server=demo&name=add";
    for header in [
        "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: document\r\n",
        "Sec-Fetch-Site: same-site\r\n",
        "Origin: http://127.0.0.1:1\r\n",
        "Origin: null\r\n",
    ] {
        olga.send("POST", path, header, &form).await.is(403).says("other sites");
        olga.send("POST", "/console/sign-in", header, "token=x").await.is(403);
    }
    olga.get("/console/calls").await.lacks("<code>add");
    let origin = format!("Origin: http://{}\r\n", fixture.address);
    olga.send("POST", path, &origin, &form).await.says("The sum is 3");

    let from = |kind| format!("Sec-Fetch-Site: same-site\r\nSec-Fetch-Dest: {kind}\r\n");
    olga.send("GET", "/console/calls", &from("document"), "").await.is(200);
    olga.send("GET", "/console/calls", &from("iframe"), "").await.is(403);
}

#[tokio::test]
async fn signing_in_leads_only_to_the_console_even_behind_a_proxys_prefix() {
    let fixture =
        Fixture::new(&format!("public_url = 'https://mcp.example.com/gw'\n{TOKENS}")).await;
    let token = fixture.token("uma", &[]).await;
    for (next, rest) in [
        ("/approvals/1?a=b", "/approvals/1?a=b"),
        ("https://evil.example", ""),
        (".evil.example", ""),
        ("/a\r\nSet-Cookie: b", ""),
    ] {
        let form = encode(&[("token", &format!(" Bearer {token}\n")), ("next", next)]);
        let origin = "Origin: https://mcp.example.com\r\n";
        let page = fixture.anonymous().send("POST", "/console/sign-in", origin, &form).await;
        assert_eq!(page.header("location"), format!("/gw/console{rest}"));
        let cookie = page.header("set-cookie");
        assert!(cookie.contains("Path=/gw/console;") && cookie.ends_with("; Secure"), "{cookie}");
    }
    fixture.anonymous().sign_in(&"x".repeat(90_000)).await.is(413);
}

#[tokio::test]
async fn an_open_page_does_not_hold_up_a_stop() {
    let fixture = Fixture::new(&format!("{TOKENS}[limits]\ndrain_timeout = '1h'")).await;
    let mut events = fixture.operator().await.open("GET", "/console/events", "", "").await;
    events.read_exact(&mut [0]).await.unwrap();
    fixture.stop().await;
    let mut heard = String::new();
    events.read_to_string(&mut heard).await.unwrap();
    assert!(heard.ends_with("0\r\n\r\n"), "the stream ends in good order: {heard}");
}
