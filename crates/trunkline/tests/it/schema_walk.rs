//! Which subschemas may describe a place, through every kind of reference and branch.

use serde_json::{Value, json};
use trunkline::schema::{Field, Shape, typed_argument};

fn titles(shape: &Shape<'_>) -> Vec<String> {
    let mut titles: Vec<_> = shape.each("title").map(|it| it.as_str().unwrap().into()).collect();
    titles.sort();
    titles
}

fn with_member(reference: Value, mut schema: Value) -> Value {
    schema["properties"] = json!({ "a": reference });
    schema
}

#[test]
fn a_reference_is_followed_in_every_spelling() {
    let draft = |number| format!("http://json-schema.org/draft-0{number}/schema#");
    for (reference, schema) in [
        ("#", json!({ "title": "it" })),
        ("#/$defs/A%3Cb%3E", json!({ "$defs": { "A<b>": { "title": "it" } } })),
        ("#/$defs/A<b>", json!({ "$defs": { "A<b>": { "title": "it" } } })),
        ("#/$defs/a~1b~0", json!({ "$defs": { "a/b~": { "title": "it" } } })),
        ("#/x/default/1", json!({ "x": { "default": [{}, { "title": "it" }] } })),
        ("#b", json!({ "$defs": { "a/": { "items": { "$anchor": "b", "title": "it" } } } })),
        ("#b", json!({ "$defs": { "default": { "$dynamicAnchor": "b", "title": "it" } } })),
        ("#b", json!({ "$schema": draft(7), "not": { "$id": "#b", "title": "it" } })),
        ("#b", json!({ "$schema": draft(4), "not": { "id": "#b", "title": "it" } })),
        ("urn:a#/not", json!({ "$id": "urn:a", "not": { "title": "it" } })),
        ("urn:b", json!({ "not": { "$id": "urn:b", "title": "it" } })),
    ] {
        let schema = with_member(json!({ "$ref": reference }), schema);
        let member = Shape::of(&schema).member("a");
        assert_eq!(titles(&member), ["it"], "{schema}");
        assert!(member.is_complete(), "{schema}");
    }
}

#[cfg(feature = "full-schema")]
#[test]
fn a_reference_is_relative_to_the_nearest_id() {
    let inner = json!({
        "$id": "parts/inner.json",
        "items": { "$ref": "#/$defs/b" },
        "additionalProperties": { "$ref": "../root.json#/$defs/b" },
        "$defs": { "b": { "title": "inner" } },
    });
    let schema = json!({
        "$id": "https://example.com/root.json",
        "properties": {
            "a": { "$ref": "https://example.com/parts/inner.json" },
            "b": { "$ref": "#/$defs/inner/items" },
        },
        "$defs": { "inner": inner, "b": { "title": "outer" } },
    });
    let shape = Shape::of(&schema);
    assert_eq!(titles(&shape.member("a").item(0)), ["inner"]);
    assert_eq!(titles(&shape.member("a").member("x")), ["outer"]);
    assert_eq!(titles(&shape.member("b")), ["inner"]);
}

#[test]
fn a_dynamic_reference_leads_to_all_that_may_take_its_place() {
    for (anchor, name, reference, text) in [
        ("$dynamicAnchor", json!("b"), "$dynamicRef", "#b"),
        ("$recursiveAnchor", json!(true), "$recursiveRef", "#"),
    ] {
        let list =
            json!({ "$id": "list", anchor: name, "title": "own", "items": { reference: text } });
        let schema = json!({ "$ref": "list", anchor: name, "title": "outer", "not": list });
        assert_eq!(titles(&Shape::of(&schema).item(0)), ["outer", "own"]);
    }
}

#[test]
fn what_is_behind_a_reference_that_leads_nowhere_is_incomplete() {
    for reference in [
        json!("#/gone"),
        json!("#gone"),
        json!("other.json"),
        json!("#/%ff"),
        json!("#/type"),
        json!(1),
    ] {
        let data = json!({ "type": "object", "default": { "$anchor": "gone" } });
        let schema = with_member(json!({ "anyOf": [{ "$ref": reference }] }), data);
        let shape = Shape::of(&schema);
        assert!(shape.is_complete() && shape.member("b").is_complete());
        assert!(!shape.member("a").is_complete(), "{reference}");
        assert!(!shape.member("a").item(0).member("c").is_complete(), "{reference}");
    }
    let wide = json!({ "anyOf": vec![json!({}); 5000] });
    assert!(!Shape::of(&wide).is_complete());
}

#[test]
fn every_branch_counts_once_and_a_condition_only_on_request() {
    let named = |title| json!({ "title": title, "$ref": "#" });
    let schema = json!({
        "allOf": [named("all")], "anyOf": [named("any")], "oneOf": [named("one")],
        "if": named("if"), "then": named("then"), "else": named("else"), "not": named("not"),
        "dependentSchemas": { "a": named("new") }, "dependencies": { "a": named("old"), "b": ["a"] },
    });
    assert_eq!(titles(&Shape::of(&schema)), ["all", "any", "else", "new", "old", "one", "then"]);
    assert_eq!(titles(&Shape::with_conditions(&schema)).len(), 9);
}

#[cfg(feature = "full-schema")]
#[test]
fn a_member_falls_under_its_name_and_its_patterns_or_else_the_rest() {
    let schema = json!({
        "properties": { "x-a": { "title": "named" }, "b": { "title": "named" }, "never": false },
        "patternProperties": { "^x-": { "title": "pattern" } },
        "additionalProperties": { "title": "rest" },
    });
    let shape = Shape::of(&schema);
    assert_eq!(titles(&shape.member("x-a")), ["named", "pattern"]);
    assert_eq!(titles(&shape.member("b")), ["named"]);
    assert_eq!(titles(&shape.member("x-b")), ["pattern"]);
    assert_eq!(titles(&shape.member("c")), ["rest"]);
    assert_eq!(shape.declared().collect::<Vec<_>>(), ["x-a", "b"]);
    assert!(shape.declares("b") && !shape.declares("x-b") && !shape.declares("never"));
    assert!(shape.describes_other_members());
}

#[test]
fn an_item_falls_under_its_position_or_else_the_rest() {
    let (first, rest) = (json!([{ "title": "first" }]), json!({ "title": "rest" }));
    for schema in [
        json!({ "prefixItems": first, "items": rest }),
        json!({ "prefixItems": first, "unevaluatedItems": rest }),
        json!({ "items": first, "additionalItems": rest }),
    ] {
        let shape = Shape::of(&schema);
        assert_eq!(shape.positions(), 1);
        assert_eq!([titles(&shape.item(0)), titles(&shape.item(7))], [["first"], ["rest"]]);
    }
}

#[test]
fn forms_and_typed_text_follow_the_same_references() {
    let schema = json!({
        "properties": { "id": { "$ref": "#/$defs/Id%3Cstring%3E" } },
        "allOf": [{ "required": ["id"] }],
        "oneOf": [
            { "properties": { "kind": { "const": "a" } }, "required": ["kind"] },
            { "properties": { "kind": { "const": "b" } } },
        ],
        "$defs": { "Id<string>": { "type": "string" } },
    });
    assert_eq!(typed_argument(&schema, "id", "42").json(), r#""42""#);
    let fields = Field::all(&schema);
    let seen = fields.iter().map(|it| (it.name(), it.is_required(), it.kind(), it.choices().len()));
    assert_eq!(Vec::from_iter(seen), [("id", true, Some("string"), 0), ("kind", false, None, 2)]);
}
