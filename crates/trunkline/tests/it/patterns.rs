//! The SDK matches patterns itself, so its verdicts are compared with JavaScript's.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use trunkline::Limits;
use trunkline::schema::{LenientSchema, Schema};

fn strict(pattern: &str) -> Schema {
    Schema::compile(&json!({"pattern": pattern}).into(), &Limits::default()).unwrap()
}

fn lenient(pattern: &str) -> LenientSchema {
    LenientSchema::new(&json!({"pattern": pattern}).into(), &Limits::default())
}

/// Both kinds of schema check it in full.
fn assert_matches(pattern: &str, fitting: &str, wrong: &str) {
    let (strict, lenient) = (strict(pattern), lenient(pattern));
    assert_eq!(lenient.faults(), None, "{pattern}");
    assert!(strict.check(&fitting.into()).is_ok(), "{pattern}");
    assert!(lenient.mend(&fitting.into()).fit.unwrap().texts().is_empty(), "{pattern}");
    for checked in [strict.check(&wrong.into()), lenient.check(&wrong.into())] {
        assert!(checked.unwrap_err().message().contains("does not match"), "{pattern}");
    }
}

#[test]
fn a_round_that_takes_nothing_ends_its_loop() {
    assert_matches(r#"^(["'])(?:[^\\]*|\\.)*\1$"#, r#""abc""#, r#""abc'"#);
    assert_matches(r"^(a)(?:(?:b*?)*|\b)+?\1$", "abba", "abbc");
    assert_matches(r"^(?=(a*))(?:\1)*b$", "b", "c");
    assert_matches(r"^(?:(?=(a)))?\1$", "", "a");
    assert_matches("^(?:)*a(?:(?:)){2}(?:(?!b))+.$", "ac", "ab");
}

#[test]
fn a_long_text_is_matched_with_a_backreference() {
    let text = "é".repeat(260_000);
    assert_matches(r#"^(["']).*\1$"#, &format!("'{text}'"), "'é");
    assert_matches(r#"^(["'])(?:[^\\]|\\.)*\1$"#, &format!("'{}'", &text[..260_000]), "'é");
    let fault = strict(r"^(é)(?:.|é)*\1$").check(&text.into()).unwrap_err();
    assert!(fault.message().contains("limit of 250000 places to backtrack to"), "{fault}");
}

#[test]
fn word_boundaries_are_not_limited_as_backspaces_are() {
    let words = Vec::from_iter((0..100).map(|it| format!(r"\bw{it}\b")));
    assert_matches(&words.join("|"), "a w99", "w990");
    assert_matches(r"^[\b]\b", "\u{8}a", "ba");
    assert!(lenient(&r"[\b]".repeat(100)).faults().is_some());
}

#[test]
fn a_strict_schema_takes_the_anchors_and_atomic_groups_of_other_languages() {
    for (pattern, fitting, wrong) in [
        (r"\Aa+\z", "aa", "aa\n"),
        (r"\A\d+\Z", "12\n", "12\na"),
        (r"\A(?!b)\w+\Z", "ab", "ba"),
        (r"^\\Z$", r"\Z", r"\"),
        ("^a++[ab]$", "aab", "aaa"),
        ("^(?!b)(?>a|ab)c$", "ac", "abc"),
        ("^(?:a*+)*b$", "aab", "aa"),
    ] {
        let schema = strict(pattern);
        assert!(schema.check(&fitting.into()).is_ok(), "{pattern}");
        assert!(schema.check(&wrong.into()).is_err(), "{pattern}");
    }
    let dangling = json!({"pattern": r"(a)(?:b*)*\2"}).into();
    assert!(Schema::compile(&dangling, &Limits::default()).is_err());
}

fn any_pattern() -> impl Strategy<Value = String> {
    let atoms = [
        "a", "b", "é", ".", "[^a]", "[a-c]", r"[\s\d]", r"\w", r"\W", r"\p{L}", "^", "$", r"\b",
        r"\B", "",
    ];
    select(atoms.map(String::from).to_vec()).prop_recursive(3, 12, 2, |inner| {
        let opener = select(&["(", "(?:", "(?=", "(?!", "(?<=", "(?<!"][..]);
        let count =
            select(&["*", "+", "?", "*?", "+?", "??", "{2}", "{0,2}", "{1,2}?", "{2,}"][..]);
        prop_oneof![
            2 => (inner.clone(), inner.clone()).prop_map(|(a, b)| a + &b),
            1 => (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("(?:{a}|{b})")),
            1 => (opener, inner.clone()).prop_map(|(opener, it)| format!("{opener}{it})")),
            // `regress` may never end if what is repeated can be empty.
            2 => (inner, select(&["a", "."][..]), count)
                .prop_map(|(it, last, count)| format!("(?:{it}{last}){count}")),
        ]
    })
}

proptest! {
    #![proptest_config(Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(38),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_pattern_gives_the_verdicts_of_javascript(
        (a, b) in (any_pattern(), any_pattern()),
        form in select(&[
            "X|^Y$", "^XY$", r"^(X)Y\1$", r"(X)\1Y", r"^(?=(X))\1Y", r"(?<=\1(X))Y", r"^(?:(X)|Y)\1$",
        ][..]),
    ) {
        let pattern = form.replace('X', &a).replace('Y', &b);
        let schema = lenient(&pattern);
        prop_assume!(schema.faults().is_none_or(|it| !it.contains("repeated group")));
        let javascript = regress::Regex::with_flags(&pattern, "u").unwrap();
        for text in ["", "a", "b", "é", "aa", "ab", "ba", "a b", "1\na", "aba", "éaé", "abab", "aaab"] {
            let (ours, theirs) = (schema.check(&text.into()), javascript.find(text));
            prop_assert_eq!(ours.is_ok(), theirs.is_some(), "{} on {:?}", pattern, text);
        }
    }
}
