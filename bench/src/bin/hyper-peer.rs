//! The floor for any server on hyper: it reads each request and answers with the bytes of one file.

use anyhow::Context;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper::{Request, Response};

fn main() -> anyhow::Result<()> {
    let path = std::env::args().nth(1).context("usage: hyper-peer REPLY_FILE")?;
    let reply = Bytes::from(std::fs::read(path)?);
    let service = service_fn(move |request| answer(request, reply.clone()));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(bench_peers::serve_http(service))
}

async fn answer(request: Request<Incoming>, reply: Bytes) -> hyper::Result<Response<Full<Bytes>>> {
    request.into_body().collect().await?;
    let mut response = Response::new(Full::new(reply));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(response)
}
