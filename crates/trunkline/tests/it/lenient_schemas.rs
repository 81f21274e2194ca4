//! What can't be used of another program's schema is skipped, and the rest is checked.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use trunkline::Limits;
use trunkline::schema::{LenientSchema, Schema};

fn lenient(schema: &Value) -> LenientSchema {
    LenientSchema::new(&schema.into(), &Limits::default())
}

/// `fitting` and `misfits` are lists of values.
fn assert_checks(schema: &Value, fitting: &Value, misfits: &Value) -> LenientSchema {
    let compiled = lenient(schema);
    for (values, fits) in [(fitting, true), (misfits, false)] {
        for value in values.as_array().unwrap() {
            let checked = compiled.check(&value.into());
            assert_eq!(checked.is_ok(), fits, "{value} under {schema} as {}", compiled.usable());
        }
    }
    compiled
}

#[test]
fn a_broken_keyword_is_named_and_its_neighbours_are_checked() {
    let broken = json!([
        {"required": true}, {"required": "a"}, {"required": null}, {"type": "int"}, {"type": []},
        {"type": ["integer", "any"]}, {"type": null}, {"$ref": "#/$defs/gone"}, {"$ref": 5},
        {"$ref": "https://example.com/a.json"}, {"$id": 5}, {"minimum": "9"}, {"enum": []},
        {"enum": "a"}, {"multipleOf": 0}, {"minLength": -1}, {"description": null}, {"items": []},
        {"items": "string"}, {"anyOf": []}, {"oneOf": {}}, {"allOf": [null]}, {"not": null},
        {"properties": []}, {"properties": {"a": "string"}}, {"pattern": 5}, {"pattern": "("},
        {"examples": "a"}, {"divisibleBy": 2}, {"type": "integer", "const": null, "enum": null},
        {"dependentRequired": {"a": 1}}, {"$defs": []}, {"uniqueItems": "true"},
    ]);
    for mut property in broken.as_array().unwrap().clone() {
        property["maximum"] = json!(10);
        let schema = json!({"properties": {"p": {"items": property}}, "required": ["p"]});
        let compiled = assert_checks(&schema, &json!([{"p": [5]}]), &json!([{}, {"p": [11]}]));
        assert!(compiled.faults().unwrap().starts_with("`properties.p.items."), "{schema}");
        assert!(!compiled.is_portable(), "{schema}");
    }
}

#[test]
fn a_form_of_another_draft_is_checked_as_it_was_meant() {
    let cases = json!([
        [{"minimum": 0, "exclusiveMinimum": true}, [1], [0]],
        [{"exclusiveMaximum": false, "maximum": 3}, [3], [4]],
        [{"items": [{"type": "string"}], "additionalItems": false}, [["a"]], [[1], ["a", 1]]],
        [{"type": ["STRING", "string", "Null"]}, ["a", null], [1]],
        [{"required": ["a", "a", 5]}, [{"a": 1}], [{}]],
        [{"type": "string", "enum": ["a"], "nullable": true}, ["a", null], ["b"]],
        [{"dependencies": {"a": ["b"], "c": {"required": ["d"]}}}, [{}], [{"a": 1}, {"c": 1}]],
        [{"$schema": "https://example.com/dialect", "type": "string"}, ["a"], [1]],
        [{"$id": "my schema", "$ref": "#/$defs/a", "$defs": {"a": {"type": "string"}}}, ["a"], [1]],
        [{"$schema": "https://json-schema.org/draft-07/schema", "$ref": "#/definitions/a",
          "maximum": 0, "definitions": {"a": {"type": "integer"}}}, [1], ["a"]],
    ]);
    for case in cases.as_array().unwrap() {
        assert_checks(&case[0], &case[1], &case[2]);
    }
}

