//! What a schema or a value may cost: nothing until it is needed, and then counted steps.

use serde_json::{Map, Value, json};
use trunkline::Limits;
use trunkline::schema::{LenientSchema, Schema};
use trunkline::wire::Raw;
use trunkline::work::{self, try_inline};

const DRAFT_4: &str = "http://json-schema.org/draft-04/schema#";

fn lenient(schema: &Value) -> LenientSchema {
    LenientSchema::new(&schema.into(), &Limits::default())
}

fn strict(schema: &Value) -> Schema {
    Schema::compile(&schema.into(), &Limits::default()).unwrap()
}

fn list(item: &str, count: usize) -> Raw {
    Raw::parse(&format!("[{}]", vec![item; count].join(","))).unwrap()
}

fn with_patterns(count: usize, pattern: impl Fn(usize) -> String) -> Value {
    let property = |index| (format!("p{index}"), json!({"pattern": pattern(index)}));
    json!({"properties": Map::from_iter((0..count).map(property))})
}

/// Each level tries the next twice, and `unevaluatedProperties` keeps that from being remembered.
fn exponential(levels: usize) -> Value {
    let level = |index: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", index + 1)});
        (
            index.to_string(),
            if index == levels { json!({}) } else { json!({"allOf": [next, next]}) },
        )
    };
    let definitions = Map::from_iter((0..=levels).map(level));
    json!({"$ref": "#/$defs/0", "unevaluatedProperties": false, "$defs": definitions})
}

#[test]
fn a_hundred_patterns_of_unicode_classes_are_all_checked() {
    let schema = with_patterns(100, |it| format!(r"^\p{{L}}[\p{{L}}\p{{N}} ]{{0,{}}}$", 150 + it));
    let (lenient, strict) = (lenient(&schema), strict(&schema));
    assert_eq!(lenient.faults(), None);
    let names = Raw::from(json!({"p0": "Zoë 2", "p99": "é".repeat(250)}));
    assert!(!lenient.mend(&names).fit.unwrap().has_arguments() && strict.check(&names).is_ok());
    for wrong in [json!({"p0": "2 Zoë"}), json!({"p0": "é".repeat(152)})].map(Raw::from) {
        assert!(lenient.check(&wrong).unwrap_err().message().starts_with("`p0` does not match"));
        assert!(strict.check(&wrong).is_err());
    }
}

#[test]
fn a_costly_schema_and_then_its_pattern_are_compiled_when_needed_and_never_inline() {
    let schema = lenient(&with_patterns(100, |it| format!(r"^\p{{Lu}}\p{{Ll}}{{1,{}}}$", 1 + it)));
    let fits = |value: Value| schema.check(&value.into()).is_ok();
    assert_eq!(schema.faults(), None);
    for value in [json!({}), json!({"p7": "Ada"})] {
        assert_eq!(try_inline(|| fits(value.clone())), None);
        assert!(fits(value.clone()));
        assert_eq!(try_inline(|| fits(value.clone())), Some(true));
    }
}

#[test]
fn patterns_past_the_budget_are_reported_and_leave_their_arguments_unchecked() {
    let schema = lenient(&with_patterns(30, |it| format!("^a{{1,{}}}$", 50_000 + it)));
    assert!(schema.faults().unwrap().contains("limit on the size of all its patterns"));
    let unchecked = schema.mend(&json!({"p0": "a"}).into()).fit.unwrap();
    let skipped = (0..30).filter(|it| unchecked.has_argument(&format!("p{it}"))).count();
    assert!((1..30).contains(&skipped) && !unchecked.has_argument("p0"), "{skipped}");
    assert!(schema.check(&json!({"p0": "b"}).into()).is_err());
}

