//! What a token's claims must say, and whom they name.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Map, Value};

use super::refused;
use crate::Result;
use crate::endpoint::Principal;

/// How far the provider's clock may be ahead, so that a new token works at once.
const SKEW_SECONDS: f64 = 60.0;
const LONGEST_NAME: usize = 256;

type Claims = Map<String, Value>;

#[derive(Debug, Clone)]
pub(super) struct Rules {
    pub(super) issuer: String,
    pub(super) user_claim: String,
    pub(super) groups_claim: String,
}

/// What a token is good for.
pub(super) struct Grant {
    principal: Principal,
    terms: Terms,
}

struct Terms {
    audiences: Vec<String>,
    expires: f64,
}

impl Rules {
    pub(super) fn read(&self, claims: &Claims) -> Result<Grant> {
        let terms = self.terms(claims)?;
        let principal = match (self.user(claims)?, self.groups(claims)?) {
            (name, Some(groups)) => Principal::new(name, groups),
            (name, None) => Principal::with_unknown_groups(name),
        };
        Ok(Grant { principal, terms })
    }

    pub(super) fn read_identity(
        &self,
        claims: &Claims,
        client_id: &str,
        nonce: &str,
    ) -> Result<Option<Principal>> {
        self.terms(claims)?.admit(&[client_id])?;
        if claims.get("azp").is_some_and(|party| party != client_id) {
            return Err(refused("was issued to another client (`azp`)"));
        }
        if claims.get("nonce").is_none_or(|sent| sent != nonce) {
            return Err(refused("belongs to another sign-in (`nonce`)"));
        }
        let principal = self.read(claims).ok().map(|grant| grant.principal);
        Ok(principal.filter(|principal| principal.all_groups().is_some()))
    }

    fn terms(&self, claims: &Claims) -> Result<Terms> {
        if claims.get("iss").and_then(Value::as_str) != Some(&self.issuer) {
            return Err(refused(format_args!("was not issued by {}", self.issuer)));
        }
        let expires = claims.get("exp").and_then(Value::as_f64);
        let expires = expires.ok_or_else(|| refused("has no expiry (`exp`)"))?;
        let has_begun = |start: &Value| start.as_f64().is_some_and(|it| it <= now() + SKEW_SECONDS);
        if !claims.get("nbf").is_none_or(has_begun) {
            return Err(refused("is not valid yet (`nbf`)"));
        }
        if claims.contains_key("cnf") {
            return Err(refused("is bound to a key (`cnf`), so it can't be a bearer token"));
        }
        let audiences = claims.get("aud").and_then(texts).unwrap_or_default();
        Ok(Terms { audiences, expires })
    }

    fn user<'a>(&self, claims: &'a Claims) -> Result<&'a str> {
        let claim = &self.user_claim;
        let is_name = |name: &&str| {
            (1..=LONGEST_NAME).contains(&name.len()) && !name.chars().any(char::is_control)
        };
        let name = find(claims, claim).and_then(Value::as_str).filter(is_name);
        let name = name.ok_or_else(|| refused(format_args!("has no usable name in `{claim}`")))?;
        if name == Principal::local().name() {
            return Err(refused("names `local`, which is the caller where nobody signs in"));
        }
        // Some providers let a user type in anyone's address.
        if claim == "email" && !claims.get("email_verified").is_none_or(is_true) {
            return Err(refused("has an email address that isn't verified"));
        }
        Ok(name)
    }

    /// `None` if the token doesn't say. That isn't "no groups", since a rule may forbid by group.
    fn groups(&self, claims: &Claims) -> Result<Option<Vec<String>>> {
        let claim = &self.groups_claim;
        // Entra's way of saying that the groups didn't fit in the token.
        let has_more = claims.get("hasgroups").is_some_and(is_true);
        match find(claims, claim).filter(|groups| !groups.is_null()) {
            Some(groups) if has_more && groups.as_array().is_some_and(Vec::is_empty) => Ok(None),
            Some(groups) => texts(groups)
                .map(Some)
                .ok_or_else(|| refused(format_args!("has no list of names in `{claim}`"))),
            None if claims.get("_claim_names").is_some_and(|it| it.get(claim).is_some()) => {
                Err(refused(format_args!("leaves `{claim}` out; have the provider send fewer")))
            }
            None => Ok(None),
        }
    }
}

impl Grant {
    pub(super) fn has_expired(&self) -> bool {
        self.terms.expires <= now()
    }

    pub(super) fn principal_at(&self, audiences: &[&str]) -> Result<Principal> {
        self.terms.admit(audiences).map(|()| self.principal.clone())
    }
}

impl Terms {
    fn admit(&self, audiences: &[&str]) -> Result<()> {
        if self.expires <= now() {
            return Err(refused("has expired"));
        }
        if !self.audiences.iter().any(|audience| audiences.contains(&audience.as_str())) {
            return Err(refused("is for another audience (`aud`)"));
        }
        Ok(())
    }
}

/// A claim by its whole name, which may be a URL, or else by a path such as `realm_access.roles`.
fn find<'a>(claims: &'a Claims, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| {
        let mut path = name.split('.');
        let outermost = claims.get(path.next()?)?;
        path.try_fold(outermost, |value, step| value.get(step))
    })
}

fn is_true(flag: &Value) -> bool {
    flag == true || flag == "true"
}

fn texts(value: &Value) -> Option<Vec<String>> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().map(|item| item.as_str().map(Into::into)).collect()
}

/// Under a clock that is before 1970, every token has expired.
fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(f64::INFINITY, |it| it.as_secs_f64())
}
