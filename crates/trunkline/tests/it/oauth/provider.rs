//! A protected server and its authorization server on one port, with refresh tokens that rotate.

use std::collections::HashMap;
use std::sync::Arc;

use antidote::{Mutex, MutexGuard};
use async_compression::tokio::bufread::GzipEncoder;
use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::request::Parts;
use http::{StatusCode, Uri};
use http_body_util::Empty;
use hyper_util::client::legacy::Client as HttpClient;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use trunkline::auth::OAuth;
use trunkline::http::Address;
use trunkline::{Client, Result};
use url::form_urlencoded;

type Form = HashMap<String, String>;

#[derive(Clone)]
pub(super) struct Provider(Arc<Mutex<ProviderState>>);

/// What a test may set, and what it may look at.
#[derive(Default)]
pub(super) struct ProviderState {
    pub(super) origin: String,
    /// By path.
    pub(super) documents: HashMap<String, Value>,
    pub(super) access: Option<String>,
    pub(super) refresh: Option<String>,
    pub(super) needed_scope: Option<&'static str>,
    pub(super) declines: bool,
    pub(super) compresses: bool,
    /// An error that the token endpoint returns for every request.
    pub(super) token_error: Option<&'static str>,
    pub(super) rejects_every_token: bool,
    pub(super) authorizations: Vec<Form>,
    pub(super) token_requests: Vec<Form>,
    pub(super) revoked: Vec<String>,
    pub(super) scope_refusals: usize,
    scope: String,
}

pub(super) const RESOURCE: &str = "/.well-known/oauth-protected-resource";
pub(super) const METADATA: &str = "/.well-known/oauth-authorization-server";

impl Provider {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let resource = json!({"resource": origin, "authorization_servers": [origin], "scopes_supported": ["read"]});
        let metadata = json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "revocation_endpoint": format!("{origin}/revoke"),
            "code_challenge_methods_supported": ["S256"],
        });
        let documents = [(RESOURCE.into(), resource), (METADATA.into(), metadata)].into();
        let provider = Self(Arc::new(Mutex::new(ProviderState {
            origin,
            documents,
            ..ProviderState::default()
        })));
        let app = Router::new().fallback(respond_coded).with_state(provider.clone());
        tokio::spawn(axum::serve(listener, app).into_future());
        provider
    }

    pub(super) fn state(&self) -> MutexGuard<'_, ProviderState> {
        self.0.lock()
    }

    pub(super) fn set(&self, document: &str, field: &str, value: Value) {
        self.state().documents.get_mut(document).unwrap()[field] = value;
    }

    pub(super) fn origin(&self) -> String {
        self.state().origin.clone()
    }

    pub(super) fn address(&self) -> Address {
        Address::new(&format!("{}/mcp", self.origin())).unwrap()
    }

    pub(super) async fn connect(&self, oauth: OAuth) -> Result<Client> {
        Client::builder(self.address().oauth(oauth)).connect().await
    }

    pub(super) fn grants(&self) -> Vec<String> {
        self.state().token_requests.iter().map(|form| form["grant_type"].clone()).collect()
    }
}

/// Follows redirects, and returns the last status.
pub(super) async fn visit(mut url: String) -> StatusCode {
    let browser = HttpClient::builder(TokioExecutor::new()).build_http::<Empty<&[u8]>>();
    loop {
        let page = browser.get(url.parse::<Uri>().unwrap()).await.unwrap();
        let Some(next) = page.headers().get("location") else { return page.status() };
        url = next.to_str().unwrap().to_owned();
    }
}

