//! Translating a request for a legacy server, and its result for a modern client.

use crate::legacy::{RESOURCE_NOT_FOUND, URL_ELICITATION_REQUIRED};
use crate::model::{Answer, Ask, Freshness, List};
use crate::wire::{Meta, Object, Raw, Reply, Request, code, method};
use crate::{Error, Outcome, Result};

/// The prefix of the keys of URL asks that are made from a -32042.
const URL_ASK_PREFIX: &str = "visit-";

/// Removes what only the current revision has.
pub(super) fn legacy_request(mut request: Request) -> Request {
    let Meta { progress_token, other, .. } = *request.meta;
    *request.meta = Meta { progress_token, other, ..Meta::default() };
    request.mirrored = None;
    if request.may_ask() {
        request.params.remove("requestState");
        request.params.remove("inputResponses");
    }
    request
}

pub(super) fn result(request: &Request, result: Result<Reply>) -> Result<Reply> {
    let is_read = request.method() == method::READ_RESOURCE;
    match result {
        Ok(mut reply) => {
            // A legacy server has only complete results, whatever it put in this member.
            reply.remove("resultType");
            if is_read || List::of_method(request.method()).is_some() {
                Freshness::of(&reply).unwrap_or(Freshness::NONE).stamp(&mut reply);
            }
            Ok(Reply::complete(reply))
        }
        Err(error) => match error.code() {
            Some(RESOURCE_NOT_FOUND) if is_read => {
                let mut data = error.data().and_then(|data| data.object()).unwrap_or_default();
                data.insert_default("uri", request.name());
                Err(error.with_code(code::INVALID_PARAMS).with_data(data))
            }
            Some(URL_ELICITATION_REQUIRED) if request.may_ask() => url_asks(request, error),
            _ => Err(error),
        },
    }
}

pub(super) fn ask(method: &str, mut params: Object) -> Option<Ask> {
    params.remove("elicitationId");
    Ask::from_parts(method, params)
}

/// A retry after a -32042 repeats the call, unless the user declined to visit the page.
pub(super) fn require_accepted_urls(request: &Request) -> Result<()> {
    let accepts = |answer: &Raw| answer.object().map(Answer).is_some_and(|it| it.is_accepted());
    let is_declined = |(key, it): (&str, &Raw)| key.starts_with(URL_ASK_PREFIX) && !accepts(it);
    if request.answers()?.iter().any(is_declined) {
        let message = "The user declined to visit the page that this call needs";
        return Err(Error::new(Outcome::Denied, message));
    }
    Ok(())
}

fn url_asks(request: &Request, error: Error) -> Result<Reply> {
    let data = error.data().and_then(|data| data.object()).unwrap_or_default();
    let pages = data.objects::<Object>("elicitations").into_iter();
    let asks: Vec<Ask> = pages.filter_map(|params| ask(method::ELICIT, params)).collect();
    if asks.is_empty() {
        return Err(error);
    }
    request.capabilities().require(&asks)?;
    let keyed =
        asks.into_iter().enumerate().map(|(index, ask)| (format!("{URL_ASK_PREFIX}{index}"), ask));
    Ok(Reply::input_required(keyed, None))
}
