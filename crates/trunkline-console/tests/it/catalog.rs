//! Searching the catalog, and trying what is in it.

use serde_json::{Value, json};

use crate::browser::Page;
use crate::fixture::{Fixture, GUARDED, TOKENS};

pub(crate) fn asking(params: Value) -> Value {
    let ask = json!({ "method": "elicitation/create", "params": params });
    json!({ "resultType": "input_required", "inputRequests": { "q": ask }, "requestState": "s1" })
}

/// What the lab says that it got.
fn got(page: &Page) -> Value {
    let text = page.text();
    let (_, rest) = text.split_once("got ").unwrap_or_else(|| panic!("{text}"));
    serde_json::Deserializer::from_str(rest).into_iter().next().unwrap().unwrap()
}

#[tokio::test]
async fn the_catalog_is_searched_and_has_only_what_the_visitor_may_use() {
    let open = Fixture::new(TOKENS).await;
    let mut uma = open.person("uma", &[]).await;
    uma.get("/console/catalog").await.says("5 of 5");
    uma.get("/console/catalog?q=TWO+numbers").await.says("1 of 1").says("add");
    uma.get("/console/catalog?q=greet&kind=resource").await.says("1 of 1").says("demo://greeting");
    uma.get("/console/catalog?q=zebra").await.says("Nothing matches");

    let guarded = Fixture::new(GUARDED).await;
    let mut uma = guarded.person("uma", &[]).await;
    uma.get("/console/catalog").await.says("2 of 2").lacks(">lab<").lacks("greet");
    let absent = uma.run("nowhere/work", &[]).await.is(404);
    assert_eq!(uma.run("lab/work", &[]).await.html, absent.html);
    let denied = uma.run("demo/add", &[("arguments.a", "13"), ("arguments.b", "1")]).await;
    denied.says("denied").says("Not that number");
}

