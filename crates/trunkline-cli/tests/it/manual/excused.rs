//! The commands that aren't run, and why. A `trunkline` among them must still parse.

use super::page::{Command, Page};

/// A reason, and the commands that it covers: each is a page, and how the command starts.
const EXCUSED: &[(&str, &[(&str, &str)])] = &[
    (
        "It runs cargo, which needs the checkout, the registry and minutes",
        &[
            ("README.md", "cargo run --release"),
            ("README.md", "cargo test --workspace"),
            ("README.md", "cargo install"),
            ("CONTRIBUTING.md", "cargo fmt"),
            ("CONTRIBUTING.md", "cargo clippy"),
            ("CONTRIBUTING.md", "cargo test"),
            ("CONTRIBUTING.md", ".ci/run"),
            ("docs/host-tools.md", "cargo run -p trunkline-host"),
            ("docs/performance.md", "cargo xtask bench"),
            ("docs/performance.md", "cargo build"),
            ("docs/testing.md", "cargo test"),
            ("docs/testing.md", "cargo xtask interop"),
        ],
    ),
    (
        "It needs a model's provider",
        &[
            ("README.md", "trunkline ask"),
            ("docs/host.md", "trunkline ask"),
            ("docs/host-models.md", "trunkline ask"),
        ],
    ),
    (
        "It needs an OAuth provider, and a person at a browser",
        &[
            ("docs/approvals.md", "trunkline approvals approve ID"),
            ("docs/oauth.md", "trunkline login"),
            ("docs/oauth.md", "trunkline list --url https://"),
            ("docs/oauth.md", "trunkline logout"),
            ("docs/oauth.md", "TRUNKLINE_CLIENT_SECRET="),
        ],
    ),
    ("It needs another machine", &[("docs/oauth.md", "ssh -L")]),
    ("It needs a collector", &[("docs/monitoring.md", "OTEL_EXPORTER_OTLP_ENDPOINT=")]),
    ("It needs sqlite3", &[("docs/store.md", "sqlite3")]),
    ("It needs Docker", &[("deploy/README.md", "docker compose")]),
    ("It fetches a server from npm", &[("docs/scanner.md", "trunkline scan -- npx")]),
];

pub(super) fn commands() -> impl Iterator<Item = (&'static str, &'static str)> {
    EXCUSED.iter().flat_map(|(_reason, commands)| commands.iter().copied())
}

pub(super) fn covers(page: &Page, command: &Command) -> bool {
    commands().any(|(name, start)| page.name == name && command.text.starts_with(start))
}
