//! Rounds of asks: answer, check the answer, retry, and stop at the limit.

use std::time::Duration;

use super::{Caller, Endpoint};
use crate::model::{Answer, Ask, AskKind};
use crate::schema::Schema;
use crate::wire::{Object, Raw, Reply, Request};
use crate::{Error, Limits, Outcome, Result};

/// How long to wait, for each round so far, when a server wants a retry but asks nothing.
const BREATHER: Duration = Duration::from_millis(50);

/// Calls until the result no longer needs input, getting each answer from `answer`.
pub(crate) async fn drive<F: Future<Output = Result<Answer>>>(
    endpoint: &dyn Endpoint,
    mut request: Request,
    caller: &Caller,
    limit: usize,
    answer: impl Fn(Ask) -> F,
) -> Result<Reply> {
    if !request.may_ask() {
        return endpoint.call(request, caller.clone()).await;
    }
    let mut rounds = 0;
    loop {
        let mut reply = endpoint.call(request.clone(), caller.clone()).await?;
        if !reply.needs_input() {
            return Ok(reply);
        }
        require_another(rounds, limit)?;
        rounds += 1;
        let asks = reply.asks()?;
        request.capabilities().require(asks.iter().map(|(_, ask)| ask))?;
        let mut answers = Vec::new();
        for (key, ask) in asks {
            answers.push((key, answer(ask).await?));
        }
        request.params.remove("requestState");
        request.params.remove("inputResponses");
        if let Some(state) = reply.remove("requestState") {
            request.params.insert("requestState", state);
        }
        if answers.is_empty() {
            tokio::time::sleep(BREATHER.saturating_mul(u32::try_from(rounds).unwrap_or(u32::MAX)))
                .await;
        } else {
            request.params.insert("inputResponses", Object::from_iter(answers));
        }
    }
}

/// Fails if a call that has had this many rounds may have no more.
pub(crate) fn require_another(rounds: usize, limit: usize) -> Result<()> {
    if rounds < limit {
        return Ok(());
    }
    let message =
        format!("The call still needs input after {limit} rounds, the limit (ask_rounds)");
    Err(Error::new(Outcome::InputRequired, message))
}

/// Whether this is an answer to that ask. It fails if a form's schema can't be used.
pub(crate) fn fits(ask: &Ask, answer: &Answer) -> Result<bool> {
    Ok(match (ask.kind(), answer.text("action").as_deref(), ask.schema()) {
        (AskKind::Form, Some("accept"), Some(schema)) => {
            Schema::compile(schema, &Limits::default())?
                .check(answer.content().unwrap_or(&Raw::EMPTY_OBJECT))
                .is_ok()
        }
        (AskKind::Form | AskKind::Url, action, _) => {
            matches!(action, Some("accept" | "decline" | "cancel"))
        }
        (AskKind::Sampling, ..) => answer.content().is_some(),
        (AskKind::Roots, ..) => answer.get("roots").and_then(Raw::items).is_some(),
    })
}
