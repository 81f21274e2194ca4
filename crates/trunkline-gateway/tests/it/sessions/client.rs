//! A legacy client on HTTP, whose requests go straight into the gateway's service.

use bytes::Bytes;
use http::Method;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use trunkline::http::{Body, Service};

#[derive(Clone)]
pub(super) struct Client {
    service: Service,
    pub(super) headers: Vec<(&'static str, String)>,
    /// The response to `roots/list`. With `None` it sends none.
    pub(super) roots: Option<Value>,
}

pub(super) struct Messages(pub(super) Body);

pub(super) fn roots(uri: &str) -> Option<Value> {
    Some(json!({ "result": { "roots": [{ "uri": uri }] } }))
}

impl Client {
    /// A user's token is their name.
    pub(super) async fn open(service: &Service, user: &str, capabilities: Value) -> Self {
        let headers = vec![("authorization", format!("Bearer {user}"))];
        let mut client = Self { service: service.clone(), headers, roots: None };
        let params = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities });
        let response =
            client.post(json!({ "id": 0, "method": "initialize", "params": params })).await;
        let id = response.headers()["mcp-session-id"].to_str().unwrap().to_owned();
        client.headers.push(("mcp-protocol-version", "2025-11-25".into()));
        client.headers.push(("mcp-session-id", id));
        client.notify_initialized().await;
        client
    }

    pub(super) async fn notify_initialized(&self) {
        assert_eq!(self.post(json!({ "method": "notifications/initialized" })).await.status(), 202);
    }

    pub(super) async fn send(&self, method: Method, body: String) -> http::Response<Body> {
        let request = http::Request::builder().method(method).uri("/mcp");
        let request =
            request.header("host", "localhost").header("content-type", "application/json");
        let request =
            self.headers.iter().fold(request, |it, (name, value)| it.header(*name, value));
        let request = request.body(Full::new(Bytes::from(body))).unwrap();
        tower_service::Service::call(&mut self.service.clone(), request).await.unwrap()
    }

    pub(super) async fn post(&self, mut message: Value) -> http::Response<Body> {
        message["jsonrpc"] = "2.0".into();
        self.send(Method::POST, message.to_string()).await
    }

    pub(super) async fn request(&self, method: &str, params: Value) -> Value {
        let response = self.post(json!({ "id": 1, "method": method, "params": params })).await;
        let mut messages = Messages(response.into_body());
        loop {
            let message = messages.next().await;
            match (message["method"].as_str(), self.roots.clone()) {
                (None, _) => return message,
                (Some("roots/list"), Some(mut response)) => {
                    response["id"] = message["id"].clone();
                    self.post(response).await;
                }
                _ => {}
            }
        }
    }

    /// The text of the result, also of one that failed.
    pub(super) async fn call(&self, tool: &str, text: &str) -> String {
        let params = json!({ "name": tool, "arguments": { "text": text } });
        let response = self.request("tools/call", params).await;
        let text = response["result"]["content"][0]["text"].as_str();
        text.or(response["error"]["message"].as_str()).unwrap().to_owned()
    }

    pub(super) async fn lists(&self, tool: &str) -> bool {
        let listed = self.request("tools/list", json!({})).await;
        listed["result"]["tools"].as_array().unwrap().iter().any(|it| it["name"] == tool)
    }

    pub(super) async fn listen(&self) -> Messages {
        let response = self.send(Method::GET, String::new()).await;
        assert_eq!(response.status(), 200);
        Messages(response.into_body())
    }

    pub(super) async fn delete(&self) {
        assert_eq!(self.send(Method::DELETE, String::new()).await.status(), 200);
    }
}

impl Messages {
    pub(super) async fn next(&mut self) -> Value {
        loop {
            let frame = self.0.frame().await.unwrap().unwrap().into_data().unwrap();
            let text = str::from_utf8(&frame).unwrap();
            if !text.starts_with(':') {
                return serde_json::from_str(text.trim_start_matches("event: message\ndata: "))
                    .unwrap();
            }
        }
    }
}
