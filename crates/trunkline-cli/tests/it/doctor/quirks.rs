//! Faults on the wire that the gateway forgives, and that the server's author must still hear of.

use super::{Checks, examine, server};
use crate::support::awkward::{Quirk, serve};
use crate::support::{Home, assert_has};

fn with(quirks: &[Quirk], flags: &str) -> Checks {
    examine(&Home::new(), &format!("{flags} --url {}", serve(quirks)))
}

#[test]
fn a_coding_that_was_not_asked_for() {
    with(&[], "--era legacy --call work").are_sound();
    for framing in [&[][..], &[Quirk::Streams]] {
        let named = |name| with(&[framing, &[Quirk::Compresses(name)]].concat(), "--era legacy");
        named("gzip").only("warn http.compressed", "Content-Encoding: gzip");
        assert_has!(named("compress").said("http.coding"), "\"compress\"");
    }
}

#[test]
fn a_failure_that_only_the_probe_gets() {
    for status in [401, 403, 500, 502] {
        let checks = with(&[Quirk::FailsTheProbe(status)], "");
        assert_eq!(checks.faults(), ["warn era.refuses-probe", "warn era.legacy-only"]);
        assert_has!(checks.said("era.refuses-probe"), status.to_string());
    }
}

#[test]
fn a_result_that_is_not_utf_8() {
    for quirks in [&[Quirk::WritesLatin1][..], &[Quirk::WritesLatin1, Quirk::Streams]] {
        with(quirks, "--era legacy --call work").only("fail calls.encoding", "UTF-8");
    }
    let latin_1 = r#"reply "$(printf '{"content":[{"type":"text","text":"caf\351"}]}')""#;
    server().on("tools/call", latin_1).examine("--call work").only("fail calls.encoding", "caf");
    server().on("tools/list", latin_1).examine("").only("fail framing.encoding", "caf");
}

#[test]
fn a_session_that_needs_its_cookie() {
    let checks = with(&[Quirk::NeedsItsCookie], "--era legacy");
    assert_eq!(checks.faults(), ["fail http.notification", "warn http.cookie"]);
}

#[test]
fn a_last_page_with_a_cursor() {
    let ending = |cursor| with(&[Quirk::EndsListsWith(cursor)], "--era legacy");
    ending("").only("warn lists.empty-cursor", "tools/list");
    ending("again").only("fail lists.endless", "twice");
}
