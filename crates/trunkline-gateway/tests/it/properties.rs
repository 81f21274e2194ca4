//! What holds for any result.

use std::cell::RefCell;
use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;
use trunkline::Era;
use trunkline::wire::{Object, Raw, method};

use crate::fake::Fake;
use crate::user::{Wire, settled};

/// JSON as text, with what a decoder would change: spacing, escapes, and numbers of any size.
fn any_json() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        "null|true|false|-?(0|[1-9][0-9]{0,30})(\\.[0-9]{1,25})?([eE][+-]?[0-9]{1,3})?",
        r#""([a-z é😀/]|\\[nt"\\/]|\\u00[0-7][0-9a-fA-F]|\\ud83d|uri|ui:){0,8}""#,
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        let member = (r#""(uri|type|text|resource|[a-z]|\\u0061)" ?: ?"#, inner.clone());
        let members = prop::collection::vec(member.prop_map(|(key, value)| key + &value), 0..4);
        prop_oneof![
            prop::collection::vec(inner, 0..4).prop_map(|items| format!("[{}]", items.join(", "))),
            members.prop_map(|members| format!("{{ {}}}", members.join(","))),
        ]
    })
}

/// The members of a result, as text.
fn any_result(era: Era) -> impl Strategy<Value = BTreeMap<&'static str, String>> {
    let keys = vec!["content", "structuredContent", "isError", "messages", "novel"];
    let members = prop::collection::btree_map(prop::sample::select(keys), any_json(), 1..5);
    members.prop_map(move |mut members| {
        // The older revisions have only objects here.
        if let (Era::Legacy, Some(json)) = (era, members.get_mut("structuredContent")) {
            *json = format!("{{\"value\":{json}}}");
        }
        members
    })
}

async fn connect(fake: &Fake, era: Era, view: Option<&str>) -> Wire {
    let mut wire = Wire::to(&settled([fake.piped(era)]).await, view);
    if era == Era::Legacy {
        wire.initialize(json!({})).await;
    }
    wire
}

async fn call(wire: &mut Wire, era: Era, tool: &str) -> Object {
    let params = json!({ "name": tool });
    if era == Era::Legacy {
        wire.write(json!({ "id": 1, "method": method::CALL_TOOL, "params": params })).await;
    } else {
        wire.write_modern(json!(1), method::CALL_TOOL, params).await;
    }
    Raw::parse(&wire.read_line().await).unwrap().object().unwrap().object("result").unwrap()
}

#[test]
fn any_result_survives_the_gateway_unchanged_within_an_era() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .start_paused(true)
        .build()
        .unwrap();
    let config = Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    };

    for era in [Era::Modern, Era::Legacy] {
        for (view, tool) in [(None, "s__t"), (Some("s"), "t")] {
            let fake = Fake::new("s", &["t"]);
            let wire = RefCell::new(runtime.block_on(connect(&fake, era, view)));
            let survives = |sent: BTreeMap<&str, String>| {
                let members: Vec<_> =
                    sent.iter().map(|(key, json)| format!("\"{key}\":{json}")).collect();
                fake.clone().replying(&format!("{{{}}}", members.join(",")));
                let mut result = runtime.block_on(call(&mut wire.borrow_mut(), era, tool));
                result.remove("resultType");
                let received = result.iter().map(|(key, json)| (key, json.json().to_owned()));
                prop_assert_eq!(BTreeMap::from_iter(received), sent);
                Ok(())
            };
            TestRunner::new(config.clone()).run(&any_result(era), survives).unwrap();
        }
    }
}
