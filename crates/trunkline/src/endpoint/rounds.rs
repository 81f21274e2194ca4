//! The client's side of `input_required`: answer the asks and retry, up to the limit on rounds.

use std::time::Duration;

use crate::model::{Answer, Ask, AskKind};
use crate::schema::Schema;
use crate::wire::{Object, Raw, Reply, Request};
use crate::{Error, Limits, Outcome, Result, work};

/// The delay, for each round so far, before retrying when the server asked nothing.
const RETRY_DELAY: Duration = Duration::from_millis(50);

/// Calls until the result no longer needs input, getting each answer from `answer`.
pub(crate) async fn drive<R: Future<Output = Result<Reply>>, F: Future<Output = Result<Answer>>>(
    mut request: Request,
    call: impl Fn(Request) -> R,
    limit: usize,
    answer: impl Fn(Ask) -> F,
) -> Result<Reply> {
    if !request.may_ask() {
        return call(request).await;
    }
    let mut rounds = 0;
    loop {
        let mut reply = call(request.clone()).await?;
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
            let delay = RETRY_DELAY.saturating_mul(u32::try_from(rounds).unwrap_or(u32::MAX));
            tokio::time::sleep(delay).await;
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

/// Whether the answer is valid for the ask. Fails if a form's schema can't be compiled.
pub(crate) async fn fits(ask: &Ask, answer: &Answer, owner: &str) -> Result<bool> {
    let (size, input) = (ask.params.size() + answer.size(), (ask.clone(), answer.clone()));
    work::compute(owner, size, input, |(ask, answer)| check(ask, answer)).await.0
}

fn check(ask: &Ask, answer: &Answer) -> Result<bool> {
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