#[test]
fn a_schema_that_takes_too_much_memory_is_reported_and_checks_nothing() {
    let wide = Raw::parse(&format!(r#"{{"allOf":{}}}"#, list("{}", 100_000))).unwrap();
    // Each reference leads into the one before, so that is rewritten again.
    let nested = (0..100).fold(json!({"enum": vec![0; 5000]}), |it, _| json!({"not": it}));
    let references = (0..100).map(|it| json!({"$ref": format!("#/$defs/a{}", "/not".repeat(it))}));
    let repeated = json!({"anyOf": Vec::from_iter(references), "$defs": {"a": nested}});
    for source in [wide, repeated.into()] {
        let schema = LenientSchema::new(&source, &Limits::default());
        assert!(schema.faults().unwrap().contains("limit of 32 MiB"));
        assert!(schema.mend(&json!({}).into()).fit.unwrap().has_argument("any"));
    }
}

#[test]
fn a_long_union_of_constants_or_tagged_objects_is_a_lookup() {
    let constant = |it| json!({"const": format!("c{it}"), "title": "A choice"});
    let tagged = |it| json!({"properties": {"a": {"const": 1}, "kind": constant(it)}});
    for (branch, fitting, wrong) in [
        (&constant as &dyn Fn(usize) -> Value, r#""c249""#, r#""c250""#),
        (&tagged, r#"{"kind":"c249"}"#, r#"{"kind":"c249","a":2}"#),
    ] {
        let branches = Vec::from_iter((0..250).map(branch));
        let schema = strict(&json!({"items": {"oneOf": branches}}));
        assert_eq!(try_inline(|| schema.check(&list(fitting, 1500)).is_ok()), Some(true));
        assert!(schema.check(&list(wrong, 1)).is_err());
    }
    let mut branches = Vec::from_iter((0..20).map(constant));
    branches.extend([constant(3), json!({"type": "string", "minLength": 3})]);
    let schema = strict(&json!({"oneOf": branches}));
    for (text, fits) in [("c2", true), ("c3", false), ("c12", false), ("other", true)] {
        assert_eq!(schema.check(&text.into()).is_ok(), fits, "{text}");
    }
}

#[test]
fn every_kind_of_long_check_is_interrupted() {
    let numbers = Raw::from(json!(Vec::from_iter(0..10_000)));
    let text = Raw::from("a".repeat(2000));
    let bounds = Vec::from_iter((0..100).map(|it| json!({"minimum": -it})));
    for (schema, value) in [
        (json!({"items": {"allOf": bounds}}), list("0", 500)),
        (json!({"$schema": DRAFT_4, "items": {"allOf": bounds}}), list("0", 1000)),
        (json!({"uniqueItems": true}), numbers),
        (json!({"not": {"pattern": "[a-z]{1,200}@"}}), text.clone()),
        (json!({"pattern": r"(?=a*$)(a)\1$"}), Raw::from("a".repeat(400))),
        (json!({"patternProperties": {"a{1,200}@": false}}), json!({text.json(): 1}).into()),
        (exponential(14), json!({}).into()),
    ] {
        let (lenient, strict) = (lenient(&schema), strict(&schema));
        assert!(lenient.check(&value).is_ok() && strict.check(&value).is_ok(), "{schema}");
        assert_eq!(try_inline(|| lenient.check(&value).is_ok()), None, "{schema}");
        let mut verdict = None;
        assert_eq!(try_inline(|| verdict = Some(strict.check(&value).is_ok())), None, "{schema}");
        assert_eq!(verdict, Some(false), "{schema}");
    }
    let schema = lenient(&json!({"items": {"type": "integer"}}));
    assert!(try_inline(|| schema.mend(&list(r#""1""#, 3000))).is_none());
}

#[test]
fn a_check_past_its_budget_is_refused_and_names_the_limit() {
    // White space is the quickest way to spend steps.
    let spaced = Raw::parse(&format!("[{}]", " ".repeat(10_000))).unwrap();
    let mut schema = exponential(60);
    schema["$defs"]["60"] = json!({"items": {}});
    schema["unevaluatedItems"] = false.into();
    let fault = strict(&schema).check(&spaced).unwrap_err();
    assert!(fault.message().contains("limit of 20320064 steps"), "{fault}");
}

#[test]
fn the_patterns_of_an_old_draft_share_one_budget_and_passing_it_refuses() {
    // Comparing what a group took is a quick way to spend steps.
    let (pattern, text) = (r"^(a*)a*\1!|DROP", |length| "a".repeat(length) + "DROP");
    let of_texts = strict(&json!({"$schema": DRAFT_4, "items": {"not": {"pattern": pattern}}}));
    let of_names = strict(&json!({"$schema": DRAFT_4, "patternProperties": {pattern: {}}}));
    assert!(of_texts.check(&json!(["aa"]).into()).is_ok());
    assert!(of_names.check(&json!({"aa": 1}).into()).is_ok());
    for (schema, value) in [
        (&of_texts, json!([text(100_000)])),
        (&of_names, json!(Map::from_iter((0..3000).map(|it| (it.to_string(), 1.into()))))),
    ] {
        let fault = schema.check(&value.into()).unwrap_err();
        assert!(fault.message().contains("steps; send less"), "{fault}");
    }
}

#[test]
fn a_costly_strict_schema_is_never_compiled_inline() {
    let compile = |schema: &Value| Schema::compile(&schema.into(), &Limits::default()).is_ok();
    assert_eq!(try_inline(|| compile(&json!({"required": ["a"]}))), Some(true));
    for schema in [
        json!({"enum": Vec::from_iter(0..5000)}),
        json!({"pattern": r"\p{L}\p{N}"}),
        json!({"$schema": DRAFT_4}),
    ] {
        let mut compiled = None;
        assert_eq!(try_inline(|| compiled = Some(compile(&schema))), None);
        assert!(compiled == Some(false) && compile(&schema));
    }
}

#[test]
fn the_patterns_of_an_old_draft_are_bounded_together() {
    let keyed = |count, key: &dyn Fn(usize) -> String| {
        let keys = Map::from_iter((0..count).map(|it| (key(it), json!({"type": "string"}))));
        json!({"$schema": DRAFT_4, "items": {"patternProperties": keys}})
    };
    let mut of_texts = with_patterns(30, |it| format!("^a{{1,{}}}$", 50_000 + it));
    of_texts["$schema"] = DRAFT_4.into();
    for schema in [
        keyed(3, &|it| format!(r"^\p{{L}}[\p{{L}}\p{{N}} ]{{0,{}}}$", 150 + it)),
        keyed(1000, &|it| format!("a+{it}")),
        of_texts,
    ] {
        let fault = Schema::compile(&schema.into(), &Limits::default()).unwrap_err();
        assert!(fault.message().contains("of 16 MiB"), "{fault}");
    }
    let usual = strict(&keyed(20, &|it| format!("^x{it}-[a-z]{{1,64}}$")));
    assert!(usual.check(&json!([{"x7-a": "b", "x7-": 1}]).into()).is_ok());
    assert!(usual.check(&json!([{"x7-a": 1}]).into()).is_err());
}

#[tokio::test]
async fn a_check_ends_when_its_caller_hangs_up() {
    let (schema, value) = (lenient(&exponential(12)), Raw::from(json!({})));
    assert!(schema.check(&value).is_ok());
    let (started, has_started) = tokio::sync::oneshot::channel();
    let (hung_up, has_hung_up) = std::sync::mpsc::channel();
    let (ended, has_ended) = tokio::sync::oneshot::channel();
    let check = work::offload("ann", move || {
        started.send(()).unwrap();
        has_hung_up.recv().unwrap();
        ended.send(schema.check(&value).is_ok()).unwrap();
    });
    tokio::select! {
        () = check => panic!("it ended by itself"),
        _ = has_started => {}
    }
    hung_up.send(()).unwrap();
    assert!(!has_ended.await.unwrap());
}

#[test]
fn chains_of_references_take_a_bounded_stack() {
    let chain = |link: &dyn Fn(Value) -> Value| {
        let next = |it: usize| link(json!({"$ref": format!("#/$defs/{}", it + 1)}));
        let mut definitions = Map::from_iter((0..3000).map(|it| (it.to_string(), next(it))));
        definitions.insert("3000".into(), json!({"type": "object"}));
        lenient(&json!({"$ref": "#/$defs/0", "$defs": definitions}))
    };
    let (aliases, object) = (chain(&|it| it), Raw::from(json!({"a": 1})));
    assert!(aliases.check(&object).is_ok() && aliases.check(&1.into()).is_err());
    for link in [
        &(|it| json!({"anyOf": [it]})) as &dyn Fn(Value) -> Value,
        &|it| json!({"if": it}),
        &|it| json!({"dependentSchemas": {"a": it}}),
    ] {
        let fault = chain(link).mend(&object).fit.unwrap_err();
        assert!(fault.message().contains("limit of 1799 subschemas"), "{fault}");
    }
}

#[test]
fn tiny_objects_are_checked_and_mended_without_being_decoded() {
    let item = json!({"properties": {"a": {"type": "integer"}, "b": {"pattern": "^x"}}});
    let schema = json!({"items": {"$ref": "#/$defs/item"}, "$defs": {"item": item}});
    // Decoded, these would pass the limit that a schema of draft 4 has.
    let empty = list("{}", 170_000);
    assert!(lenient(&schema).check(&empty).is_ok() && strict(&schema).check(&empty).is_ok());
    let old = json!({"$schema": DRAFT_4, "items": item});
    assert!(strict(&old).check(&empty).unwrap_err().message().contains("limit of 64 MiB"));

    let mended = lenient(&schema).mend(&list(r#"{"a":"1"}"#, 2000));
    assert!(mended.fit.is_ok() && mended.converted == Some(list(r#"{"a":1}"#, 2000)));
}

#[test]
fn defaults_cannot_multiply_the_arguments() {
    let item = json!({"required": ["a"], "properties": {"a": {"default": "x".repeat(5000)}}});
    let fault = lenient(&json!({"items": item})).mend(&list("{}", 1000)).fit.unwrap_err();
    assert!(fault.message().contains("more than the limit of 1054578 bytes"), "{fault}");
}
