//! The style sheet, the script and the icon, which are part of the binary.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use sha2::{Digest, Sha256};

use crate::view::{Problem, Query};

const STYLES: &str = concat!(
    include_str!("../assets/elements.css"),
    include_str!("../assets/layout.css"),
    include_str!("../assets/pages.css"),
    include_str!("../assets/narrow.css"),
);
const SCRIPT: &str =
    concat!(include_str!("../assets/console.js"), include_str!("../assets/fields.js"));
const FILES: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", STYLES),
    ("console.js", "text/javascript; charset=utf-8", SCRIPT),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// A hash of the files, which goes in their URLs so that a browser can cache them forever.
pub(crate) fn version() -> &'static str {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        let hash = FILES.iter().map(|file| file.2).fold(Sha256::new(), Sha256::chain_update);
        hash.finalize().iter().take(6).map(|byte| format!("{byte:02x}")).collect()
    });
    &VERSION
}

pub(crate) async fn serve(Path(name): Path<String>, query: Query) -> Result<Response, Problem> {
    let (_, media_type, text) =
        FILES.into_iter().find(|file| file.0 == name).ok_or_else(Problem::not_found)?;
    // While a fleet is upgraded, a page may ask another version for its files.
    let caching =
        if query.get("v") == version() { "max-age=31536000, immutable" } else { "no-cache" };
    Ok(([(CONTENT_TYPE, media_type), (CACHE_CONTROL, caching)], text).into_response())
}
