//! Signing in at a provider whose answers the test decides.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use trunkline::http::Listener;
use url::Url;

use crate::browser::{Browser, Page};
use crate::fixture::Fixture;

struct Provider {
    issuer: String,
    key: EncodingKey,
    issued: Arc<Mutex<Value>>,
    fixture: Fixture,
}

fn new_key() -> EncodingKey {
    EncodingKey::from_ec_der(
        &rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_der(),
    )
}

impl Provider {
    async fn start() -> Self {
        let listener = Listener::bind("127.0.0.1:0").await.unwrap().threads(1);
        let (issuer, key) = (format!("http://{}", listener.address()), new_key());
        let metadata = json!({
            "issuer": issuer, "jwks_uri": format!("{issuer}/keys"),
            "authorization_endpoint": format!("{issuer}/auth"), "token_endpoint": format!("{issuer}/token"),
        });
        let keys = json!({ "keys": [Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap()] });
        let issued = Arc::new(Mutex::new(Value::Null));
        let tokens = issued.clone();
        let routes = Router::new()
            .route("/.well-known/openid-configuration", get(async move || metadata.to_string()))
            .route("/keys", get(async move || keys.to_string()))
            .route("/token", post(async move || tokens.lock().to_string()));
        tokio::spawn(listener.serve(routes, pending()));
        let settings = format!(
            "[auth.oidc]\nissuer = '{issuer}'\naudience = 'api'\n\
             [console]\noperators = 'ops'\nclient_id = 'web'\nclient_secret = 'hush-hush'"
        );
        Self { issuer, key, issued, fixture: Fixture::new(&settings).await }
    }

    /// Alice's, with these changes. A null removes a claim.
    fn token(&self, key: &EncodingKey, changes: &[&Value]) -> String {
        let mut claims =
            json!({ "iss": self.issuer, "sub": "alice", "exp": get_current_timestamp() + 600 });
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.iter().flat_map(|it| it.as_object().unwrap().clone()));
        fields.retain(|_, value| !value.is_null());
        jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, key).unwrap()
    }

    /// Returns the path that the browser would come back to.
    async fn begin(
        &self,
        browser: &mut Browser,
        access: &str,
        key: &EncodingKey,
        id: Value,
    ) -> String {
        let page = browser.get("/console/sign-in/provider?next=/calls").await.is(303);
        let query: HashMap<_, _> =
            Url::parse(page.header("location")).unwrap().query_pairs().into_owned().collect();
        assert_eq!([&*query["scope"], &query["code_challenge_method"]], ["openid", "S256"]);
        let usual = json!({ "aud": "web", "nonce": query["nonce"], "groups": ["ops"] });
        *self.issued.lock() =
            json!({ "access_token": access, "id_token": self.token(key, &[&usual, &id]) });
        format!("/console/callback?code=c&state={}", query["state"])
    }

    async fn sign_in(&self, access: &str, key: &EncodingKey, id: Value) -> (Browser, Page) {
        let mut browser = self.fixture.anonymous();
        let callback = self.begin(&mut browser, access, key, id).await;
        let page = browser.get(&callback).await.lacks("hush-hush");
        (browser, page)
    }
}

#[tokio::test]
async fn the_access_token_names_the_person_and_else_an_id_token_with_groups() {
    let provider = Provider::start().await;
    let key = &provider.key;
    let access = provider.token(key, &[&json!({ "aud": "api", "groups": ["staff"] })]);
    let (mut alice, page) = provider.sign_in(&access, key, json!({})).await;
    assert_eq!(page.header("location"), "/console/calls");
    alice.get("/console/trust").await.is(403).says("alice");

    let (mut alice, _) = provider.sign_in("opaque", key, json!({})).await;
    alice.get("/console/trust").await.is(200).says("alice operator");

    let (mut nobody, page) = provider.sign_in("opaque", key, json!({ "groups": null })).await;
    page.is(401).says("put the groups in the ID token");
    nobody.get("/console/calls").await.is(303);
    nobody.sign_in(&access).await.is(303);
    nobody.get("/console/calls").await.is(200);
}

#[tokio::test]
async fn a_wrong_id_token_or_another_browsers_answer_signs_nobody_in() {
    let provider = Provider::start().await;
    let (key, forger) = (&provider.key, new_key());
    let access = provider.token(key, &[&json!({ "aud": "api" })]);
    for (key, changes, reason) in [
        (key, json!({ "nonce": "other" }), "`nonce`"),
        (key, json!({ "nonce": null }), "`nonce`"),
        (key, json!({ "aud": "other" }), "`aud`"),
        (key, json!({ "aud": ["web", "other"], "azp": "other" }), "`azp`"),
        (key, json!({ "iss": "https://other.example" }), "not issued by"),
        (key, json!({ "exp": 1 }), "expired"),
        (&forger, json!({}), "isn't signed"),
    ] {
        let (mut browser, page) = provider.sign_in(&access, key, changes).await;
        page.is(401).says(reason);
        browser.get("/console/calls").await.is(303);
    }

    let (mut first, mut second) = (provider.fixture.anonymous(), provider.fixture.anonymous());
    let callback = provider.begin(&mut first, &access, key, json!({})).await;
    second.get(&callback).await.is(401).says("began no sign-in");
    provider.begin(&mut second, &access, key, json!({})).await;
    second.get(&callback).await.is(401).says("another sign-in");
    let refused = callback.replace("code=c", "error=%3Ci%3Eaccess_denied");
    first.get(&refused).await.is(401).says("<i>access_denied").lacks("<i>");
}
