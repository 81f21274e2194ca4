//! The gateway's tests, through its public API.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod addresses;
mod apps;
mod asks;
mod catalog;
mod config_machine;
mod crowds;
mod fake;
mod guard_consent;
mod guard_decisions;
mod guard_mending;
mod guard_replies;
mod guard_respellings;
mod guard_spellings;
mod guard_text;
mod guard_visibility;
mod guarded;
mod http;
mod identity;
mod instances;
mod log;
mod policy_edits;
#[cfg(unix)]
mod processes;
mod properties;
mod provider;
mod provider_tokens;
mod refreshing;
mod reload;
mod resources;
mod scan;
#[cfg(unix)]
mod sessions;
#[cfg(unix)]
mod state_directory;
mod strict_clients;
mod subscriptions;
mod supervision;
mod transparency;
mod trust;
mod user;
