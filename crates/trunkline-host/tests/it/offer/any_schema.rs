use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Map, Value, json};
use trunkline::Limits;
use trunkline::schema::Schema;
use trunkline_host::{Offer, Provider};

use super::{assert_safe_everywhere, tool};

fn name() -> impl Strategy<Value = String> {
    select(["a", "b", "$top", "_top", "a b", "9", "", "items", "$ref"].map(String::from).to_vec())
}

fn schema() -> impl Strategy<Value = Value> {
    let leaves = json!([
        true, false, {}, { "type": "array" }, { "type": "object" }, { "type": ["array", "null"] },
        { "type": "string", "pattern": "a" }, { "type": "integer", "minimum": 1 },
        { "type": "number", "maximum": 2 }, { "const": 1 }, { "enum": ["a", null] },
        { "$ref": "#" }, { "$ref": "#/$defs/shared" },
    ]);
    select(leaves.as_array().unwrap().clone()).prop_recursive(3, 16, 3, |inner| {
        let single = select(&["items", "additionalProperties", "not", "then", "contains"]);
        let several = select(&["anyOf", "oneOf", "allOf", "prefixItems"]);
        let properties = vec((name(), inner.clone()), 0..4).prop_map(Value::from_iter);
        let keyword = prop_oneof![
            properties.prop_map(|properties| ("properties", properties)),
            name().prop_map(|name| ("required", json!([name]))),
            (single, inner.clone()),
            (several, vec(inner, 1..4).prop_map(Value::from)),
        ];
        vec(keyword, 1..4).prop_map(Value::from_iter)
    })
}

/// A valid schema that some object fits, since its root has a branch that demands nothing.
fn root() -> impl Strategy<Value = Value> {
    (vec((name(), schema()), 0..3), schema(), schema()).prop_map(|(properties, branch, shared)| {
        let properties: Map<_, _> = properties.into_iter().collect();
        json!({ "properties": properties, "anyOf": [branch, {}], "$defs": { "shared": shared } })
    })
}

fn arguments() -> impl Strategy<Value = Value> {
    let leaves = json!([null, 1, "a", "{}", "[1]"]).as_array().unwrap().clone();
    let value = select(leaves).prop_recursive(2, 8, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            vec((name(), inner), 0..3).prop_map(Value::from_iter),
        ]
    });
    vec((name(), value), 0..3).prop_map(Value::from_iter)
}

proptest! {
    #![proptest_config(Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn whatever_is_offered_is_safe_everywhere(name in ".{0,80}", schema in root()) {
        for &provider in Provider::ALL {
            let offer = Offer::new(&[tool(&name, schema.clone())], provider);
            prop_assert_eq!(offer.specs().len(), 1, "{:?}", offer.left_out());
            assert_safe_everywhere(&offer);
        }
    }

    #[test]
    fn arguments_pass_unchanged_if_they_fit_and_never_unless_they_end_up_fitting(
        schema in root(),
        arguments in arguments(),
    ) {
        let original = Schema::compile(&schema.clone().into(), &Limits::default()).unwrap();
        let offer = Offer::new(&[tool("it", schema)], Provider::OpenAi);
        let written = arguments.to_string();
        let sent = offer.arguments("it", &written).ok();
        // A null may stand for what is left out.
        prop_assert!(sent.iter().all(|it| original.check(it).is_ok() || it.json().contains("null")));
        // `_top` may be what `$top` is offered as.
        if original.check(&arguments.into()).is_ok() && !written.contains("_top") {
            prop_assert_eq!(sent.map(|it| it.json().to_owned()), Some(written));
        }
    }
}
