//! Sends a request with an OAuth token, and again with a new one if the server refuses it. A
//! refused request didn't run, so repeating it is safe.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Method, Response};

use super::Address;
use super::body::Body;
use super::http_client::HttpClient;
use super::outgoing::Outgoing;
use crate::auth::client::{Attempts, Challenge, OAuth, Recovery, TokenSource};
use crate::transport::link::Label;
use crate::{Error, Limits, Outcome, Result};

const MAX_RETRIES: usize = 5;
const PROBE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#;
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

impl Address {
    /// Gets and sends OAuth tokens, unless the address has an `Authorization` header of its own.
    #[must_use]
    pub fn oauth(self, oauth: OAuth) -> Self {
        Self { oauth: Some(TokenSource::new(oauth, &self)), ..self }
    }

    /// `None` if there is no OAuth, or an `Authorization` header overrides it.
    pub(super) fn token_source(&self) -> Option<&Arc<TokenSource>> {
        self.oauth.as_ref().filter(|_| !self.headers.contains_key(http::header::AUTHORIZATION))
    }

    /// The server's challenge to a request that has no token.
    pub(crate) async fn challenge(&self) -> Result<Challenge> {
        let client = HttpClient::new(self.clone(), Label::default(), Limits::default())?;
        let probe = async {
            let challenge =
                client.challenge(&client.send_with_redirects(&Outgoing::post(PROBE), None).await?);
            if challenge.is_refusal {
                return Ok(challenge);
            }
            // The oldest transport takes only a GET at its URL.
            Ok(client.challenge(&client.send_with_redirects(&Outgoing::get_events(), None).await?))
        };
        let late = format!("the server didn't answer within {} seconds", PROBE_TIMEOUT.as_secs());
        let probed = crate::time::timeout(PROBE_TIMEOUT, probe).await;
        probed.map_err(|_| client.with_url(Error::transport(late)))?
    }
}

impl HttpClient {
    pub(super) async fn send_authorized(
        &self,
        tokens: &Arc<TokenSource>,
        outgoing: &Outgoing<'_>,
    ) -> Result<Response<Body>> {
        let token = tokens.token(&self.address).await.map_err(|error| self.unauthorized(error))?;
        let response = self.send_with_redirects(outgoing, token.as_ref()).await?;
        // Nobody is asked to sign in just to end a session.
        if response.status().is_success()
            || outgoing.method == Method::DELETE
            || outgoing.skips_sign_in
        {
            return Ok(response);
        }
        Box::pin(self.retry_with_new_token(tokens, outgoing, token, response)).await
    }

    async fn retry_with_new_token(
        &self,
        tokens: &Arc<TokenSource>,
        outgoing: &Outgoing<'_>,
        mut token: Option<HeaderValue>,
        mut response: Response<Body>,
    ) -> Result<Response<Body>> {
        let mut attempts = Attempts::default();
        for _ in 0..MAX_RETRIES {
            let (challenge, status) = (self.challenge(&response), response.status());
            if !challenge.is_refusal {
                break;
            }
            let recovery = tokens.recover(&self.address, token.as_ref(), &challenge, &mut attempts);
            match recovery.await.map_err(|it| self.unauthorized(it).with_http_status(status))? {
                Recovery::Retry(new_token) => token = Some(new_token),
                Recovery::GiveUp(None) => break,
                Recovery::GiveUp(Some(help)) => {
                    return Err(self.refusal(response).await.with_detail("help", help));
                }
                Recovery::Needs(what) => {
                    let message = self.address.redact(&format!("{} needs {what}", self.label));
                    return Err(self.refusal(response).await.with_message(message));
                }
            }
            response = self.send_with_redirects(outgoing, token.as_ref()).await?;
        }
        Ok(response)
    }

    fn challenge(&self, response: &Response<Body>) -> Challenge {
        Challenge::new(response, self.pool.route.address_space(&self.address.url))
    }

    fn unauthorized(&self, error: Error) -> Error {
        let message =
            self.address.redact(&format!("there is no token for {}: {error}", self.label));
        let error = error.with_message(message).with_outcome(Outcome::Auth);
        let is_located = error.details().any(|(label, _)| label == "url");
        if is_located { error } else { self.with_url(error) }
    }
}
