//! The checker of plain schemas agrees with the `jsonschema` crate, and refuses what is ambiguous.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use trunkline::Limits;
use trunkline::schema::Schema;
use trunkline::wire::Raw;

const KEYS: &[&str] = &["a", "b", "é", "1", "-1", ""];
const TYPES: &[&str] = &["null", "boolean", "integer", "number", "string", "array", "object"];
const BOUNDS: &[&str] = &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
const SIZES: &[&str] =
    &["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];
const NUMBERS: &str = "0 -0 0.0 1 1.0 10e-1 -1 1.5 2 1e-400 1e30 9007199254740992 9007199254740993 \
    9007199254740992.0 18446744073709551615 18446744073709551616 -9223372036854775808 \
    -9223372036854775809";
const OTHERS: &str = r#"null true false "" "a" "\u0061" "1" "é" "\ud83d\ude00" "a\"]" "\\ud800""#;

fn one_of(texts: &'static str) -> impl Strategy<Value = String> + Clone {
    select(texts.split(' ').map(String::from).collect::<Vec<_>>())
}

fn scalar() -> impl Strategy<Value = String> + Clone {
    prop_oneof![one_of(NUMBERS), one_of(OTHERS)]
}

fn decoded(json: String) -> Value {
    serde_json::from_str(&json).unwrap()
}

/// As text, since a `Value` forgets how its numbers and strings were written.
fn value() -> impl Strategy<Value = String> {
    scalar().prop_recursive(3, 12, 3, |inner| {
        let member =
            |(key, value): (&str, String)| format!("\"{}\" : {value}", key.replace('b', r"\u0062"));
        let members = prop::collection::btree_map(select(KEYS), inner.clone(), 0..4)
            .prop_map(move |members| members.into_iter().map(member).collect::<Vec<_>>());
        prop_oneof![
            prop::collection::vec(inner, 0..4).prop_map(|it| format!("[{} ]", it.join(","))),
            members.prop_map(|it| format!("{{\n{}}}", it.join(", "))),
        ]
    })
}

type Keyword = (&'static str, Value);

fn simple_keyword() -> BoxedStrategy<Keyword> {
    let scalars = prop::collection::vec(scalar().prop_map(decoded), 1..4);
    let any_keyword = [BOUNDS, SIZES, &["type", "enum", "required", "items", "title", "anyOf"]];
    prop_oneof![
        4 => subsequence(TYPES, 1..5).prop_map(|types| ("type", json!(types))),
        2 => select(TYPES).prop_map(|name| ("type", json!(name))),
        1 => scalar().prop_map(|it| ("const", decoded(it))),
        1 => scalars.prop_map(|it| ("enum", json!(it))),
        4 => (select(BOUNDS), one_of(NUMBERS).prop_map(decoded)),
        4 => (select(SIZES), (0..3).prop_map(Value::from)),
        2 => subsequence(KEYS, 0..3).prop_map(|keys| ("required", json!(keys))),
        2 => any::<bool>().prop_map(|it| ("uniqueItems", json!(it))),
        1 => select(&["#", "#/$defs/a"][..]).prop_map(|it| ("$ref", json!(it))),
        // Mostly invalid.
        1 => (select(any_keyword.concat()), value().prop_map(decoded)),
    ]
    .boxed()
}

fn subschema() -> BoxedStrategy<Value> {
    let object = |keyword| prop::collection::vec(keyword, 1..3).prop_map(Value::from_iter);
    let leaf = prop_oneof![1 => any::<bool>().prop_map(Value::from), 6 => object(simple_keyword())];
    let nested = leaf.prop_recursive(3, 12, 2, move |inner| {
        let list = prop::collection::vec(inner.clone(), 1..4).prop_map(Value::from);
        let named = |keys: &'static [&'static str]| {
            prop::collection::vec((select(keys), inner.clone()), 1..3).prop_map(Value::from_iter)
        };
        let keyword = prop_oneof![
            2 => simple_keyword(),
            3 => (Just("properties"), named(KEYS)),
            1 => (Just("patternProperties"), named(&[r"^\d+$", r"^-?\d+$"])),
            4 => (select(&["additionalProperties", "items", "not"][..]), inner.clone()),
            4 => (select(&["allOf", "anyOf", "oneOf", "prefixItems"][..]), list),
        ];
        object(keyword.boxed())
    });
    nested.boxed()
}

fn schema() -> impl Strategy<Value = Value> {
    (subschema(), subschema(), any::<bool>()).prop_map(|(mut root, defined, is_draft_7)| {
        if root.is_object() {
            root["$defs"] = json!({ "a": defined });
            if is_draft_7 {
                root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
            }
        }
        root
    })
}

fn plain(schema: &Value) -> Option<Schema> {
    Schema::compile(&schema.into(), &Limits::default()).ok().filter(Schema::is_plain)
}

fn fault(schema: Value, json: &str) -> Option<String> {
    Some(plain(&schema).unwrap().check(&Raw::parse(json).unwrap()).err()?.to_string())
}

#[test]
fn a_plain_schema_is_valid_and_gives_the_verdicts_of_a_general_validator() {
    let (mut runner, schemas, values) = (TestRunner::deterministic(), schema(), value());
    let values: Vec<_> =
        (0..100).map(|_| values.new_tree(&mut runner).unwrap().current()).collect();
    let values: Vec<_> =
        values.into_iter().map(|it| (Raw::parse(&it).unwrap(), decoded(it))).collect();
    let mut verdicts = [0, 0];
    for _ in 0..600 {
        let schema = schemas.new_tree(&mut runner).unwrap().current();
        let Some(ours) = plain(&schema) else { continue };
        let theirs =
            jsonschema::validator_for(&schema).unwrap_or_else(|it| panic!("{schema}: {it}"));
        for (raw, value) in &values {
            let fits = theirs.is_valid(value);
            assert_eq!(ours.check(raw).is_ok(), fits, "{raw} against {schema}");
            verdicts[usize::from(fits)] += 1;
        }
    }
    assert!(verdicts.iter().all(|count| *count > 5000), "too few were compared: {verdicts:?}");
}

#[cfg(feature = "full-schema")]
#[test]
fn a_fault_reads_the_same_whichever_validator_finds_it() {
    for (field, value) in [
        (json!({ "type": ["string", "null", "integer"] }), json!(true)),
        (json!({ "const": "a" }), json!("b")),
        (json!({ "enum": [1, "a"] }), json!("b")),
        (json!({ "minimum": 2, "maximum": 0.5 }), json!(1)),
        (json!({ "exclusiveMinimum": 1, "exclusiveMaximum": 1 }), json!(1)),
        (json!({ "minLength": 3, "maxLength": 1 }), json!("ab")),
        (json!({ "minItems": 3, "maxItems": 1, "uniqueItems": true }), json!([1, 1])),
        (json!({ "minProperties": 3, "maxProperties": 1 }), json!({ "a": 1, "b": 1 })),
        (json!({ "required": ["b", "a"] }), json!({})),
        (
            json!({ "properties": { "a": {} }, "additionalProperties": false }),
            json!({ "b": 1, "c": 1 }),
        ),
        (json!({ "prefixItems": [false] }), json!([1])),
        (json!({ "anyOf": [{ "type": "null" }, { "minimum": 2 }] }), json!(1)),
        (json!({ "oneOf": [{}, { "minimum": 0 }] }), json!(1)),
    ] {
        let value = json!({ "it": value });
        // No built-in validator takes this draft.
        let draft = "http://json-schema.org/draft-06/schema#";
        let older = field.to_string().replace("prefixItems", "items");
        let general = json!({ "$schema": draft, "properties": { "it": decoded(older) } });
        let general = Schema::compile(&general.into(), &Limits::default()).unwrap();
        assert!(!general.is_plain());
        let expected = general.check(&(&value).into()).unwrap_err().to_string();
        assert_eq!(
            fault(json!({ "properties": { "it": field } }), &value.to_string()),
            Some(expected)
        );
    }
}

#[test]
fn what_is_in_any_doubt_is_not_plain() {
    let draft_7 = "http://json-schema.org/draft-07/schema#";
    for schema in [
        json!({ "$schema": "http://json-schema.org/draft-04/schema#", "type": "integer" }),
        json!({ "$schema": draft_7, "prefixItems": [false] }),
        json!({ "$schema": draft_7, "items": { "$ref": "#", "type": "array" } }),
        json!({ "items": { "$schema": draft_7 } }),
        json!({ "items": { "$id": "other", "items": { "$ref": "#" } } }),
        json!({ "$ref": "#/$defs/%61", "$defs": { "a": false, "%61": true } }),
        json!({ "$ref": "#/default", "default": {} }),
        json!({ "anyOf": [{ "not": { "$ref": "#" } }] }),
        json!({ "$defs": { "unused": { "type": "text" } } }),
        json!({ "required": ["a", "a"] }),
        json!({ "type": ["null", "null"] }),
        json!({ "nullable": true }),
    ] {
        assert!(plain(&schema).is_none(), "{schema}");
    }
}

#[test]
fn no_schema_allows_what_readers_disagree_on() {
    let keys: String = (0..40).map(|key| format!("\"{key}\":0,")).collect();
    for (json, cause) in [
        (r#"[{"a": 1, "\u0061": 1}]"#, r#""a" is repeated"#),
        (&format!(r#"{{{keys}"3":0}}"#), r#""3" is repeated"#),
        (&format!(r#"{{{keys}"16":0}}"#), r#""16" is repeated"#),
        (r#"{"a": ["\uDC00"]}"#, "surrogate"),
        (r#"{"\ud800": 1}"#, "surrogate"),
        ("[-1E999]", "out of range"),
        (&"9".repeat(309), "out of range"),
        (&("[".repeat(257) + &"]".repeat(257)), "nested too deeply"),
    ] {
        let fault = fault(json!({}), json).unwrap_or_default();
        assert!(fault.contains(cause), "{json}: {fault}");
    }
    assert_eq!(fault(json!({}), &format!(r#"{{{keys}"a":{{"a":1e308}}}}"#)), None);
}

#[test]
fn the_longest_chain_of_branches_at_the_deepest_nesting_is_checked() {
    // Each level is reached in many ways, and this has one branch too many to be plain.
    let mut schema =
        (0..5).fold(json!({ "$ref": "#/$defs/list" }), |it, _| json!({ "anyOf": [it, it] }));
    schema["$defs"] = json!({ "list": { "type": "array", "items": { "$ref": "#" } } });
    assert!(plain(&schema).is_none());
    schema["anyOf"] = schema["anyOf"][0]["anyOf"].take();
    let around = |it| "[".repeat(Limits::MAX_NESTING) + it + &"]".repeat(Limits::MAX_NESTING);
    assert_eq!(fault(schema.clone(), &around("")), None);
    assert!(fault(schema, &around("1")).unwrap().ends_with("too large or deep to say where"));
}
