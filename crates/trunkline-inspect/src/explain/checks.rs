//! The five checks of a pasted HTTP request.

use trunkline::wire::VERSION;

use super::request_review::{RequestReview, Topic};
use crate::Status;

const QUESTIONS: [(Topic, &str, &str); 5] = [
    (Topic::Version, "version", "Is the version the expected one?"),
    (Topic::Headers, "headers", "Do Mcp-Method and Mcp-Name match the body?"),
    (Topic::Form, "form", "Are id, method and params well formed?"),
    (Topic::Meta, "meta", "Is the required _meta there?"),
    (Topic::Legacy, "habits", "Is it free of an older revision's habits?"),
];

/// A question about a request, with its answer.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Check {
    /// `version`, `headers`, `form`, `meta` or `habits`.
    pub id: &'static str,
    /// The question in words.
    pub question: &'static str,
    /// The answer.
    pub status: Status,
    /// The reasons for it.
    pub detail: String,
}

pub(super) fn of(review: &RequestReview) -> [Check; 5] {
    QUESTIONS.map(|(topic, id, question)| {
        let found: Vec<_> = review.findings.iter().filter(|it| it.topic == topic).collect();
        let texts: Vec<_> = found.iter().map(|it| it.text.trim_end_matches('.')).collect();
        let (status, detail) = match topic {
            _ if found.iter().any(|it| it.is_fault) => (Status::Fail, texts.join(". ")),
            _ if !found.is_empty() => (Status::Warn, texts.join(". ")),
            Topic::Headers | Topic::Meta if review.is_legacy => {
                (Status::Skip, "An older revision doesn't require it".into())
            }
            Topic::Headers | Topic::Meta if !review.has_request => {
                (Status::Skip, "The body holds no request to check".into())
            }
            Topic::Legacy if review.is_legacy => {
                (Status::Skip, "It is of an older revision throughout".into())
            }
            Topic::Version => (Status::Pass, format!("It is {VERSION}")),
            _ => (Status::Pass, String::new()),
        };
        Check { id, question, status, detail }
    })
}