#[tokio::test]
async fn prompts_and_resources_are_tried_too() {
    let fixture = Fixture::new(TOKENS).await;
    let mut uma = fixture.person("uma", &[]).await;
    let prompt =
        uma.post("/console/catalog/prompt?server=demo&name=greet", &[("arguments.name", "7")]);
    prompt.await.says("user Write a short, friendly greeting for 7.");
    let resource =
        uma.post("/console/catalog/resource?server=demo&name=demo://greeting", &[]).await;
    resource.says("Hello from Trunkline!").says(r#""method": "resources/read""#);
}

#[tokio::test]
async fn a_form_gives_each_value_its_schemas_type_and_loses_nothing_on_a_mistake() {
    let schema = json!({
        "properties": {
            "code": { "type": "string" },
            "id": { "type": "integer" },
            "ratio": { "type": ["number", "null"] },
            "urgent": { "type": "boolean" },
            "size": { "anyOf": [{ "$ref": "#/$defs/size" }, { "type": "null" }] },
            "sizes": { "type": "array", "items": { "$ref": "#/$defs/size" } },
            "tags": { "type": "array", "items": { "type": "string" } },
            "where": { "type": "object" },
            "unsaid": { "type": "string" },
            "loop": { "$ref": "#/properties/loop" },
        },
        "$defs": { "size": { "enum": ["small", 2] } },
    });
    let fixture = Fixture::with_tool(TOKENS, json!({ "inputSchema": schema })).await;
    let mut uma = fixture.person("uma", &[]).await;
    let mut fields = vec![
        ("arguments.code", "007\r\nx"),
        ("arguments.id", " 9007199254740993 "),
        ("arguments.ratio", ".5"),
        ("arguments.urgent", "false"),
        ("arguments.size", "\"small\""),
        ("arguments.sizes", "\"small\""),
        ("arguments.sizes", "2"),
        ("arguments.tags", "a,b\r\nc\r\n"),
        ("arguments.unsaid", ""),
        ("arguments.where", "{\"x\": [1]}"),
    ];
    let page = uma.run("lab/work", &fields).await;
    let expected = json!({
        "code": "007\nx", "id": 9_007_199_254_740_993_u64, "ratio": 0.5, "urgent": false, "size": "small",
        "sizes": ["small", 2], "tags": ["a,b", "c"], "where": { "x": [1] },
    });
    assert_eq!(got(&page)["arguments"], expected);
    assert_eq!(page.field("arguments.id"), "9007199254740993");
    assert_eq!(page.html.matches(" checked").count() + page.html.matches(" selected").count(), 4);

    fields[9].1 = "{oops";
    let page = uma.run("lab/work", &fields).await.says("Not sent. where: this isn't JSON");
    page.says("{oops").says("007 x").lacks("got ");
    uma.run("lab/work", &[("arguments.ratio", "1,5")]).await.says("ratio: write a number");
    uma.run("lab/work", &[("json", "[1]")]).await.says("must be a JSON object");
    let whole = uma.run("lab/work", &[("arguments.id", "1"), ("json", r#"{"other": null}"#)]).await;
    assert_eq!(got(&whole)["arguments"], json!({ "other": null }));
    whole.says(r#"instead { "other": null }"#);
}

#[tokio::test]
async fn the_policys_question_and_then_the_servers_are_answered_on_any_instance() {
    let fixture = Fixture::new(GUARDED).await;
    let other = fixture.second_instance(GUARDED).await;
    let schema =
        json!({ "type": "object", "properties": { "age": { "type": "integer", "minimum": 1 } } });
    fixture
        .lab
        .results
        .lock()
        .push(asking(json!({ "message": "How old?", "requestedSchema": schema })));
    let mut olga = fixture.operator().await;

    let page = olga.run("lab/work", &[("json", r#"{"x": 1}"#)]).await.says("The policy asks");
    let answer =
        [("progress", &*page.field("progress")), ("answer", "accept"), ("ask0.approve", "true")];
    let page = olga.run("lab/work", &answer).await.says("The server lab asks How old?");
    let progress = page.field("progress");
    olga.run("lab/work", &answer).await.says("already used");

    olga.address = other.address.clone();
    let answer = |age| [("progress", &*progress), ("answer", "accept"), ("ask0.age", age)];
    let page = olga.run("lab/work", &answer("0")).await.says("Not sent").says("How old?");
    assert_eq!(page.field("ask0.age"), "0");
    let mut another = fixture.operator().await;
    another.run("lab/work", &answer("42")).await.says("Start the call again");
    let page = olga.run("lab/work", &answer("42")).await;
    assert_eq!(page.text().matches("Sent tools/call").count(), 3);
    let responses = json!({ "q": { "action": "accept", "content": { "age": 42 } } });
    assert_eq!(
        got(&page),
        json!({ "arguments": { "x": 1 }, "inputResponses": responses, "requestState": "s1" })
    );
}

#[tokio::test]
async fn only_a_web_address_becomes_a_link_and_only_known_media_are_shown() {
    let fixture = Fixture::new(TOKENS).await;
    let mut uma = fixture.person("uma", &[]).await;
    let visit = |url| asking(json!({ "mode": "url", "message": "Go", "url": url }));
    fixture.lab.results.lock().push(visit("http://xn--pple-43d.example/\"onclick=a"));
    let page = uma.run("lab/work", &[]).await.says("may imitate");
    assert_eq!(page.attributes("href=\"http"), ["://xn--pple-43d.example/%22onclick=a"]);
    let declined = [("progress", &*page.field("progress")), ("answer", "decline")];
    assert_eq!(
        got(&uma.run("lab/work", &declined).await)["inputResponses"]["q"]["action"],
        "decline"
    );
    fixture.lab.results.lock().push(visit("javascript:alert(1)"));
    uma.run("lab/work", &[]).await.lacks("href=\"javascript");

    let media = |kind, data| json!({ "type": "image", "mimeType": kind, "data": data });
    let content =
        [media("image/png", "AAAA"), media("text/html", "AAAA"), media("image/png", "\"><i>")];
    fixture.lab.results.lock().push(json!({ "content": content }));
    let page = uma.run("lab/work", &[]).await.says("3 bytes of \"text/html\"").says("isn't base64");
    assert_eq!(page.attributes("src=\"data:"), ["image/png;base64,AAAA"]);
}

#[tokio::test]
async fn a_form_neither_invents_nor_drops_an_argument() {
    let properties = json!({
        "path": { "type": "string" },
        "count": { "anyOf": [{ "type": "integer" }, { "const": "all" }] },
        "mode": { "enum": ["auto"] },
    });
    let schema = json!({ "allOf": [{ "properties": properties, "required": ["path"] }] });
    let fixture = Fixture::with_tool(TOKENS, json!({ "inputSchema": schema })).await;
    let mut uma = fixture.person("uma", &[]).await;
    uma.run("lab/work", &[("arguments.path", "")]).await.says("Not sent. path: fill this in");
    let page = uma.run("lab/work", &[("json", r#"{"path": "p", "count": 7}"#)]).await;
    assert_eq!(page.field("arguments.count"), "7");
    let page = uma.run("lab/work", &[("json", r#"{"path": "p", "mode": "manual"}"#)]).await;
    page.says(r#"instead { "path": "p", "mode": "manual" }"#);
}

#[tokio::test]
async fn a_schema_that_would_make_a_huge_form_gets_one_field() {
    let field = |number| (format!("f{number}"), json!({ "$ref": "#/$defs/many" }));
    let properties: serde_json::Map<_, _> = (0..300).map(field).collect();
    let schema = json!({ "properties": properties, "$defs": { "many": { "enum": Vec::from_iter(0..500) } } });
    let fixture = Fixture::with_tool(TOKENS, json!({ "inputSchema": schema })).await;
    let page =
        fixture.person("uma", &[]).await.run("lab/work", &[("arguments", r#"{"f1": 2}"#)]).await;
    assert_eq!(got(&page)["arguments"], json!({ "f1": 2 }));
    page.says("too many for a form").lacks("<select");
}