#[test]
fn skipping_makes_no_value_invalid() {
    let gone = json!({"$ref": "#/gone"});
    let far = json!({"a": {"items": {"$ref": "#/$defs/b"}}, "b": {"type": "int"}});
    let cases = json!([
        [{"not": gone, "type": "integer"}, [1], ["a"]],
        [{"not": {"$ref": "#/$defs/a"}, "$defs": far}, [["a"]], []],
        [{"oneOf": [{"type": "string", "pattern": "a\\Z"}, {"type": "string"}]}, ["b"], [1]],
        [{"if": gone, "then": {"type": "string"}, "else": {"type": "integer"}}, ["a", 1], [true]],
        [{"patternProperties": {"(?P<a>x)": {}}, "additionalProperties": false}, [{"x": 1}], []],
        [{"properties": ["a"], "additionalProperties": false}, [{"a": 1}], []],
        [{"allOf": [gone], "unevaluatedProperties": false}, [{"a": 1}], []],
        [{"contains": gone, "maxContains": 1}, [[1, 2]], [[]]],
        [{"prefixItems": {"type": "string"}, "items": false}, [["a"]], []],
        [{"not": {"type": "string"}, "properties": {"a": gone}}, [1], ["a"]],
    ]);
    for case in cases.as_array().unwrap() {
        assert_checks(&case[0], &case[1], &case[2]);
    }
}

#[test]
fn a_schema_that_cannot_be_read_at_all_allows_everything() {
    let deep = (0..200).fold(json!({}), |inner, _| json!({"items": inner}));
    for schema in [deep, json!("object"), json!([])] {
        assert!(assert_checks(&schema, &json!([{"a": 1}]), &json!([])).faults().is_some());
    }
}

#[test]
fn a_pattern_is_matched_as_javascript_matches_it() {
    let patterns = [
        r"^[\w-.]+$",
        r"^[+-\d]+$",
        r"^[\s-\w]+$",
        r"^{id}$",
        r"^a{1,2}]$",
        r"^\<a\>$",
        r"^[^]+$",
        r"^a\_b\-c\:$",
        r"^\d+$",
        r"^\w+$",
        r"\bb\b",
        r"^(?=.*\d)(?!a).{2,}$",
        r"^(a|b)\1$",
        r"^(?<x>a)\k<x>$",
        r"(?<!a)b",
        r"^[[a]+$",
        r"^[a&&b]+$",
        r"^.$",
        r"^\u00e9\/?$",
        r"^a$",
        r"^[a\-c]+$",
        r"^[^\W\d]+$",
        r"^[\^\]~~-]*$",
        r"\Bb|a\b",
        r"(?<=^a+|-)b",
        r"(?<=\1(a))$",
        r"^(?=(a+?))\1a",
        r"^(?:(a)|.)\1$",
        r"^(?:a*|b)*$",
        r"^(?:a|b){2}$|^$",
        r"^(?i:A[B-C])$",
        r"^\S\s?\cJ?$",
    ];
    let texts = [
        "a", "a-b.c", "+-1", "a b", "{id}", "aa]", "<a>", "\n", "a_b-c:", "٣", "é", "éb", "1a",
        "a1", "aa", "ab", "[a", "&", "a\n", ",", "",
    ];
    for pattern in patterns {
        let schema = lenient(&json!({"pattern": pattern}));
        assert_eq!(schema.faults(), None, "{pattern}");
        let javascript = regress::Regex::new(pattern).unwrap();
        for text in texts {
            let (ours, theirs) = (schema.check(&text.into()), javascript.find(text));
            assert_eq!(ours.is_ok(), theirs.is_some(), "{pattern} on {text:?}");
        }
    }
    assert_checks(&json!({"pattern": r"^\p{L}+$"}), &json!(["é"]), &json!(["1"]));
    assert_checks(&json!({"pattern": r"^[\P{L}\P{Lu}]$"}), &json!(["é", "1"]), &json!(["É"]));
}

