//! A file as a sequence diagram.

use serde_json::json;

use crate::browser::{Browser, Page};
use crate::fixture::{Fixture, TOKENS};

async fn upload(browser: &mut Browser, token: &str, text: &str) -> Page {
    let part = |name, text| {
        format!("--b\r\nContent-Disposition: form-data; name={name}\r\n\r\n{text}\r\n")
    };
    let body = part("\"csrf\"", token) + &part("\"trace\"; filename=\"<t>\"", text) + "--b--\r\n";
    let kind = "Content-Type: multipart/form-data; boundary=b\r\n";
    browser.send("POST", "/console/trace", kind, &body).await
}

fn exchange(id: u64) -> String {
    let params = json!({ "name": format!("<i>tool{id}</i>") });
    let request = json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params });
    let result =
        json!({ "isError": true, "content": [{ "type": "text", "text": "<i>disk full</i>" }] });
    format!("{request}\r\n{}\r\n", json!({ "jsonrpc": "2.0", "id": id, "result": result }))
}

#[tokio::test]
async fn an_upload_is_drawn_or_its_fault_is_named() {
    let fixture = Fixture::new(TOKENS).await;
    let mut uma = fixture.person("uma", &[]).await;
    let token = uma.form_token().await;
    let page = upload(&mut uma, &token, &format!("\u{feff}{}", exchange(1))).await.is(200);
    assert_eq!(page.attributes("class=\"arrow "), ["right request", "left answer"]);
    page.says("tool_failed <i>disk full</i>").says("1 call, of which 1").lacks("<i>").lacks("<t>");

    upload(&mut uma, &token, "a shopping list").await.is(422).says("<t> holds no MCP message");
    upload(&mut uma, "", &exchange(1)).await.is(403);
    uma.post("/console/trace", &[]).await.is(400).says("No file");
}

#[tokio::test]
async fn of_a_long_file_an_upload_shows_the_start_and_the_recording_the_end() {
    let fixture = Fixture::new(TOKENS).await;
    let mut olga = fixture.operator().await;
    let (token, text) = (olga.form_token().await, (1..=800).map(exchange).collect::<String>());
    let page = upload(&mut olga, &token, &text).await.says("The last 400 rows are left out");
    page.says("800 calls").says("tool1<").lacks("tool800");
    std::fs::write(fixture.dir.path().join("trace"), text).unwrap();
    olga.get("/console/trace/recording").await.says("The first 400 rows").says("tool800<");
}
