//! The headers that a request carries.

use serde_json::{Value, json};
use trunkline::Client;
use trunkline::http::Address;
use trunkline::wire::{Object, Request};

use super::call;
use super::mock::{Mock, text};

fn tool(name: &str, header: &str) -> Value {
    let region = json!({"type": "string", "x-mcp-header": header});
    json!({"name": name, "inputSchema": {"type": "object", "properties": {"region": region}}})
}

#[tokio::test]
async fn the_headers_repeat_the_version_the_method_and_the_name() {
    let (mut mock, client) = Mock::with_client().await;
    for (request, name) in [
        (Request::call_tool("add", Object::new()), Some("add")),
        (Request::get_prompt("a\r\nb", Object::new()), Some("=?base64?YQ0KYg==?=")),
        (Request::read_resource("file:///é"), Some("=?base64?ZmlsZTovLy/DqQ==?=")),
        (Request::new("tasks/get", Object::new().with("taskId", "t-1")), Some("t-1")),
        (Request::new("tools/list", Object::new()), None),
    ] {
        let method = request.method().to_owned();
        let (reply, ()) = tokio::join!(client.request(request), async {
            let received = mock.expect(&method).await;
            assert_eq!(received.header("mcp-protocol-version"), Some("2026-07-28"));
            assert_eq!(received.header("mcp-method"), Some(&*method));
            assert_eq!(received.header("mcp-name"), name);
            assert_eq!(received.header("accept"), Some("application/json, text/event-stream"));
            received.result(json!({})).await;
        });
        reply.unwrap();
    }
    client.request(Request::new("two\r\nlines", Object::new())).await.unwrap_err();
    assert!(mock.is_quiet());
}

#[tokio::test]
async fn an_address_adds_its_headers_but_not_in_place_of_the_transports() {
    let mut mock = Mock::start().await;
    let mut address =
        Address::new(&format!("http://ada:p%40ss@{}/mcp?x=1#top", mock.address)).unwrap();
    for (name, value) in [
        ("X-Team", " blue "),
        ("User-Agent", "mine"),
        ("Mcp-Name", "other"),
        ("Content-Length", "1"),
    ] {
        address = address.header(name, value).unwrap();
    }
    let client = mock.modern(Client::builder(address)).await;
    let host = mock.address.to_string();
    let output = call(&client, &mut mock, async |request| {
        assert_eq!(request.line, "POST /mcp?x=1");
        let sent = ["host", "authorization", "x-team", "user-agent", "mcp-name"]
            .map(|it| request.header(it).unwrap());
        assert_eq!(sent, [&host, "Basic YWRhOnBAc3M=", "blue", "mine", "work"]);
        request.result(text("done")).await;
    });
    output.await.unwrap();
}

#[tokio::test]
async fn marked_arguments_are_mirrored_and_a_tool_with_a_bad_mark_is_left_out() {
    let (mut mock, client) = Mock::with_client().await;
    let listed = json!({"tools": [tool("bad", "Two words"), tool("query", "Region")]});
    let (tools, ()) =
        tokio::join!(client.tools(), async { mock.next().await.result(listed).await });
    assert_eq!(tools.unwrap().iter().map(|it| it.name()).collect::<Vec<_>>(), ["query"]);
    for (region, header) in
        [(json!("west"), Some("west")), (json!(" a"), Some("=?base64?IGE=?=")), (json!(null), None)]
    {
        let (output, ()) = tokio::join!(client.call("query", json!({"region": region})), async {
            let request = mock.expect("tools/call").await;
            assert_eq!(request.header("mcp-param-region"), header);
            request.result(text("done")).await;
        });
        output.unwrap();
    }
}

#[tokio::test]
async fn refused_headers_are_written_anew_from_a_fresh_list_once() {
    let (mut mock, client) = Mock::with_client().await;
    let (output, ()) = tokio::join!(client.call("query", json!({"region": "west"})), async {
        mock.expect("tools/call").await.error(400, -32020, "Mcp-Param-Region is missing").await;
        mock.expect("tools/list").await.result(json!({"tools": [], "nextCursor": "2"})).await;
        let second_page = mock.expect("tools/list").await;
        assert_eq!(second_page.body["params"]["cursor"], "2");
        second_page.result(json!({"tools": [tool("query", "Region")]})).await;
        let retry = mock.expect("tools/call").await;
        assert_eq!(retry.header("mcp-param-region"), Some("west"));
        retry.result(text("done")).await;
    });
    assert_eq!(output.unwrap().text(), "done");

    let (output, ()) = tokio::join!(client.call("query", json!({"region": "west"})), async {
        mock.expect("tools/call").await.error(400, -32020, "Mcp-Param-Zone is missing").await;
        mock.expect("tools/list").await.result(json!({"tools": [tool("query", "Zone")]})).await;
        let retry = mock.expect("tools/call").await;
        assert_eq!(
            (retry.header("mcp-param-region"), retry.header("mcp-param-zone")),
            (None, Some("west"))
        );
        retry.error(400, -32020, "Still wrong").await;
    });
    assert_eq!(output.unwrap_err().message(), "Still wrong");
}
