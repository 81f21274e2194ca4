//! Validates a token's claims, and reads the principal from them.

use std::time::UNIX_EPOCH;

use serde_json::{Map, Value};

use super::invalid_token;
use crate::Result;
use crate::endpoint::Principal;

/// How far the provider's clock may be ahead, so that a new token works at once.
const CLOCK_SKEW_SECONDS: f64 = 60.0;
const MAX_NAME_LENGTH: usize = 256;

type Claims = Map<String, Value>;

#[derive(Debug, Clone)]
pub(super) struct ClaimRules {
    pub(super) issuer: String,
    pub(super) user_claim: String,
    pub(super) groups_claim: String,
}

/// Where and until when a token is valid.
pub(super) struct Validity {
    audiences: Vec<String>,
    expires: f64,
}

impl ClaimRules {
    pub(super) fn principal(&self, claims: &Claims) -> Result<Principal> {
        Ok(match (self.user(claims)?, self.groups(claims)?) {
            (name, Some(groups)) => Principal::new(name, groups),
            (name, None) => Principal::with_unknown_groups(name),
        })
    }

    pub(super) fn read_identity(
        &self,
        claims: &Claims,
        client_id: &str,
        nonce: &str,
    ) -> Result<Option<Principal>> {
        self.validity(claims)?.check(&[client_id])?;
        if claims.get("azp").is_some_and(|party| party != client_id) {
            return Err(invalid_token("was issued to another client (`azp`)"));
        }
        if claims.get("nonce").is_none_or(|sent| sent != nonce) {
            return Err(invalid_token("belongs to another sign-in (`nonce`)"));
        }
        Ok(self.principal(claims).ok().filter(|principal| principal.all_groups().is_some()))
    }

    pub(super) fn validity(&self, claims: &Claims) -> Result<Validity> {
        if claims.get("iss").and_then(Value::as_str) != Some(&self.issuer) {
            return Err(invalid_token(format_args!("was not issued by {}", self.issuer)));
        }
        let expires = claims.get("exp").and_then(Value::as_f64);
        let expires = expires.ok_or_else(|| invalid_token("has no expiry (`exp`)"))?;
        let has_begun =
            |start: &Value| start.as_f64().is_some_and(|it| it <= now() + CLOCK_SKEW_SECONDS);
        if !claims.get("nbf").is_none_or(has_begun) {
            return Err(invalid_token("is not valid yet (`nbf`)"));
        }
        if claims.contains_key("cnf") {
            return Err(invalid_token("is bound to a key (`cnf`), so it can't be a bearer token"));
        }
        let audiences = claims.get("aud").and_then(strings).unwrap_or_default();
        Ok(Validity { audiences, expires })
    }

    fn user<'a>(&self, claims: &'a Claims) -> Result<&'a str> {
        let claim = &self.user_claim;
        let is_name = |name: &&str| {
            (1..=MAX_NAME_LENGTH).contains(&name.len()) && !name.chars().any(char::is_control)
        };
        let name = find(claims, claim).and_then(Value::as_str).filter(is_name);
        let name =
            name.ok_or_else(|| invalid_token(format_args!("has no usable name in `{claim}`")))?;
        if name == Principal::local().name() {
            return Err(invalid_token("names `local`, which is the caller where nobody signs in"));
        }
        // Some providers let a user type in anyone's address.
        if claim == "email" && !claims.get("email_verified").is_none_or(is_true) {
            return Err(invalid_token("has an email address that isn't verified"));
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
            Some(groups) => strings(groups)
                .map(Some)
                .ok_or_else(|| invalid_token(format_args!("has no list of names in `{claim}`"))),
            None if claims.get("_claim_names").is_some_and(|it| it.get(claim).is_some()) => Err(
                invalid_token(format_args!("leaves `{claim}` out; have the provider send fewer")),
            ),
            None => Ok(None),
        }
    }
}

impl Validity {
    pub(super) fn has_expired(&self) -> bool {
        self.expires <= now()
    }

    pub(super) fn check(&self, audiences: &[&str]) -> Result<()> {
        if self.has_expired() {
            return Err(invalid_token("has expired"));
        }
        if !self.audiences.iter().any(|audience| audiences.contains(&audience.as_str())) {
            return Err(invalid_token("is for another audience (`aud`)"));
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

fn strings(value: &Value) -> Option<Vec<String>> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().map(|item| item.as_str().map(Into::into)).collect()
}

/// Under a clock that is before 1970, every token has expired.
fn now() -> f64 {
    UNIX_EPOCH.elapsed().map_or(f64::INFINITY, |it| it.as_secs_f64())
}
