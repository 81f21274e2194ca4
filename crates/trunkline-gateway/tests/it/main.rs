//! The gateway's tests, through its public API.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod apps;
mod asks;
mod audit_limits;
mod call_shares;
mod catalog;
mod concurrency_limits;
mod config_machine;
mod fake;
mod guard_bypasses;
mod guard_consent;
mod guard_decisions;
mod guard_large_messages;
mod guard_mending;
mod guard_near_misses;
mod guard_replies;
mod guard_text;
mod guard_visibility;
mod guard_waiting;
mod guarded;
mod http;
mod http_servers;
mod identity;
mod instances;
mod large_catalogs;
mod list_cache;
mod log;
mod properties;
mod provider;
mod provider_tokens;
mod reload;
mod resources;
mod scan;
#[cfg(unix)]
mod sessions;
#[cfg(unix)]
mod state_directory;
#[cfg(unix)]
mod stdio_servers;
mod strict_clients;
mod subscriptions;
mod supervision;
mod transparency;
mod trust;
mod user;
