//! Passing each ask (elicitation, sampling or roots) to the handler registered for its kind.

use std::sync::Arc;

use crate::endpoint::BoxFuture;
use crate::model::{Answer, Ask, AskKind, Capabilities};
use crate::wire::{Object, Raw};
use crate::{Error, Outcome, Result};

pub(super) type AskHandler = Arc<dyn Fn(Ask) -> BoxFuture<'static, Result<Answer>> + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct AskHandlers(Vec<(AskKind, AskHandler)>);

impl AskHandlers {
    pub(super) fn add(&mut self, kinds: &[AskKind], handler: AskHandler) {
        self.0.retain(|(kind, _)| !kinds.contains(kind));
        self.0.extend(kinds.iter().map(|kind| (*kind, handler.clone())));
    }

    pub(super) fn capabilities(&self) -> Capabilities {
        Capabilities::answering(&self.0.iter().map(|(kind, _)| *kind).collect::<Vec<_>>())
    }

    /// `instead` is a handler for this call alone, which takes precedence.
    pub(super) async fn answer(&self, ask: Ask, instead: Option<&AskHandler>) -> Result<Answer> {
        let named = self.0.iter().find(|(kind, _)| *kind == ask.kind());
        let Some(handler) = instead.or(named.map(|(_, handler)| handler)) else {
            let message =
                format!("the server made a {} ask, and nothing answers those", ask.kind());
            return Err(Error::new(Outcome::InputRequired, message)
                .with_detail("help", "name that kind in `on_ask`"));
        };
        let fields = ask.schema().and_then(|schema| schema.object()?.object("properties"));
        let answer = handler(ask).await?;
        Ok(match fields {
            Some(fields) if answer.is_accepted() => with_defaults(answer, &fields),
            _ => answer,
        })
    }
}

fn with_defaults(answer: Answer, fields: &Object) -> Answer {
    let Some(mut content) = answer.content().map_or(Some(Object::new()), Raw::object) else {
        return answer;
    };
    for (name, field) in fields.iter() {
        let default = field.object().and_then(|mut field| field.remove("default"));
        if let Some(default) = default.filter(|it| *it != Raw::NULL && content.get(name).is_none())
        {
            content.insert(name.to_owned(), default);
        }
    }
    answer.with("content", content)
}
