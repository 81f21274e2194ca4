//! A gateway whose callers and approvers all sign in with a provider.

use std::sync::{Arc, Mutex};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use serde_json::{Value, json};
use url::form_urlencoded;

use crate::login::{agree, answer, serve};
use crate::support::{Home, assert_has};

/// Signs in whoever `person` names, for the resource that is asked for. Returns its issuer.
fn provider(person: Arc<Mutex<Value>>) -> String {
    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let key = EncodingKey::from_ec_der(&pair.serialize_der());
    serve(move |origin, head, body| match head.split(' ').nth(1).unwrap_or_default() {
        "/.well-known/openid-configuration" => {
            (200, json!({"issuer": origin, "jwks_uri": format!("{origin}/keys")}))
        }
        "/keys" => {
            (200, json!({"keys": [Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap()]}))
        }
        "/token" => {
            let mut form = form_urlencoded::parse(body.as_bytes());
            let mut claims = person.lock().unwrap().clone();
            claims["aud"] = json!(form.find(|(name, _)| name == "resource").unwrap().1);
            claims["iss"] = json!(origin);
            claims["exp"] = json!(get_current_timestamp() + 3600);
            let token = jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &key);
            (200, json!({"access_token": token.unwrap()}))
        }
        _ => answer(origin, head, body),
    })
}

#[test]
fn one_person_calls_and_another_approves() {
    let (home, person) = (Home::new(), Arc::new(Mutex::new(json!({"sub": "ada"}))));
    let issuer = provider(person.clone());
    home.configure(&[("demo", "trunkline sample demo")]);
    let settings = format!("auth.oidc.issuer = '{issuer}'\npolicy.file = 'policy.cedar'\n");
    home.write("trunkline.toml", settings + &home.read("trunkline.toml"));
    home.write("policy.cedar", r#"@approval("security") permit (principal, action, resource);"#);
    let (_gateway, url) = home.listen("trunkline serve");
    let log_in = |flags: &str| {
        let login = home.start(&format!("trunkline login {url} {flags}"));
        agree(&login);
        login.finish().exits(0).stdout
    };

    log_in("");
    let echo = format!("trunkline call demo__echo message=hello --url {url} --json");
    home.run(&echo).outcome("input_required", 1);
    let pending = home.run("trunkline approvals list --json").exits(0).json();
    assert_eq!(pending[0]["principal"], "ada");

    *person.lock().unwrap() = json!({"sub": "sam", "groups": ["security"]});
    let (id, token) = (pending[0]["id"].as_str().unwrap(), log_in("--print-token"));
    let approve = format!("trunkline approvals approve {id} --token {}", token.trim());
    let elsewhere = home.run(&approve).exits(5).stderr;
    assert_has!(elsewhere, "another audience", "for http://127.0.0.1:8750/mcp");
    let address = url.split('/').nth(2).unwrap();
    assert_has!(home.run(&format!("{approve} --listen {address}")).exits(0).stdout, "sam");

    // The approval is Ada's, so the login that is kept must still be hers.
    home.run(&echo).outcome("ok", 0);
    home.run(&format!("grep -rqF {} .", token.trim())).exits(1);
}

#[test]
fn issuing_a_token_that_would_be_refused_says_so() {
    let home = Home::new();
    home.write("trunkline.toml", "auth.oidc.issuer = 'https://login.invalid'");
    assert_has!(home.run("trunkline token create ada").exits(0).stderr, "`tokens = true`");
    home.write("trunkline.toml", "auth.tokens = true");
    assert_eq!(home.run("trunkline token create ada").exits(0).stderr, "");
}
