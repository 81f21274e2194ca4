//! Secrets in a piece of text: those that are known by value, and those that have a shape.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use sha2::{Digest, Sha256};
use trunkline::trace::REDACTED;
use trunkline::wire::Raw;
use trunkline_gateway::secrecy::{Prose, hide_shapes, replace};

use super::json;

const DIGEST_MARK: &str = "[digest:";

/// The old HTTP+SSE transport has its session in a query, and OAuth its codes there or in a form.
static PARAMETERS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let names = "(?<session>(?i-u:session[_-]?id))|code|code_verifier";
    Regex::new(&format!(r#"(?<name>(?:[?&]|(?<first>\A))(?:{names})=)(?<value>[^[:space:]&#"']+)"#))
        .ok()
});

/// Values that are secrets wherever they stand.
#[derive(Default)]
pub(super) struct Known {
    /// From the configuration, the command line and the environment.
    pub(super) given: VecDeque<String>,
    /// From headers that passed, since servers quote what they refuse.
    pub(super) recent: VecDeque<String>,
}

impl Known {
    /// Text that is JSON, as a tool's often is, stays JSON.
    pub(super) fn text<'a>(&self, text: &'a str, prose: Prose) -> Cow<'a, str> {
        if text.starts_with(['{', '[']) && prose != Prose::Manual && Raw::parse(text).is_ok() {
            return json::redact(text, self).map_or(text.into(), Cow::Owned);
        }
        let shown = then(self.without_values(text), |text| hide_shapes(text, prose));
        if prose == Prose::Manual { shown } else { then(shown, hide_parameters) }
    }

    /// A URL or a path, with no value left in its query.
    pub(super) fn url(&self, url: &str) -> String {
        let Some((path, query)) = url.split_once('?') else {
            return self.text(url, Prose::No).into_owned();
        };
        let pairs = query.split('&').map(|pair| match pair.split_once('=') {
            Some((name, value)) if is_session(name) => format!("{name}={}", digest(value)),
            Some((name, value)) if !value.trim_matches('=').is_empty() => {
                format!("{name}={REDACTED}")
            }
            _ => REDACTED.into(),
        });
        format!("{}?{}", self.text(path, Prose::No), pairs.collect::<Vec<_>>().join("&"))
    }

    fn without_values<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let all = self.given.iter().chain(&self.recent);
        let mut found: Vec<_> =
            all.filter(|it| text.contains(it.as_str()) || text.ends_with('…')).collect();
        // One may be the start of another.
        found.sort_by_key(|it| Reverse(it.len()));
        found.iter().fold(text.into(), |text, secret| replace(&text, secret, REDACTED).into())
    }
}

/// Stands for a value that must be recognised again, in any process, but not used.
pub(super) fn digest(value: &str) -> String {
    // A client of a replay sends a digest back.
    if value.len() == DIGEST_MARK.len() + 13 && value.starts_with(DIGEST_MARK) {
        return value.into();
    }
    let hex: String = Sha256::digest(value)[..6].iter().map(|it| format!("{it:02x}")).collect();
    format!("{DIGEST_MARK}{hex}]")
}

fn is_session(name: &str) -> bool {
    name.replace(['_', '-'], "").eq_ignore_ascii_case("sessionid")
}

fn hide_parameters(text: &str) -> Cow<'_, str> {
    let Some(parameters) = &*PARAMETERS else { return REDACTED.into() };
    parameters.replace_all(text, |found: &Captures<'_>| match found.name("session") {
        _ if found.name("first").is_some() && !text.contains("&grant_type=") => found[0].into(),
        Some(_) => format!("{}{}", &found["name"], digest(&found["value"])),
        None => format!("{}{REDACTED}", &found["name"]),
    })
}

fn then<'a>(text: Cow<'a, str>, change: impl Fn(&str) -> Cow<'_, str>) -> Cow<'a, str> {
    match text {
        Cow::Borrowed(text) => change(text),
        Cow::Owned(text) => change(&text).into_owned().into(),
    }
}
