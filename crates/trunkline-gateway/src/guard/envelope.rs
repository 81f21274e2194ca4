//! What travels between the rounds of a call, sealed in its `requestState`.
//!
//! A server sees one identity for every caller, so only this seal ties its state to a principal.
//! Sealing doesn't stop a replay, so a consent has a nonce that the store lets through once.

use serde::{Deserialize, Serialize};
use trunkline::endpoint::Principal;
use trunkline::wire::{Raw, code};
use trunkline::{Error, Limits, Outcome, Result, Sealer};

use super::Parked;
use super::consent::Grant;
use super::decide::ConsentKind;
use crate::catalog::Route;
use crate::config::Config;
use crate::state::State;

const VERSION: u32 = 1;

/// What it takes to continue a call in a later round.
pub(crate) struct Rounds {
    sealer: Sealer,
    pub(super) limits: Limits,
    pub(crate) parked: Parked,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Envelope {
    /// How many times the caller has been asked.
    pub(super) round: usize,
    pub(super) consent: Option<ConsentState>,
    /// The instance where the call is parked, if the server keeps state.
    pub(super) parked_at: Option<usize>,
    /// The server's own `requestState`.
    pub(super) state: Option<Raw>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ConsentState {
    pub(super) nonce: [u8; 16],
    pub(super) need: ConsentKind,
    /// `None` while the user is being asked to confirm.
    pub(super) grant: Option<Grant>,
}

impl Rounds {
    pub(super) fn new(config: &Config, state: &State) -> Result<Self> {
        Ok(Self { sealer: state.sealer().clone(), limits: config.limits, parked: Parked::new()? })
    }

    /// `None` if the request has no state.
    pub(super) fn open(
        &self,
        route: &Route,
        principal: &Principal,
    ) -> Result<Option<Box<Envelope>>> {
        if !route.request().is_retry() {
            return Ok(None);
        }
        let opened = self.sealer.open_state(&purpose(route), principal, route.request())?;
        match opened.map(|json| serde_json::from_slice(&json)) {
            None => Ok(None),
            Some(Ok((VERSION, envelope))) => Ok(Some(envelope)),
            Some(_) => Err(bad_state("another version of the gateway made it")),
        }
    }

    pub(super) fn seal(
        &self,
        envelope: &Envelope,
        route: &Route,
        principal: &Principal,
    ) -> Result<String> {
        let (server, limit) = (route.server().name(), self.limits.ask_rounds);
        if envelope.round > limit {
            let message = format!(
                "Server {server:?} still asks after {limit} rounds, the limit (ask_rounds)"
            );
            return Err(Error::new(Outcome::InputRequired, message));
        }
        let json = serde_json::to_vec(&(VERSION, envelope)).map_err(internal)?;
        let lifetime = self.limits.state_lifetime;
        self.sealer.seal_state(&purpose(route), principal, route.request(), &json, lifetime)
    }
}

impl ConsentState {
    pub(super) fn new(need: ConsentKind, grant: Option<Grant>) -> Result<Self> {
        let mut nonce = [0; 16];
        getrandom::fill(&mut nonce).map_err(internal)?;
        Ok(Self { nonce, need, grant })
    }
}

pub(super) fn bad_state(reason: &str) -> Error {
    Error::invalid_params(format!(
        "Invalid requestState: {reason}. Start the call again without it."
    ))
}

fn purpose(route: &Route) -> String {
    format!("gateway to {}", route.server().name())
}

fn internal(error: impl std::fmt::Display) -> Error {
    Error::rpc(code::INTERNAL_ERROR, error.to_string())
}
