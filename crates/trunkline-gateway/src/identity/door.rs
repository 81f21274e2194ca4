//! What every message on HTTP passes first: who sent it, and then whether anything is there for them.

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::request::Parts;
use trunkline::Outcome;
use trunkline::endpoint::{BoxFuture, Principal};
use trunkline::http::{Authenticator, Rejection, bearer_token};

use super::Identity;
use crate::Gateway;
use crate::audit::Act;
use crate::http::{NOTHING_HERE, path_of};

pub(crate) struct Door {
    pub(crate) gateway: Gateway,
    pub(crate) identity: Arc<Identity>,
    pub(crate) behind: Behind,
}

pub(crate) enum Behind {
    Catalog,
    Server(String),
    /// A name that no server has. It gets a door too, so that a stranger can't tell.
    Nothing,
}

impl Door {
    async fn identify(&self, request: &Parts) -> Result<Principal, Rejection> {
        if !self.gateway.config().auth.is_required() {
            return Ok(Principal::local());
        }
        let path = path_of(&request.uri);
        let rejection = match bearer_token(request) {
            Some(token) => match self.identity.principal_at(path, token).await {
                Ok(principal) => return Ok(principal),
                Err(error) => {
                    self.record(error.message());
                    Rejection::of_token(&error)
                }
            },
            None => {
                // Sending nothing is how a client learns where to sign in.
                if request.headers.contains_key(AUTHORIZATION) {
                    self.record("the credential is not one bearer token");
                }
                Rejection::no_token()
            }
        };
        Err(match self.identity.resource(path) {
            Some(resource) => resource.guide(rejection),
            None => rejection,
        })
    }

    /// Nothing that the caller wrote is in the record.
    fn record(&self, reason: &str) {
        let act = Act { method: "authenticate", ..Act::default() };
        self.gateway.audit().flood(&act, Outcome::Auth, reason);
    }
}

impl Authenticator for Door {
    fn authenticate<'a>(
        &'a self,
        request: &'a Parts,
    ) -> BoxFuture<'a, Result<Principal, Rejection>> {
        Box::pin(async move {
            let principal = self.identify(request).await?;
            match &self.behind {
                Behind::Catalog => Ok(principal),
                Behind::Server(name) if self.gateway.may_use(&principal, name) => Ok(principal),
                _ => Err(Rejection::not_found(NOTHING_HERE)),
            }
        })
    }
}
