//! Resources and their templates.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use trunkline::model::{Freshness, Resource, ResourceContents, ResourceTemplate};
use trunkline::wire::Request;
use trunkline::{Args, Json, Outcome, Server, ToolError};

use super::{Running, fault, server};

fn resource(uri: &str) -> Resource {
    Resource::new(uri, "name", "")
}

fn template(template: &str) -> ResourceTemplate {
    ResourceTemplate::new(template, "name", "")
}

fn showing_variables(pattern: &str) -> Server {
    server().resource_template(template(pattern), async |Args(it): Args<Value>| Json(it))
}

async fn read(running: &Running, uri: &str) -> Value {
    running.send(Request::read_resource(uri)).await
}

#[derive(Deserialize, JsonSchema)]
struct Id {
    id: u32,
}

#[tokio::test]
async fn contents_take_the_uri_and_type_unless_they_have_their_own() {
    let parts = async || {
        let other = ResourceContents::text("b").with_uri("a://other").with_mime_type("text/csv");
        vec![ResourceContents::text("a"), other]
    };
    let running = Running::from(
        server()
            .resource(resource("a://parts").with_mime_type("text/plain"), parts)
            .resource(resource("a://bytes"), async || vec![0_u8, 255])
            .resource(resource("a://json"), async || Json([1])),
    );
    let expected = json!([
        { "uri": "a://parts", "mimeType": "text/plain", "text": "a" },
        { "uri": "a://other", "mimeType": "text/csv", "text": "b" },
    ]);
    assert_eq!(read(&running, "a://parts").await["contents"], expected);
    let bytes = json!([{ "uri": "a://bytes", "blob": "AP8=" }]);
    assert_eq!(read(&running, "a://bytes").await["contents"], bytes);
    let json = json!([{ "uri": "a://json", "mimeType": "application/json", "text": "[1]" }]);
    assert_eq!(read(&running, "a://json").await["contents"], json);
}

#[tokio::test]
async fn a_read_is_not_reused_unless_its_handler_says_so() {
    let lasting = async || ("", Freshness::public(Duration::from_secs(5)));
    let running = Running::from(
        server().resource(resource("a://now"), async || "").resource(resource("a://old"), lasting),
    );
    for (uri, ttl, scope) in [("a://now", 0, "private"), ("a://old", 5000, "public")] {
        let result = read(&running, uri).await;
        assert_eq!((&result["ttlMs"], &result["cacheScope"]), (&json!(ttl), &json!(scope)));
    }
}

#[tokio::test]
async fn a_missing_resource_is_an_error_with_its_uri() {
    let only_one = async |Args(Id { id }): Args<Id>| (id == 1).then_some("one");
    let running = Running::from(server().resource_template(template("a://{id}"), only_one));
    assert_eq!(read(&running, "a://1").await["contents"][0]["text"], "one");
    for uri in ["a://2", "b://1"] {
        let error = running.refusal(Request::read_resource(uri)).await;
        assert_eq!((error.code(), error.outcome()), (Some(-32602), Outcome::UnknownTool));
        assert_eq!(json!(error.data()), json!({ "uri": uri }));
    }
    let error = running.refusal(Request::read_resource("a://one")).await;
    assert_eq!((error.code(), error.outcome()), (Some(-32602), Outcome::InvalidArguments));
    assert!(error.message().contains("`id`"), "{error}");
}

#[tokio::test]
async fn a_read_that_fails_is_an_error_and_not_contents() {
    let locked = async || Err::<String, _>(ToolError::new("It is locked"));
    let running = Running::from(server().resource(resource("a://b"), locked));
    let error = running.refusal(Request::read_resource("a://b")).await;
    assert_eq!((error.code(), error.message()), (Some(-32603), "It is locked"));
}

#[tokio::test]
async fn a_listed_resource_comes_before_templates_and_those_in_their_order() {
    let running = Running::from(
        server()
            .resource_template(template("a://{name}"), async || "narrow")
            .resource_template(template("a://{+path}"), async || "wide")
            .resource(resource("a://index"), async || "listed"),
    );
    for (uri, expected) in [("a://index", "listed"), ("a://b", "narrow"), ("a://b/c", "wide")] {
        assert_eq!(read(&running, uri).await["contents"][0]["text"], expected);
    }
    let listed = running.get("resources/templates/list").await;
    assert_eq!(listed["resourceTemplates"][1]["uriTemplate"], "a://{+path}");
}

#[tokio::test]
async fn a_template_gives_its_variables_as_decoded_text() {
    for (pattern, uri, expected) in [
        ("a://{x}/{y}.md", "a://007/Z%C3%BCrich.v2.md", json!({ "x": "007", "y": "Zürich.v2" })),
        ("a:///{+path}", "a:///x/y z", json!({ "path": "x/y z" })),
        ("a://{x}/{+y}/{z}", "a://1/2/3/4", json!({ "x": "1", "y": "2/3", "z": "4" })),
        ("a://{+x}/{y}/{z}/", "a://1/2/3/4/", json!({ "x": "1/2", "y": "3", "z": "4" })),
        ("a://{x}{?q,n}", "a://1?other=2&q=b%26c", json!({ "x": "1", "q": "b&c" })),
        ("a://all{?q}", "a://all", json!({})),
        ("a://{x}", "a://1/2", Value::Null),
        ("a://{x}", "a://", Value::Null),
        ("a://{x}", "a://1?q=2", Value::Null),
        ("a://{x}", "a://%ff", Value::Null),
        ("a://{x}.md", "a://1.txt", Value::Null),
        ("a://{+x}/{y}", "a://1", Value::Null),
        ("a://all{?q}", "a://allow", Value::Null),
    ] {
        let running = Running::from(showing_variables(pattern));
        let found = running.exchange(Request::read_resource(uri)).await.1.ok();
        let found = found.map(|it| it["contents"][0]["text"].as_str().unwrap().parse().unwrap());
        assert_eq!(found.unwrap_or(Value::Null), expected, "{uri} against {pattern}");
    }
}

#[test]
fn a_template_that_cannot_work_stops_the_server_from_starting() {
    for pattern in ["a://{x}{y}", "a://{x", "a://{}", "a://{x*}", "a://{/x}", "a://{?q}/b"] {
        assert!(fault(showing_variables(pattern)).contains("can't be matched"), "{pattern}");
    }
    let by_id = async |Args(Id { id }): Args<Id>| id.to_string();
    assert_eq!(
        fault(server().resource_template(template("a://{key}"), by_id)),
        r#"the handler of "a://{key}" takes `id`: give it a URI template with {id}"#
    );
    assert!(fault(server().resource(resource("a://1"), by_id)).contains("takes `id`"));
}
