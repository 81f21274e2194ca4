//! Black-box tests: each runs the real binary, in a home directory of its own.

// The scripted servers are shell scripts, and the tests send signals.
#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "helpers of tests")]

mod approvals;
mod asks;
mod audit;
mod audit_since;
mod client_commands;
mod console;
mod descriptors;
mod doctor;
mod explain;
mod explain_tapped;
mod fleet;
#[cfg(target_os = "linux")]
mod full_disk;
mod gateway;
mod host;
mod init;
mod instances;
mod login;
mod login_entries;
mod manual;
mod monitoring;
mod network;
mod oidc;
mod outcomes;
mod policy;
mod printing;
mod readiness;
mod released;
mod reload;
mod replay;
mod samples;
mod scan;
#[path = "../../../trunkline-host/tests/it/scripted.rs"]
mod scripted;
mod server_quirks;
mod service_desk;
mod shutdown;
mod startup;
mod store;
mod support;
mod suspension;
mod tap_http;
mod tap_stdio;
mod terminals;
mod token_scope;
mod tokens;
mod trust;
mod trust_advice;
mod trust_revoke;
mod usage;
