//! Decides which failures are transient, and how long to wait before a retry.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;
use trunkline::{Error, Result};

use super::failure::{Failure, details, inner, is_out_of_quota};

const MAX_ATTEMPTS: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const MAX_WAIT: Duration = Duration::from_secs(60);

/// The transient kinds of an error within a stream, which has no HTTP status.
const TRANSIENT_KINDS: &[&str] = &[
    "overloaded_error",
    "rate_limit_error",
    "api_error",
    "server_error",
    "server_is_overloaded",
    "rate_limit_exceeded",
];

/// The wait before the next attempt, or `error` if there is to be none.
pub(super) fn wait(failure: &Failure, attempts: u32, error: &Error) -> Result<Duration> {
    let give_up = |why: String| Err(error.clone().with_detail("retries", why));
    if !is_transient(failure) {
        return Err(error.clone());
    }
    match asked_wait(failure) {
        _ if attempts >= MAX_ATTEMPTS => give_up(format!("gave up after {attempts} attempts")),
        Some(wait) if wait > MAX_WAIT => {
            give_up(format!("the provider asks for a wait of {} s; ask again then", wait.as_secs()))
        }
        Some(wait) => Ok(wait),
        None => {
            // Jitter keeps clients that failed together from retrying together.
            let jitter = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
            Ok((FIRST_WAIT * 2u32.pow(attempts - 1)).mul_f64(1.0 + jitter / 4.0))
        }
    }
}

fn is_transient(failure: &Failure) -> bool {
    match failure {
        Failure::Status { status, headers, body } => {
            let verdict =
                headers.get("x-should-retry").and_then(|it| it.to_str().ok()?.parse().ok());
            verdict.unwrap_or(is_transient_status(status.as_u16().into())) && !is_out_of_quota(body)
        }
        Failure::Reported(body) => {
            let is_transient_code = |code: &Value| {
                code.as_u64().is_some_and(is_transient_status)
                    || code.as_str().is_some_and(|kind| TRANSIENT_KINDS.contains(&kind))
            };
            let error = inner(body);
            (is_transient_code(&error["code"]) || is_transient_code(&error["type"]))
                && !is_out_of_quota(body)
        }
        Failure::Dropped(_) | Failure::MalformedCall => true,
        _ => false,
    }
}

/// As in OpenAI's and Anthropic's SDKs, except that "not implemented" won't change.
fn is_transient_status(status: u64) -> bool {
    matches!(status, 408 | 409 | 429 | 500 | 502..600)
}

fn asked_wait(failure: &Failure) -> Option<Duration> {
    match failure {
        Failure::Status { headers, body, .. } => in_headers(headers).or_else(|| retry_info(body)),
        Failure::Reported(body) => retry_info(body),
        _ => None,
    }
}

fn in_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    if let Some(millis) = header("retry-after-ms").and_then(seconds) {
        return Some(millis / 1000);
    }
    let after = header("retry-after")?;
    let until = || httpdate::parse_http_date(after).ok()?.duration_since(SystemTime::now()).ok();
    seconds(after).or_else(until)
}

fn retry_info(body: &Value) -> Option<Duration> {
    details(body).find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?))
}

fn seconds(number: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(number.trim().parse().ok()?).ok()
}
