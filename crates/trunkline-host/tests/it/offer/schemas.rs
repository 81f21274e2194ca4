use serde_json::{Map, Value, json};
use trunkline_host::{Offer, Provider};

use super::{object, offer, tool};

/// How a provider is shown a property with this schema.
fn shown(property: Value, provider: Provider) -> Value {
    offer(object(json!({ "p": property })), provider).specs()[0].parameters["properties"]["p"]
        .clone()
}

/// The reason why this tool, and no other, is left out for every provider.
fn reason(schema: Value) -> String {
    let tools = [tool("bad", schema), tool("good", object(json!({})))];
    let mut reason = String::new();
    for &provider in Provider::ALL {
        let offer = Offer::new(&tools, provider);
        assert_eq!(offer.specs().iter().map(|it| &it.name).collect::<Vec<_>>(), ["good"]);
        assert_eq!(offer.left_out()[0].tool, "bad");
        assert!(offer.tool("bad").is_none());
        reason.clone_from(&offer.left_out()[0].reason);
    }
    reason
}

#[test]
fn a_plain_schema_is_offered_as_it_is() {
    let schema = json!({
        "type": "object",
        "properties": {
            "title": { "type": "string", "description": "One line." },
            "labels": { "type": "array", "items": { "type": "string", "enum": ["bug", "idea"] } },
            "due": { "type": ["string", "null"] },
        },
        "required": ["title"],
    });
    for &provider in Provider::ALL {
        assert_eq!(offer(schema.clone(), provider).specs()[0].parameters, schema);
    }
}