#[test]
fn a_pattern_of_another_language_is_skipped() {
    for pattern in [r"^a\Z", r"\Aa", "(?P<n>a)", "(?i)A", "^[[:alpha:]]$", "^a{,2}$", "[]a]", "a++"]
    {
        let schema = assert_checks(&json!({"pattern": pattern}), &json!(["a"]), &json!([]));
        assert!(schema.faults().unwrap().contains("JavaScript"), "{pattern}");
    }
}

#[test]
fn a_pattern_that_is_too_large_to_compile_is_skipped() {
    for pattern in [format!("{}a{}", "(".repeat(30), "{5})".repeat(30)), "a?".repeat(50_000)] {
        let schema = lenient(&json!({"pattern": pattern, "type": "string"}));
        assert!(schema.check(&5.into()).is_err());
        assert!(schema.faults().unwrap().contains("too large"));
    }
}

#[test]
fn a_pattern_that_backtracks_without_end_gets_a_verdict() {
    let hard = format!("{}!", "a".repeat(100));
    assert_checks(&json!({"pattern": "^(a+)+$"}), &json!(["aa"]), &json!([hard]));
    assert_checks(&json!({"pattern": "^(?:a|(?=a)a)*b$"}), &json!(["ab"]), &json!([hard]));
    for pattern in ["^(?:(?!no).)*$", r"^(?!.*\bno\b)(?=.*y)", r"^(?![(*]*no)(?:[)+y]|e|s)+$"] {
        let schema = assert_checks(&json!({"pattern": pattern}), &json!(["yes"]), &json!(["no"]));
        assert_eq!(schema.faults(), None);
    }
}

#[test]
fn a_backreference_beside_a_repeated_group_is_skipped() {
    let schema = assert_checks(&json!({"pattern": r"^(?:(a)|b)+\1$"}), &json!(["c"]), &json!([]));
    assert!(schema.faults().unwrap().starts_with("`pattern`"));
}

#[test]
fn a_text_that_costs_too_much_to_match_is_told_and_leaves_the_others_their_budget() {
    let long = "a".repeat(2000);
    for pattern in ["^(?:(?=(?:(?=a*$)a)*$)a)*b", "(?:(?<=^a+)a|b)+c", r"(a*)a*a*\1b"] {
        let each = json!({"items": {"pattern": pattern}});
        let schema = assert_checks(&each, &json!([]), &json!([[long, "x"]]));
        assert_eq!(*schema.mend(&json!([long]).into()).fit.unwrap().texts(), [long.clone()].into());
        assert_checks(&json!({"not": each}), &json!([[long]]), &json!([]));
    }
}

#[test]
fn an_emoji_passes_if_it_does_with_or_without_the_u_flag() {
    for pattern in ["^.$", "^..$", r"^[\u0000-\uFFFF]+$", r"^(?!a)[\s\S]{2}$"] {
        assert_checks(&json!({"pattern": pattern}), &json!(["😀"]), &json!([""]));
        assert_checks(&json!({"not": {"pattern": pattern}}), &json!(["😀"]), &json!([]));
    }
    for pattern in ["^...$", r"^\w+$", r"^[^\p{So}]+$", "^[^😀]+$"] {
        assert_checks(&json!({"pattern": pattern}), &json!([]), &json!(["😀"]));
    }
}

#[test]
fn listed_values_that_contradict_the_type_are_skipped() {
    let cases = json!([
        [{"type": "array", "enum": ["a", "b"], "items": {"type": "string"}}, [["a"]], ["a", [1]]],
        [{"type": "integer", "enum": ["1", "2"]}, [1], [true]],
        [{"type": "string", "const": null}, ["a"], [1]],
    ]);
    for case in cases.as_array().unwrap() {
        let schema = assert_checks(&case[0], &case[1], &case[2]);
        assert!(schema.faults().unwrap().contains("contradicts") && schema.is_portable());
    }
    assert_checks(&json!({"type": "integer", "enum": [1, "2"]}), &json!([1]), &json!([2]));
}

