//! Strings that spell another type, nulls that stand for nothing, and defaults that are left out.

use serde_json::json;
use trunkline::Limits;
use trunkline::schema::LenientSchema;
use trunkline::wire::Raw;

/// What would be sent, or why not.
fn mend(arguments: &str) -> Result<String, String> {
    let point = json!({"$ref": "#/$defs/point"});
    let variant =
        |kind, size| json!({"properties": {"kind": {"const": kind}, "size": {"type": size}}});
    let schema = json!({
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "n": {"type": "integer"},
            "x": {"type": "number"},
            "on": {"type": "boolean"},
            "text": {"type": "string"},
            "any": {},
            "either": {"type": ["integer", "string"]},
            "limit": {"anyOf": [{"type": "integer"}, {"const": "all"}, {"type": "null"}]},
            "level": {"enum": [1, 2, "3"]},
            "shot": {
                "type": "object",
                "properties": {"name": {}, "scale": {"enum": ["css", "device"], "default": "css"}},
                "required": ["name", "scale"],
            },
            "at": point,
            "path": {"type": "array", "items": point},
            "shape": {"oneOf": [variant("box", "integer"), variant("shirt", "string")]},
            "one": {"properties": {"a": point, "b": {}}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        },
        "$defs": {"point": {
            "type": "object",
            "properties": {"x": {"type": "integer"}, "y": {"type": "integer"}, "z": {"type": ["integer", "null"]}},
            "required": ["x"],
        }},
    });
    let schema = LenientSchema::for_arguments(&schema.into(), &Limits::default());
    let mended = schema.mend(&Raw::parse(arguments).unwrap());
    mended.fit.map_err(|error| error.message().to_owned())?;
    Ok(mended.converted.map_or(arguments.into(), |it| it.json().into()))
}

#[test]
fn a_string_is_converted_where_the_schema_allows_none() {
    for (sent, expected) in [
        (r#"{"n":"5","on":"true","x":" -1.50e3 "}"#, r#"{"n":5,"on":true,"x":-1.50e3}"#),
        (r#"{"n":"12345678901234567890123"}"#, r#"{"n":12345678901234567890123}"#),
        (r#"{"on":"False","limit":"7","level":"2"}"#, r#"{"on":false,"limit":7,"level":2}"#),
        (r#"{"limit":"null"}"#, r#"{"limit":null}"#),
        (r#"{"path":"[{\"x\":\"1\"}, \"{\\\"x\\\":2}\"]"}"#, r#"{"path":[{"x":1},{"x":2}]}"#),
        (r#"{"shape":{"kind":"box","size":"5"}}"#, r#"{"shape":{"kind":"box","size":5}}"#),
    ] {
        assert_eq!(mend(sent).as_deref(), Ok(expected));
    }
}

#[test]
fn a_string_that_is_allowed_stays_beside_one_that_is_converted() {
    let rest =
        r#""text":"5","any":"[]","either":"5","level":"3","shape":{"kind":"shirt","size":"5"}"#;
    assert_eq!(mend(&format!(r#"{{"n":"5",{rest}}}"#)), Ok(format!(r#"{{"n":5,{rest}}}"#)));
}

#[test]
fn a_string_that_spells_nothing_that_fits_is_refused() {
    for text in ["five", "", "007", "0x10", "1.5", "5 5", "true", "[5]", "\"5\"", "null", "NaN"] {
        assert!(mend(&json!({"n": text}).to_string()).unwrap_err().contains("`n`"), "{text}");
    }
    assert!(mend(r#"{"text":5}"#).unwrap_err().contains("`text`"));
}

#[test]
fn json_in_a_string_is_held_to_the_rules_for_any_json() {
    let deep = format!(r#"{{"x":1,"d":{}{}}}"#, "[".repeat(127), "]".repeat(127));
    for (text, why) in [
        (r#"{"x":1,"\u0078":2}"#, "repeated"),
        (r#"{"x":1,"y":null,"y":2}"#, "repeated"),
        (r#"{"x":1,"s":"\ud83d"}"#, "surrogate"),
        (r#"{"x":1e999}"#, "out of range"),
        (r#"{"x":1,"$serde_json::private::RawValue":"2"}"#, "reserved"),
        (&deep, "nest more than 128"),
    ] {
        assert!(mend(&json!({"at": text}).to_string()).unwrap_err().contains(why), "{text}");
    }
}

#[test]
fn null_for_an_optional_member_stays_and_counts_as_left_out() {
    for sent in [
        r#"{ "n": null, "text": null, "at": null }"#,
        r#"{"path":[{"x":1,"y":null,"z":null}]}"#,
        r#"{"one":{"a":{"x":1},"b":null}}"#,
    ] {
        assert_eq!(mend(sent).as_deref(), Ok(sent));
    }
    assert_eq!(mend(r#"{"text":null,"n":"1"}"#).unwrap(), r#"{"text":null,"n":1}"#);
    assert_eq!(mend(r#"{"at":{"x":null}}"#).unwrap_err(), "`at.x` is required");
    for sent in [r#"{"path":[null]}"#, r#"{"unknown":null}"#, r#"{"n":null,"n":1}"#] {
        assert!(mend(sent).is_err(), "{sent}");
    }
}

#[test]
fn a_required_member_with_a_default_may_be_left_out_and_is_not_filled_in() {
    for sent in [r#"{"shot":{"name":1}}"#, r#"{"shot":{"name":1,"scale":null}}"#] {
        assert_eq!(mend(sent).as_deref(), Ok(sent));
    }
    assert_eq!(mend(r#"{"shot":"{\"name\":1}"}"#).unwrap(), r#"{"shot":{"name":1}}"#);
    assert_eq!(mend(r#"{"shot":{}}"#).unwrap_err(), "`shot.name` is required");
    assert!(mend(r#"{"shot":{"name":1,"scale":"huge"}}"#).unwrap_err().contains("`shot.scale`"));
}

#[test]
fn the_refusal_of_json_in_a_string_quotes_none_of_it() {
    let why = mend(&json!({"at": r#"{"hunter2":1,"hunter2":2}"#}).to_string()).unwrap_err();
    assert!(why.contains("repeated") && !why.contains("hunter2"), "{why}");
}

#[test]
fn a_branch_that_lacks_a_required_member_keeps_no_string_from_being_converted() {
    let schema = json!({"anyOf": [
        {"properties": {"v": {"type": "integer"}}, "required": ["v"]},
        {"properties": {"v": {"type": "string"}}, "required": ["w"]},
    ]});
    let schema = LenientSchema::for_arguments(&schema.into(), &Limits::default());
    let mended = schema.mend(&json!({"v": "1"}).into());
    assert!(mended.fit.is_ok());
    assert_eq!(mended.converted.unwrap().json(), r#"{"v":1}"#);
    assert!(schema.mend(&json!({"v": "1", "w": 1}).into()).converted.is_none());
}
