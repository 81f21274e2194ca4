//! Faults on the wire that the gateway forgives, and that the server's author must still hear of.

use super::{Checks, examine, server};
use crate::support::quirky_server::{Quirk, serve};
use crate::support::{Home, assert_has};

fn examine_quirks(quirks: &[Quirk], flags: &str) -> Checks {
    examine(&Home::new(), &format!("{flags} --url {}", serve(quirks)))
}

#[test]
fn a_coding_that_was_not_asked_for() {
    examine_quirks(&[], "--era legacy --call work").assert_all_pass();
    for framing in [&[][..], &[Quirk::Streams]] {
        let named =
            |name| examine_quirks(&[framing, &[Quirk::Compresses(name)]].concat(), "--era legacy");
        named("gzip").assert_only("warn http.compressed", "Content-Encoding: gzip");
        assert_has!(named("compress").text_of("http.coding"), "\"compress\"");
    }
}

#[test]
fn a_failure_that_only_the_probe_gets() {
    for status in [401, 403, 500, 502] {
        let checks = examine_quirks(&[Quirk::FailsTheProbe(status)], "");
        assert_eq!(checks.faults(), ["warn era.refuses-probe", "warn era.legacy-only"]);
        assert_has!(checks.text_of("era.refuses-probe"), status.to_string());
    }
}

#[test]
fn a_result_that_is_not_utf_8() {
    for quirks in [&[Quirk::WritesLatin1][..], &[Quirk::WritesLatin1, Quirk::Streams]] {
        examine_quirks(quirks, "--era legacy --call work")
            .assert_only("fail calls.encoding", "UTF-8");
    }
    let latin_1 = r#"reply "$(printf '{"content":[{"type":"text","text":"caf\351"}]}')""#;
    server()
        .on("tools/call", latin_1)
        .examine("--call work")
        .assert_only("fail calls.encoding", "caf");
    server().on("tools/list", latin_1).assert_only("fail framing.encoding", "caf");
}

#[test]
fn a_session_that_needs_its_cookie() {
    let checks = examine_quirks(&[Quirk::NeedsItsCookie], "--era legacy");
    assert_eq!(checks.faults(), ["fail http.notification", "warn http.cookie"]);
}

#[test]
fn a_last_page_with_a_cursor() {
    let ending = |cursor| examine_quirks(&[Quirk::EndsListsWith(cursor)], "--era legacy");
    ending("").assert_only("warn lists.empty-cursor", "tools/list");
    ending("again").assert_only("fail lists.endless", "twice");
}
