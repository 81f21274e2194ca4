//! Authenticates each HTTP request, and hides the servers that its caller may not use.

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::request::Parts;
use trunkline::Outcome;
use trunkline::endpoint::{BoxFuture, Principal};
use trunkline::http::{Authenticator, Rejection, bearer_token};

use super::routes::{NOT_FOUND_TEXT, path_of};
use crate::audit::{CallDetails, GuardStep};
use crate::gateway::Gateway;
use crate::identity::Identity;
use crate::store::TOKEN_PREFIX;

pub(super) struct EndpointAuthenticator {
    pub(super) gateway: Gateway,
    pub(super) identity: Arc<Identity>,
    pub(super) target: Target,
}

pub(super) enum Target {
    Catalog,
    Server(String),
    /// A name that no server has. It needs a token too, so that a stranger can't probe for names.
    UnknownServer,
}

impl EndpointAuthenticator {
    async fn identify(&self, request: &Parts) -> Result<Principal, Rejection> {
        if !self.identity.is_required {
            return Ok(Principal::local());
        }
        let path = path_of(&request.uri);
        let rejection = match bearer_token(request) {
            Some(token) => match self.identity.principal_at(path, token).await {
                Ok(principal) => return Ok(principal),
                Err(error) => {
                    self.audit_rejection(error.message());
                    if error.outcome() != Outcome::Auth && token.starts_with(TOKEN_PREFIX) {
                        // Safe to show: the store's errors don't contain its address.
                        Rejection::unavailable(format!("The token can't be checked now: {error}"))
                    } else {
                        Rejection::of_token(&error)
                    }
                }
            },
            None => {
                self.audit_rejection(match request.headers.contains_key(AUTHORIZATION) {
                    true => "the credential is not one bearer token",
                    false => "no token was sent",
                });
                Rejection::no_token()
            }
        };
        Err(match self.identity.resource(path) {
            Some(resource) => resource.add_challenge(rejection),
            None => rejection,
        })
    }

    /// `reason` must hold nothing that the caller wrote.
    fn audit_rejection(&self, reason: &str) {
        self.gateway.audit().auth_failure(reason);
    }

    /// The guard never sees this request, so only this record shows that it was made.
    fn audit_hidden_server(&self, principal: &Principal, server: &str) {
        let (principal, server) = (Some(principal), Some(server));
        let act = CallDetails { principal, server, ..CallDetails::unread(GuardStep::Route) };
        let reason = "the policy lets this caller use nothing of the server";
        self.gateway.audit().repeated_refusal(&act, Outcome::Denied, reason);
    }
}

impl Authenticator for EndpointAuthenticator {
    fn authenticate<'a>(
        &'a self,
        request: &'a Parts,
    ) -> BoxFuture<'a, Result<Principal, Rejection>> {
        Box::pin(async move {
            let principal = self.identify(request).await?;
            match &self.target {
                Target::Catalog => Ok(principal),
                Target::Server(name) if self.gateway.may_use(&principal, name) => Ok(principal),
                Target::Server(name) if self.gateway.has_server(name) => {
                    self.audit_hidden_server(&principal, name);
                    Err(Rejection::not_found(NOT_FOUND_TEXT))
                }
                Target::Server(_) | Target::UnknownServer => {
                    Err(Rejection::not_found(NOT_FOUND_TEXT))
                }
            }
        })
    }
}
