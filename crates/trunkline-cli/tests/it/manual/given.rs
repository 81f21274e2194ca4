//! The setup that a page assumes without showing it.

use super::page::{Command, Page};

const CURSOR: &str = r#"mkdir -p ~/.cursor && echo '{"mcpServers": {
    "demo": {"command": "trunkline", "args": ["sample", "demo"]}}}' >~/.cursor/mcp.json"#;
const DEMO: &str = r#"printf '%s\n' '[servers.demo]' 'command = "trunkline"' \
    'args = ["sample", "demo"]' >>trunkline.toml"#;
const DESK: &str =
    concat!("cp '", env!("CARGO_MANIFEST_DIR"), "'/../../examples/service-desk/{*.toml,*.cedar} .");
const SERVE: &str = "trunkline serve";

/// A page, how one of its commands starts, and the shell commands that run just before that one.
const GIVEN: &[(&str, &str, &[&str])] = &[
    ("README.md", "trunkline call demo__add", &[SERVE]),
    ("README.md", "trunkline serve --config ~/.cursor", &[CURSOR]),
    ("deploy/README.md", "cd deploy", &["mkdir deploy"]),
    ("docs/approvals.md", "ADA=", &[DESK, SERVE]),
    ("docs/audit.md", "trunkline call demo__add", &[DEMO]),
    (
        "docs/audit.md",
        "trunkline audit show logs/",
        &["export TRUNKLINE_SECRET=one-secret-for-the-whole-fleet-of-three TRUNKLINE_STATE=logs/a
           for each in a b c; do
             trunkline call demo__add a=1 b=2 --config trunkline.toml --state logs/$each
           done"],
    ),
    ("docs/doctor.md", "trunkline doctor --config", &[CURSOR]),
    (
        "docs/doctor.md",
        "trunkline doctor --url",
        &["trunkline sample demo --listen 127.0.0.1:9000"],
    ),
    (
        "docs/explain.md",
        "trunkline explain - ",
        &[r#"printf '%s\n' 'POST /mcp HTTP/1.1' 'Content-Type: application/json' '' \
            '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}' >request.http"#],
    ),
    ("docs/http.md", "curl", &[SERVE]),
    (
        "docs/replay.md",
        "trunkline replay calls.jsonl --call-all",
        &["trunkline sample demo --listen 127.0.0.1:9000"],
    ),
    ("docs/scanner.md", "trunkline scan --config", &[DEMO]),
    ("docs/security.md", "trunkline call desk__", &[DESK, SERVE]),
    ("docs/traces.md", "trunkline tap", &["trunkline sample desk --listen 127.0.0.1:9000"]),
    ("docs/troubleshooting.md", "trunkline doctor --config", &[CURSOR]),
    (
        "docs/trust.md",
        "trunkline trust status",
        &[
            DEMO,
            "trunkline list --config trunkline.toml",
            "sed -i.old 's/Add two numbers/Add some numbers/' trunkline.lock",
        ],
    ),
];

pub(super) fn commands() -> impl Iterator<Item = (&'static str, &'static str)> {
    GIVEN.iter().map(|(name, start, _)| (*name, *start))
}

pub(super) fn before(page: &Page, command: &Command) -> impl Iterator<Item = &'static str> {
    let fitting = GIVEN
        .iter()
        .filter(|(name, start, _)| page.name == *name && command.text.starts_with(start));
    fitting.flat_map(|(_, _, scripts)| scripts.iter().copied())
}