#[test]
fn what_node_or_ajv_cannot_read_is_not_portable() {
    let referring = |to: &str, name: &str| json!({"items": {"$ref": to}, "$defs": {name: {}}});
    for (schema, is_portable) in [
        (json!({"pattern": "(?<y>a)|(?<y>b)"}), false),
        (json!({"patternProperties": {r"(?<y>a)|(?<\u0079>b)": {}}}), false),
        (json!({"pattern": "(?<=a)(?<=a)(?<x>a)|(?<y>b)"}), true),
        (referring("#/$defs/100%", "100%"), false),
        (referring("#/$defs/%zz", "%zz"), false),
        (referring("#/$defs%2Fa", "a"), false),
        (referring("#/$defs/C#", "C#"), false),
        (referring("#/$defs/a%20b", "a b"), true),
    ] {
        assert_eq!(lenient(&schema).is_portable(), is_portable, "{schema}");
    }
}

fn any_schema() -> impl Strategy<Value = Value> {
    let leaves = json!([
        true, false, {"type": "string"}, {"type": "integer"}, {"minimum": 2}, {"pattern": "^a"},
        {"required": ["a"]}, {"enum": [1, "b"]}, {"maxItems": 1}, {"$ref": "#/$defs/shared"},
        {"multipleOf": 0.5}, {"multipleOf": 3}, {"enum": [[1, "a"], {"a": 1.0}, 3, 3]},
        {"dependentRequired": {"a": ["b"]}}, {"uniqueItems": true}, {"minItems": 2.0},
        {"contains": {"const": 3}, "minContains": 2}, {"properties": {"b": true}},
    ]);
    select(leaves.as_array().unwrap().clone()).prop_recursive(3, 16, 3, |inner| {
        (0..9, inner.clone(), inner.clone(), inner).prop_map(|(form, a, b, c)| match form {
            0 => json!({"not": a}),
            1 => json!({"oneOf": [a, b, c]}),
            2 => json!({"anyOf": [a, b], "allOf": [c]}),
            3 => json!({"if": a, "then": b, "else": c}),
            4 => json!({"properties": {"a": a}, "patternProperties": {"^b": b}, "additionalProperties": c}),
            5 => json!({"prefixItems": [a], "items": b}),
            6 => json!({"contains": a, "maxContains": 1, "unevaluatedItems": b}),
            7 => json!({"anyOf": [a, b], "unevaluatedProperties": c}),
            _ => json!({"dependentSchemas": {"a": a}, "propertyNames": b}),
        })
    })
}

proptest! {
    #![proptest_config(Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(38),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_sound_schema_is_checked_in_full_and_breaking_a_part_refuses_nothing_more(
        schema in any_schema(),
        (sound, broken) in select(vec![
            (r#""type":"integer""#, r#""type":"int""#),
            (r#""pattern":"^a""#, r#""pattern":"\\Aa""#),
            (r#""minimum":2"#, r#""minimum":"2""#),
            (r#""^b""#, r#""\\Ab""#),
            ("#/$defs/shared", "#/gone"),
        ]),
    ) {
        let schema = json!({"allOf": [schema], "$defs": {"shared": {"type": "integer"}}});
        let strict = Schema::compile(&(&schema).into(), &Limits::default()).unwrap();
        let whole = lenient(&schema);
        let damaged = lenient(&schema.to_string().replace(sound, broken).parse().unwrap());
        let values = json!([1, 3, "a", "b", [], [1, "a"], [3, 3], {}, {"a": 1}, {"a": "a", "b": 3}, 1.5, 0.3, 1e30]);
        let reference = jsonschema::validator_for(&schema).unwrap();
        for value in values.as_array().unwrap() {
            let fits = reference.is_valid(value);
            prop_assert_eq!(strict.check(&value.into()).is_ok(), fits, "{}", value);
            prop_assert_eq!(whole.check(&value.into()).is_ok(), fits, "{}", value);
            prop_assert!(!fits || damaged.check(&value.into()).is_ok(), "{}", value);
        }
    }
}
