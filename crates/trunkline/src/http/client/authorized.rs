//! Sending a request with an OAuth token, and again with a better one if the server refuses it.
//! A refused request didn't run, so that is safe for any request.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Method, Response};

use super::Address;
use super::agent::Agent;
use super::body::Body;
use super::outgoing::Outgoing;
use crate::auth::client::{Challenge, OAuth, Recovery, Session, Tries};
use crate::transport::link::Label;
use crate::{Error, Limits, Outcome, Result};

const MOST_REPEATS: usize = 5;
const PROBE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#;
const PROBE_PATIENCE: Duration = Duration::from_secs(30);

impl Address {
    /// Gets and sends OAuth tokens, unless the address has an `Authorization` header of its own.
    #[must_use]
    pub fn oauth(self, oauth: OAuth) -> Self {
        Self { oauth: Some(Session::new(oauth, &self)), ..self }
    }

    /// What the server says to a request that has no token.
    pub(crate) async fn challenge(&self) -> Result<Challenge> {
        let agent = Agent::new(self.clone(), Label::default(), Limits::default())?;
        let probe = async {
            let challenge = agent.challenge(&agent.follow(&Outgoing::post(PROBE), None).await?);
            if challenge.is_refusal {
                return Ok(challenge);
            }
            // The oldest transport takes only a GET at its URL.
            Ok(agent.challenge(&agent.follow(&Outgoing::get_events(), None).await?))
        };
        let late = format!("the server didn't answer within {} seconds", PROBE_PATIENCE.as_secs());
        let probed = tokio::time::timeout(PROBE_PATIENCE, probe).await;
        probed.map_err(|_| agent.located(Error::transport(late)))?
    }
}

impl Agent {
    pub(super) async fn send_authorized(
        &self,
        session: &Arc<Session>,
        outgoing: &Outgoing<'_>,
    ) -> Result<Response<Body>> {
        let token = session.token(&self.address).await.map_err(|error| self.unauthorized(error))?;
        let response = self.follow(outgoing, token.as_ref()).await?;
        // Nobody is asked to sign in just to end a session.
        if response.status().is_success()
            || outgoing.method == Method::DELETE
            || !outgoing.may_sign_in
        {
            return Ok(response);
        }
        Box::pin(self.insist(session, outgoing, token, response)).await
    }

    async fn insist(
        &self,
        session: &Arc<Session>,
        outgoing: &Outgoing<'_>,
        mut token: Option<HeaderValue>,
        mut response: Response<Body>,
    ) -> Result<Response<Body>> {
        let mut tries = Tries::default();
        for _ in 0..MOST_REPEATS {
            let (challenge, status) = (self.challenge(&response), response.status());
            if !challenge.is_refusal {
                break;
            }
            let recovery = session.recover(&self.address, token.as_ref(), &challenge, &mut tries);
            match recovery.await.map_err(|it| self.unauthorized(it).with_http_status(status))? {
                Recovery::Retry(better) => token = Some(better),
                Recovery::Stands(None) => break,
                Recovery::Stands(Some(help)) => {
                    return Err(self.refusal(response).await.with_detail("help", help));
                }
                Recovery::Needs(what) => {
                    let message = self.address.redact(&format!("{} needs {what}", self.label));
                    return Err(self.refusal(response).await.with_message(message));
                }
            }
            response = self.follow(outgoing, token.as_ref()).await?;
        }
        Ok(response)
    }

    fn challenge(&self, response: &Response<Body>) -> Challenge {
        Challenge::new(
            response.status(),
            response.headers(),
            self.pool.route.zone(&self.address.url),
        )
    }

    fn unauthorized(&self, error: Error) -> Error {
        let message =
            self.address.redact(&format!("there is no token for {}: {error}", self.label));
        let error = error.with_message(message).with_outcome(Outcome::Auth);
        let is_located = error.details().any(|(label, _)| label == "url");
        if is_located { error } else { self.located(error) }
    }
}