pub(super) fn form(text: &str) -> Form {
    form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

async fn respond_coded(State(provider): State<Provider>, head: Parts, body: String) -> Response {
    let response = respond(&provider, &head, &body);
    if !provider.state().compresses {
        return response;
    }
    let (head, body) = response.into_parts();
    let (plain, mut coded) = (axum::body::to_bytes(body, usize::MAX).await.unwrap(), Vec::new());
    GzipEncoder::new(&plain[..]).read_to_end(&mut coded).await.unwrap();
    (head, [("content-encoding", "gzip")], coded).into_response()
}

fn respond(provider: &Provider, head: &Parts, body: &str) -> Response {
    let mut state = provider.state();
    let credential = head.headers.get("authorization").map(|it| it.to_str().unwrap());
    match head.uri.path() {
        "/mcp" => state.mcp(credential, body),
        "/register" => document(&json!({"client_id": "registered"})),
        "/authorize" => state.authorize(form(head.uri.query().unwrap())),
        "/token" => state.token(credential, form(body)),
        "/revoke" => {
            state.revoked.extend(form(body).remove("token"));
            ().into_response()
        }
        path => state.documents.get(path).map_or(StatusCode::NOT_FOUND.into_response(), document),
    }
}

impl ProviderState {
    fn mcp(&mut self, credential: Option<&str>, body: &str) -> Response {
        let token = credential.and_then(|it| it.strip_prefix("Bearer "));
        if token.is_none() || token != self.access.as_deref() || self.rejects_every_token {
            let mut challenge = "Bearer".to_owned();
            if self.documents.contains_key(RESOURCE) {
                challenge += &format!(" resource_metadata=\"{}{RESOURCE}\"", self.origin);
            }
            let headers = [("www-authenticate", challenge)];
            return (StatusCode::UNAUTHORIZED, headers, format!("{token:?} is no good"))
                .into_response();
        }
        let request: Value = serde_json::from_str(body).unwrap();
        let lacking = self.needed_scope.filter(|it| !self.scope.split(' ').any(|has| has == *it));
        if let Some(scope) = lacking.filter(|_| request["method"] == "tools/call") {
            self.scope_refusals += 1;
            let challenge = format!("Bearer error=\"insufficient_scope\", scope=\"{scope}\"");
            return (StatusCode::FORBIDDEN, [("www-authenticate", challenge)]).into_response();
        }
        let result = json!({
            "resultType": "complete",
            "supportedVersions": ["2026-07-28"],
            "capabilities": {"tools": {}},
            "tools": [],
            "content": [],
        });
        document(&json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
    }

    fn authorize(&mut self, query: Form) -> Response {
        let answer = if self.declines { "error=access_denied" } else { "code=secret-code" };
        let back = format!("{}?state={}&{answer}", query["redirect_uri"], query["state"]);
        self.scope = query.get("scope").cloned().unwrap_or_default().replace("never", "");
        self.authorizations.push(query);
        Redirect::to(&back).into_response()
    }

    fn token(&mut self, credential: Option<&str>, form: Form) -> Response {
        if let Some(error) = self.token_error {
            return (StatusCode::BAD_REQUEST, document(&json!({"error": error}))).into_response();
        }
        let is_good = match &*form["grant_type"] {
            "authorization_code" => {
                let digest = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]));
                self.authorizations.last().unwrap()["code_challenge"] == digest
            }
            "refresh_token" => self.refresh.take().as_ref() == form.get("refresh_token"),
            // `machine:secret%2B1`
            _ => credential == Some("Basic bWFjaGluZTpzZWNyZXQlMkIx"),
        };
        let complaint = json!({"error": "invalid_grant", "error_description": format!("{credential:?} {form:?}")});
        self.token_requests.push(form);
        if !is_good {
            return (StatusCode::BAD_REQUEST, document(&complaint)).into_response();
        }
        let serial = self.token_requests.len();
        self.access = Some(format!("secret-access-{serial}"));
        self.refresh = Some(format!("secret-refresh-{serial}"));
        document(&json!({
            "access_token": self.access,
            "refresh_token": self.refresh,
            "token_type": "Bearer",
            "expires_in": 3600,
        }))
    }
}

fn document(value: &Value) -> Response {
    ([("content-type", "application/json")], value.to_string()).into_response()
}