#[test]
fn f29_any_of_at_the_root_becomes_one_object_and_is_still_enforced() {
    let form = |kind: &str, size: &str| {
        json!({
            "properties": { "kind": { "const": kind }, size: { "type": "number" } },
            "required": ["kind", size],
        })
    };
    let schema = json!({ "anyOf": [form("circle", "radius"), form("square", "side")] });
    for &provider in Provider::ALL {
        let offer = offer(schema.clone(), provider);
        let spec = &offer.specs()[0];
        let expected = json!({
            "type": "object",
            "properties": {
                "kind": { "anyOf": [{ "enum": ["circle"] }, { "enum": ["square"] }] },
                "radius": { "type": "number" },
                "side": { "type": "number" },
            },
            "required": ["kind"],
        });
        assert_eq!(spec.parameters, expected);
        assert_eq!(
            spec.description,
            "Does it.\nThe arguments take one of these forms:\n\
             - kind = \"circle\", radius\n- kind = \"square\", side"
        );
        assert!(offer.arguments("it", r#"{"kind":"square","side":1}"#).is_ok());
        assert!(offer.arguments("it", r#"{"kind":"square","radius":1}"#).is_err());
    }
}

#[test]
fn f29_a_property_named_top_is_renamed_and_restored() {
    let mut schema = object(json!({
        "$top": { "type": "integer" },
        "rows": { "type": "array", "items": object(json!({ "$top": {}, "a b": {}, "a_b": {} })) },
        "free": { "type": "object" },
    }));
    schema["required"] = json!(["$top"]);
    for &provider in Provider::ALL {
        let offer = offer(schema.clone(), provider);
        assert_eq!(offer.specs()[0].parameters["required"], json!(["_top"]));
        let written = r#"{"_top":5,"rows":[{"_top":1,"a_b":2}],"free":{"_top":3}}"#;
        assert_eq!(
            offer.arguments("it", written).unwrap().json(),
            r#"{"$top":5,"rows":[{"$top":1,"a_b":2}],"free":{"_top":3}}"#
        );
        assert_eq!(offer.arguments("it", r#"{"$top":5}"#).unwrap().json(), r#"{"$top":5}"#);
    }
}

#[test]
fn f29_boolean_subschemas_become_objects() {
    let schema = object(json!({
        "any": true,
        "never": false,
        "list": { "type": "array", "items": true },
    }));
    for &provider in Provider::ALL {
        let offer = offer(schema.clone(), provider);
        let expected = object(json!({ "any": {}, "list": { "type": "array", "items": {} } }));
        assert_eq!(offer.specs()[0].parameters, expected);
        assert!(offer.arguments("it", r#"{"never":1}"#).is_err());
    }
}

#[test]
fn f29_a_recursive_reference_is_shown_once_and_enforced_at_any_depth() {
    let node = json!({ "$ref": "#/$defs/node" });
    let mut schema = object(json!({ "tree": node }));
    schema["$defs"] =
        json!({ "node": object(json!({ "n": { "type": "integer" }, "next": node })) });
    for &provider in Provider::ALL {
        let offer = offer(schema.clone(), provider);
        let next = &offer.specs()[0].parameters["properties"]["tree"]["properties"]["next"];
        let description = "Recursive: like the enclosing object with n, next.";
        assert_eq!(*next, json!({ "type": "object", "description": description }));
        assert!(offer.arguments("it", r#"{"tree":{"next":{"next":{"n":1}}}}"#).is_ok());
        let error = offer.arguments("it", r#"{"tree":{"next":{"next":{"n":"one"}}}}"#).unwrap_err();
        assert!(error.message().contains("`tree.next.next.n`"), "{error}");
    }
}

#[test]
fn f29_a_tool_that_cannot_be_adapted_is_left_out_alone() {
    let with = |property| object(json!({ "p": property }));
    let deep = |levels| (0..levels).fold(json!({}), |inner, _| with(inner));
    for (schema, why) in [
        (json!({ "type": "string" }), "doesn't describe an object"),
        (json!(false), "allows no arguments"),
        (with(json!({ "description": "x".repeat(300_000) })), "over 256 KiB"),
        (deep(32), "nests more than 64"),
        (deep(100), "nests more than 64"),
    ] {
        let reason = reason(schema);
        assert!(reason.contains(why), "{reason}");
    }
    offer(deep(31), Provider::Gemini);
}

#[test]
fn a_tool_with_a_broken_schema_is_offered_with_what_can_be_used() {
    let mut schema = object(json!({
        "remote": { "$ref": "other.json" },
        "gone": { "$ref": "#/$defs/gone", "description": "Kept" },
        "unknown": { "type": "text", "required": true },
        "part": { "$ref": "#/parts/p" },
        "page": { "type": "INTEGER", "minimum": 0, "exclusiveMinimum": true },
    }));
    schema["parts"] = json!({ "p": { "description": 5 } });
    let offer = offer(schema, Provider::OpenAi);
    let shown = json!({
        "remote": {}, "gone": { "description": "Kept" }, "unknown": {}, "part": {},
        "page": { "type": "integer", "minimum": 0, "exclusiveMinimum": 0 },
    });
    assert_eq!(offer.specs()[0].parameters["properties"], shown);
    assert_eq!(offer.arguments("it", r#"{"page":"2"}"#).unwrap().json(), r#"{"page":2}"#);
    assert!(offer.arguments("it", r#"{"page":0}"#).is_err());
}

#[test]
fn references_that_double_at_each_step_are_refused_at_the_limit() {
    let fans: [fn(&Value) -> Value; 3] = [
        |next| object(json!({ "a": next, "b": next })),
        |next| json!({ "allOf": [next, next] }),
        |next| json!({ "anyOf": [next, next] }),
    ];
    for fan in fans {
        let step = |n| (format!("d{n}"), fan(&json!({ "$ref": format!("#/$defs/d{}", n + 1) })));
        let mut definitions: Map<_, _> = (0..30).map(step).collect();
        definitions.insert("d30".into(), json!({}));
        let reason = reason(json!({ "$ref": "#/$defs/d0", "$defs": definitions }));
        assert_eq!(reason, "its schema is over 256 KiB with its references inlined");
    }
}

#[test]
fn f31_references_are_inlined_wherever_they_lead() {
    let point = object(json!({ "x": { "type": "number" } }));
    let mut anchored = point.clone();
    anchored["$anchor"] = "point".into();
    for reference in ["#/$defs/a~1b%20c", "#point", "#/components/default"] {
        let mut schema = object(json!({ "at": { "$ref": reference, "description": "Where." } }));
        schema["$defs"] = json!({ "a/b c": anchored });
        schema["components"] = json!({ "default": point });
        let mut expected = point.clone();
        expected["description"] = "Where.".into();
        for &provider in Provider::ALL {
            let offer = offer(schema.clone(), provider);
            assert_eq!(offer.specs()[0].parameters, object(json!({ "at": expected })));
        }
    }
}

#[test]
fn a_property_is_renamed_wherever_its_schema_is_kept() {
    let mut schema = object(json!({ "query": { "$ref": "#/components/default" } }));
    schema["components"] = json!({ "default": object(json!({ "$top": {} })) });
    let arguments = offer(schema, Provider::Anthropic).arguments("it", r#"{"query":{"_top":1}}"#);
    assert_eq!(arguments.unwrap().json(), r#"{"query":{"$top":1}}"#);
}

#[test]
fn all_of_is_merged() {
    let parts = json!({ "allOf": [
        { "type": ["integer", "null"], "minimum": 1, "maximum": 9, "enum": [2, 3, 4] },
        { "type": "integer", "minimum": 2, "maximum": 99, "enum": [3, 4, 5] },
    ]});
    let merged = json!({ "type": "integer", "minimum": 2, "maximum": 9, "enum": [3, 4] });
    assert_eq!(shown(parts, Provider::OpenAi), merged);
}

#[test]
fn every_array_has_one_schema_for_its_items() {
    let items = |property| shown(property, Provider::OpenAi)["items"].clone();
    assert_eq!(items(json!({ "type": ["array", "null"] })), json!({}));
    let pair = json!([{ "type": "string" }, { "type": "number" }]);
    let tuple = json!({ "type": "array", "prefixItems": pair, "items": false });
    assert_eq!(items(tuple), json!({ "anyOf": pair }));
}

#[test]
fn older_drafts_are_said_in_the_newest() {
    let mut schema = object(json!({
        "n": { "type": "number", "minimum": 0, "exclusiveMinimum": true },
        "one": { "type": "array", "items": [{ "type": "string" }], "additionalItems": false },
    }));
    schema["$schema"] = "http://json-schema.org/draft-04/schema#".into();
    let offer = offer(schema, Provider::Anthropic);
    let properties = &offer.specs()[0].parameters["properties"];
    assert_eq!(properties["n"], json!({ "type": "number", "exclusiveMinimum": 0 }));
    assert_eq!(properties["one"]["items"], json!({ "type": "string" }));
    assert_eq!(properties["one"]["maxItems"], 1);
}

#[test]
fn a_keyword_that_a_provider_does_not_read_goes_into_the_description() {
    let number = json!({ "type": "number", "minimum": 1, "default": 5 });
    assert_eq!(shown(number.clone(), Provider::OpenAi), number);
    assert_eq!(shown(number.clone(), Provider::Anthropic), number);
    assert_eq!(
        shown(number.clone(), Provider::Gemini),
        json!({ "type": "number", "minimum": 1, "description": "(default: 5)" })
    );
    assert_eq!(
        shown(number, Provider::Ollama),
        json!({ "type": "number", "description": "(minimum: 1; default: 5)" })
    );
    assert_eq!(
        shown(json!({ "enum": ["a", null] }), Provider::Gemini),
        json!({ "description": r#"(enum: ["a",null])"# })
    );
    assert_eq!(
        shown(json!({ "minLength": 1, "maxLength": 2000, "pattern": "a+" }), Provider::OpenAi),
        json!({ "minLength": 1, "description": r#"(maxLength: 2000; pattern: "a+")"# })
    );
}
