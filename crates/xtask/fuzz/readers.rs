//! The fuzz targets. Each calls a parser through its public API, and checks an invariant.

use std::future::Future;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use serde_json::Value;
use tower_service::Service;
use trunkline::Frontend;
use trunkline::endpoint::Principal;
use trunkline::wire::Raw;
use trunkline_config::{Config, Environment};
use trunkline_inspect::explain::{Diagram, Explanation};

pub(crate) fn read(reader: &str, input: &[u8]) -> Result<()> {
    match reader {
        "json" => json(input),
        "envelope" => run(envelope(input)),
        "headers" => run(headers(input)),
        "trace" => trace(input),
        "config-toml" => configuration("trunkline.toml", input),
        "config-json" => configuration("mcp.json", input),
        _ => bail!("there is no reader {reader:?}; run `cargo xtask fuzz`"),
    }
}

/// `Raw` reads the same values as serde_json.
fn json(input: &[u8]) -> Result<()> {
    let Ok(expected) = serde_json::from_slice::<Value>(input) else { return Ok(()) };
    let raw = Raw::parse(str::from_utf8(input)?)?;
    ensure!(raw.text().as_deref() == expected.as_str(), "the text differs");
    if let Some(text) = expected.as_str() {
        ensure!(Raw::from(text).decode::<String>()? == text, "the text is written wrongly");
    }
    match raw.object() {
        Some(object) => ensure!(Raw::from(object).decode::<Value>()? == expected, "members differ"),
        None => ensure!(!expected.is_object(), "an object wasn't read"),
    }
    Ok(())
}

/// A server on stdio ends with its input, and writes nothing but JSON lines.
async fn envelope(input: &[u8]) -> Result<()> {
    let mut output = Vec::new();
    demo()?.serve_streams(input, &mut output, Principal::local()).await?;
    str::from_utf8(&output)?.lines().try_for_each(|line| Ok(Raw::parse(line).map(drop)?))
}

/// A server on HTTP never answers 5xx, and a body labelled as JSON is valid.
async fn headers(input: &[u8]) -> Result<()> {
    let Some(request) = request(input) else { return Ok(()) };
    let (head, body) = demo()?.into_http().call(request).await?.into_parts();
    ensure!(!head.status.is_server_error(), "the status is {}", head.status);
    if head.headers.get("content-type").is_some_and(|it| it == "application/json") {
        Raw::parse(str::from_utf8(&body.collect().await?.to_bytes())?)?;
    }
    Ok(())
}

fn request(input: &[u8]) -> Option<http::Request<Full<Bytes>>> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut head = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(length) = head.parse(input).ok()? else { return None };
    let request = http::Request::builder().method(head.method?).uri(head.path?);
    let request = head.headers.iter().fold(request, |all, it| all.header(it.name, it.value));
    request.body(Bytes::copy_from_slice(&input[length..]).into()).ok()
}

fn trace(input: &[u8]) -> Result<()> {
    let mut diagram = Diagram::default();
    for entry in Explanation::new(input).into_iter().flatten().map_while(Result::ok) {
        diagram.draw(&entry);
    }
    Ok(())
}

/// A file either loads, or fails with a message.
fn configuration(name: &str, input: &[u8]) -> Result<()> {
    let here = Path::new(".").canonicalize()?;
    let file = here.join(name);
    std::fs::write(&file, input)?;
    if let Err(error) = Config::load_with(&file, &Environment::new(&here, &here)) {
        ensure!(!error.to_string().is_empty(), "the refusal says nothing");
    }
    Ok(())
}

fn demo() -> trunkline::Result<Frontend> {
    trunkline_samples::demo(0).into_frontend()
}

/// The clock is paused, so an hour passes at once when nothing else can happen.
fn run(reading: impl Future<Output = Result<()>>) -> Result<()> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build()?.block_on(async {
        tokio::time::timeout(Duration::from_secs(3600), reading).await.context("it hangs")?
    })
}
