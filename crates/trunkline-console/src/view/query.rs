//! Query strings, form fields and pagination.

use std::collections::HashMap;

use axum::extract::FromRequestParts;
use http::StatusCode;
use http::request::Parts;
use url::form_urlencoded;

use super::Problem;

/// In an address. A field takes far more memory than its shortest text.
const MAX_QUERY_FIELDS: usize = 1000;

#[derive(Clone, Default)]
pub(crate) struct Query(HashMap<String, Vec<String>>);

impl Query {
    /// A browser sends every line end as CRLF, whatever was typed.
    pub(crate) fn parse(bytes: &[u8], max_fields: usize) -> Result<Self, Problem> {
        let mut fields = HashMap::<_, Vec<_>>::new();
        for (index, (name, value)) in form_urlencoded::parse(bytes).enumerate() {
            if index == max_fields {
                let message = format!("The form has more than the limit of {max_fields} fields.");
                let help = "Nothing was done. Send fewer.";
                return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, message, help));
            }
            fields.entry(name.into_owned()).or_default().push(value.replace("\r\n", "\n"));
        }
        Ok(Self(fields))
    }

    /// Empty if there is none.
    pub(crate) fn get(&self, name: &str) -> &str {
        self.all(name).first().map_or("", String::as_str)
    }

    pub(crate) fn all(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }
}

impl<S: Sync> FromRequestParts<S> for Query {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Problem> {
        Self::parse(request.uri.query().unwrap_or_default().as_bytes(), MAX_QUERY_FIELDS)
    }
}

/// One page of a list.
pub(crate) struct Paged<T> {
    pub(crate) items: Vec<T>,
    pub(crate) total: usize,
    /// The URL of the next page.
    pub(crate) next: Option<String>,
}

impl<T> Paged<T> {
    /// `url` is the first page's, which is also shown if `from` is unreadable or past the end.
    pub(crate) fn new(all: Vec<T>, from: &str, size: usize, url: &str) -> Self {
        let total = all.len();
        let first = from.parse().ok().filter(|first| *first < total).unwrap_or(0);
        let separator = if url.contains('?') { '&' } else { '?' };
        let next = (first + size < total).then(|| format!("{url}{separator}from={}", first + size));
        Self { items: all.into_iter().skip(first).take(size).collect(), total, next }
    }
}
