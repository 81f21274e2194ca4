//! How long an idle connection may still be used.
//!
//! A call that crosses the server's close on the wire has an unknown outcome, and can't be sent
//! again. So a connection is given up well before the server would close it.

use std::time::Duration;

use http::header::CONNECTION;
use http::{HeaderMap, Response, Version};

/// For a server that sends no timeout. Gunicorn closes after two seconds, and Node and uvicorn
/// after five.
const DEFAULT_IDLE_LIMIT: Duration = Duration::from_secs(1);
/// A proxy may pass on the hint of the server behind it, and close sooner itself.
const MAX_IDLE_LIMIT: Duration = Duration::from_secs(4);
/// A close that comes sooner is more likely a restart than a timeout.
const MIN_SERVER_TIMEOUT: Duration = Duration::from_millis(100);

/// The idle limit of the connection that brought this response. Zero if it can't be reused.
pub(super) fn idle_limit<B>(response: &Response<B>) -> Duration {
    let has_option = |word: &str| {
        list_items(response.headers(), CONNECTION.as_str()).any(|it| it.eq_ignore_ascii_case(word))
    };
    if has_option("close") || (response.version() == Version::HTTP_10 && !has_option("keep-alive"))
    {
        return Duration::ZERO;
    }
    let timeouts = list_items(response.headers(), "keep-alive").filter_map(|parameter| {
        let (name, value) = parameter.split_once('=')?;
        let seconds = value.trim().trim_matches('"').parse().ok()?;
        let timeout = Duration::try_from_secs_f64(seconds).ok();
        timeout.filter(|_| name.trim().eq_ignore_ascii_case("timeout"))
    });
    timeouts.min().map_or(DEFAULT_IDLE_LIMIT, |timeout| (timeout / 2).min(MAX_IDLE_LIMIT))
}

/// The idle limit for all connections to a server that closed one after it was idle this long.
pub(super) fn limit_after_close(idle: Duration) -> Option<Duration> {
    (idle >= MIN_SERVER_TIMEOUT).then(|| idle / 2)
}

fn list_items<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim)
}
