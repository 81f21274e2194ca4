//! What the model gets of a result.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use trunkline::Server;
use trunkline::model::{Content, ToolOutput};
use trunkline::wire::Raw;

use crate::fixtures::builder;
use crate::scripted::{FORMATS, Format, Scripted, call, say};

const MAX_BYTES: usize = 400;

/// The model, after it was sent this result.
async fn model_after(format: Format, output: ToolOutput) -> Scripted {
    let model = Scripted::start(format, [call("get", "{}"), say("Done.")]);
    let get = move || std::future::ready(output.clone());
    let server = Server::new("s", "1").tool("get", "Gets it", get).into_endpoint().unwrap();
    let host = builder(&model, server).allow("get").max_result_bytes(MAX_BYTES);
    host.connect().await.unwrap().ask("Get it").await.answer.unwrap();
    model
}

async fn told(format: Format, output: ToolOutput) -> String {
    model_after(format, output).await.told().remove(0)
}

fn structured(texts: &[&str], json: &str) -> ToolOutput {
    let content = texts.iter().map(|text| Content::text(text));
    ToolOutput::new(content).with_structured(Raw::parse(json).unwrap())
}

fn png_header(width: u32, height: u32) -> Vec<u8> {
    let (width, height) = (width.to_be_bytes(), height.to_be_bytes());
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".as_slice(), &width, &height, &[8, 2, 0, 0, 0]].concat()
}

fn last_request(model: &Scripted) -> Value {
    model.requests().pop().unwrap()
}

#[tokio::test]
async fn null_and_big_numbers_reach_the_model_as_they_were_written() {
    let json = r#"{"capacity":null,"id":12345678901234567890123}"#;
    for format in FORMATS {
        assert_eq!(told(format, structured(&[], json)).await, json);
        assert_eq!(told(format, structured(&[], "null")).await, "null");
        assert_eq!(told(format, ToolOutput::new([])).await, "[The result is empty.]");
    }
}

#[tokio::test]
async fn f32_text_and_structured_content_are_both_told_but_not_twice() {
    let both = told(Format::OpenAi, structured(&["Two rooms."], r#"{"rooms":2}"#)).await;
    assert_eq!(both, "Two rooms.\n[Structured content:]\n{\"rooms\":2}");
    let same = told(Format::OpenAi, structured(&[r#"{ "rooms": 2 }"#], r#"{"rooms":2}"#)).await;
    assert_eq!(same, r#"{ "rooms": 2 }"#);
}

#[tokio::test]
async fn f32_an_svg_is_told_as_text() {
    let svg = r#"<svg xmlns="http://www.w3.org/2000/svg"><circle r="4"/></svg>"#;
    for format in FORMATS {
        let image = Content::image(svg.as_bytes(), "image/svg+xml");
        let model = model_after(format, ToolOutput::new([image])).await;
        assert!(model.told()[0].ends_with(svg));
        assert!(!last_request(&model).to_string().contains("base64"));
    }
}

#[tokio::test]
async fn f32_an_image_goes_under_the_type_of_its_bytes() {
    let png = png_header(2, 3);
    let base64 = BASE64_STANDARD.encode(&png);
    let output = || ToolOutput::new([Content::image(&png, "image/jpeg")]);

    let request = last_request(&model_after(Format::Anthropic, output()).await);
    let source = &request["messages"][2]["content"][0]["content"][0]["source"];
    assert_eq!(*source, json!({"type": "base64", "media_type": "image/png", "data": base64}));

    let request = last_request(&model_after(Format::OpenAi, output()).await);
    let last = request["messages"].as_array().unwrap().last().unwrap();
    assert_eq!(last["content"][1]["image_url"]["url"], format!("data:image/png;base64,{base64}"));
}

#[tokio::test]
async fn f32_what_a_provider_refuses_leaves_a_note() {
    let refused = [
        (Content::audio(b"RIFF", "audio/wav"), "audio/wav, 4 bytes"),
        (Content::image(b"no picture", "image/png"), "can't be sent this format"),
        (Content::image(&png_header(9000, 1), "image/png"), "9000x1"),
    ];
    for (content, note) in refused {
        let model = model_after(Format::Anthropic, ToolOutput::new([content])).await;
        let told = model.told().remove(0);
        assert!(told.contains("is left out") && told.contains(note), "{told}");
        assert!(!last_request(&model).to_string().contains("base64"));
    }
}

#[tokio::test]
async fn an_oversized_result_is_cut_between_characters_with_a_note() {
    let output = ToolOutput::new([Content::text(&"€".repeat(200)), Content::text("more")]);
    let expected = "€".repeat(133) + "\n[Cut here: the last 205 of 604 bytes are left out.]";
    assert_eq!(told(Format::OpenAi, output).await, expected);
}
