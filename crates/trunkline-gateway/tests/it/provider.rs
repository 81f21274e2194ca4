//! An OpenID Connect provider on loopback, whose keys are made for the test.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use parking_lot::Mutex;
use rcgen::KeyPair;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

pub(crate) struct Key {
    pub(crate) header: Header,
    pub(crate) private: EncodingKey,
}

impl Key {
    pub(crate) fn new(id: &str, algorithm: Algorithm) -> Self {
        /// What PKCS #8 puts before an RSA key.
        const WRAPPER: usize = 26;
        let generate = |kind| KeyPair::generate_for(kind).unwrap().serialize_der();
        let private = match algorithm {
            Algorithm::ES256 => EncodingKey::from_ec_der(&generate(&rcgen::PKCS_ECDSA_P256_SHA256)),
            Algorithm::ES384 => EncodingKey::from_ec_der(&generate(&rcgen::PKCS_ECDSA_P384_SHA384)),
            Algorithm::EdDSA => {
                // A JWK can be made only of PKCS #8's first version, which has no public key.
                let mut der = generate(&rcgen::PKCS_ED25519)[..48].to_vec();
                (der[1], der[4]) = (46, 0);
                EncodingKey::from_ed_der(&der)
            }
            _ => EncodingKey::from_rsa_der(&generate(&rcgen::PKCS_RSA_SHA256)[WRAPPER..]),
        };
        let mut header = Header::new(algorithm);
        header.kid = Some(id.into());
        Self { header, private }
    }

    pub(crate) fn jwk(&self) -> Value {
        let mut jwk = json!(Jwk::from_encoding_key(&self.private, self.header.alg).unwrap());
        jwk["kid"] = json!(self.header.kid);
        jwk
    }

    pub(crate) fn sign(&self, claims: &Value) -> String {
        jsonwebtoken::encode(&self.header, claims, &self.private).unwrap()
    }
}

pub(crate) struct Provider {
    pub(crate) issuer: String,
    pub(crate) key: Key,
    /// With `None` it is down.
    published: Arc<Mutex<Option<Vec<Value>>>>,
    fetches: Arc<AtomicUsize>,
}

impl Provider {
    pub(crate) async fn start() -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let issuer = format!("http://{}", socket.local_addr().unwrap());
        let key = Key::new("first", Algorithm::ES256);
        let published = Arc::new(Mutex::new(Some(vec![key.jwk()])));
        let metadata = json!({ "issuer": issuer, "jwks_uri": format!("{issuer}/keys") });
        let provider = Self { issuer, key, published: published.clone(), fetches: Arc::default() };
        let fetches = provider.fetches.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = socket.accept().await {
                let (mut stream, mut head) = (BufReader::new(stream), String::new());
                while stream.read_line(&mut head).await.is_ok_and(|length| length > 2) {}
                let (status, body) = match (head.split(' ').nth(1), published.lock().clone()) {
                    (_, None) => (503, Value::Null),
                    (Some("/.well-known/openid-configuration"), _) => (200, metadata.clone()),
                    (Some("/keys"), Some(keys)) => {
                        fetches.fetch_add(1, Ordering::SeqCst);
                        (200, json!({ "keys": keys }))
                    }
                    _ => (404, Value::Null),
                };
                let response = format!("HTTP/1.1 {status} \r\nConnection: close\r\n\r\n{body}");
                let _ = stream.write_all(response.as_bytes()).await;
            }
        });
        provider
    }

    pub(crate) fn publish(&self, keys: Option<Vec<Value>>) {
        *self.published.lock() = keys;
    }

    pub(crate) fn fetches(&self) -> usize {
        self.fetches.load(Ordering::SeqCst)
    }

    /// Alice's claims, with these changes. A null removes a claim.
    pub(crate) fn claims(&self, changes: Value) -> Value {
        let expires = get_current_timestamp() + 3600;
        let mut claims = json!({
            "iss": self.issuer, "aud": "api", "sub": "alice", "groups": ["staff"], "exp": expires,
        });
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        claims
    }

    pub(crate) fn token(&self, changes: Value) -> String {
        self.key.sign(&self.claims(changes))
    }
}
