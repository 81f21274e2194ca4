//! What a handler can take as its arguments.

use std::any::{Any, TypeId, type_name};
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::dispatch::Dispatcher;
use super::handler::{Erased, Signature};
use super::rounds::Rounds;
use super::{Context, Offerings, ToolError, ToolResult};
use crate::endpoint::Caller;
use crate::wire::{Raw, Request, excerpt};
use crate::{Error, Result, schema};

/// A type that a handler can take: [`Args`], [`State`], [`Context`], [`Offerings`] or [`Request`].
///
/// A handler that takes the [`Request`] manages `requestState` itself: it reads
/// [`Request::answers`] and [`Request::state`], and returns
/// [`Reply::input_required`](crate::wire::Reply::input_required).
///
/// It is sealed: its hidden methods take types that only this crate can name.
pub trait Extract: Sized {
    #[doc(hidden)]
    fn describe(_: &mut Signature) {}

    #[doc(hidden)]
    fn extract(input: &mut Input<'_>) -> ToolResult<Self>;
}

#[expect(missing_debug_implementations, reason = "not nameable outside the crate")]
pub struct Input<'a> {
    pub(super) dispatcher: &'a Dispatcher,
    pub(super) request: &'a Request,
    pub(super) caller: &'a Caller,
    pub(super) arguments: &'a Raw,
    pub(super) rounds: Option<Arc<Rounds>>,
}

/// The call's arguments, already checked against the schema.
///
/// The schema comes from `T`, with its doc comments as descriptions. For a schema made at run time,
/// take `Args<serde_json::Value>` and set it with
/// [`Tool::with_input_schema`](crate::Tool::with_input_schema).
#[derive(Debug, Clone, Copy)]
pub struct Args<T>(pub T);

impl<T: DeserializeOwned + JsonSchema> Extract for Args<T> {
    fn describe(signature: &mut Signature) {
        signature.input = Some(schema::derive::input::<T>());
    }

    fn extract(input: &mut Input<'_>) -> ToolResult<Self> {
        decode(input.arguments).map(Self).map_err(ToolError::invalid_arguments)
    }
}

/// Decodes a value that fits `T`'s schema. The type may still refuse it, as an IP address refuses
/// other text, and then the error names the field.
pub(super) fn decode<T: DeserializeOwned>(value: &Raw) -> Result<T, String> {
    value.decode_large().map_or_else(|| serde_json::from_str(value.json()), Ok).or_else(|_| {
        let mut value: Value = value.decode().map_err(|error| error.to_string())?;
        make_integers(&mut value);
        serde_path_to_error::deserialize(value).map_err(|error| {
            let fault = match error.path().iter().next() {
                Some(_) => format!("`{}`: {}", error.path(), error.inner()),
                None => error.inner().to_string(),
            };
            excerpt(&fault).into_owned()
        })
    })
}

/// JSON Schema counts `3.0` as an integer, and serde doesn't.
fn make_integers(value: &mut Value) {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_integers),
        Value::Object(members) => members.values_mut().for_each(make_integers),
        _ => {
            if let Some(number) = value.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < EXACT)
            {
                *value = (number as i64).into();
            }
        }
    }
}

/// A value that was given to [`Server::state`](super::Server::state).
#[derive(Debug)]
pub struct State<T>(pub Arc<T>);

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Send + Sync + 'static> Extract for State<T> {
    fn describe(signature: &mut Signature) {
        signature.states.push((TypeId::of::<T>(), type_name::<T>()));
    }

    fn extract(input: &mut Input<'_>) -> ToolResult<Self> {
        let state = input.dispatcher.server.states.0.get(&TypeId::of::<T>());
        let state = state.and_then(|state| state.clone().downcast().ok());
        state.map(Self).ok_or_else(|| missing_state(input.request.name(), type_name::<T>()).into())
    }
}

impl Extract for Context {
    fn describe(signature: &mut Signature) {
        signature.takes_context = true;
    }

    fn extract(input: &mut Input<'_>) -> ToolResult<Self> {
        let rounds = input.rounds.clone().ok_or("a context was not prepared")?;
        Ok(Self { caller: input.caller.clone(), meta: input.request.meta.clone(), rounds })
    }
}

impl Extract for Offerings {
    fn extract(input: &mut Input<'_>) -> ToolResult<Self> {
        Ok(input.dispatcher.server.offerings.clone())
    }
}

impl Extract for Request {
    fn describe(signature: &mut Signature) {
        signature.takes_request = true;
    }

    fn extract(input: &mut Input<'_>) -> ToolResult<Self> {
        Ok(input.request.clone())
    }
}

#[derive(Default)]
pub(super) struct States(HashMap<TypeId, Arc<dyn Any + Send + Sync>>);

impl States {
    pub(super) fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        self.0.insert(TypeId::of::<T>(), Arc::new(value));
    }

    pub(super) fn require(&self, name: &str, handler: &Erased) -> Result<()> {
        let missing = handler.signature.states.iter().find(|(id, _)| !self.0.contains_key(id));
        missing.map_or(Ok(()), |(_, state)| Err(missing_state(name, state)))
    }
}

fn missing_state(name: &str, state: &str) -> Error {
    Error::protocol(format!("{name} takes a State<{state}>: give the server one with `.state(…)`"))
}
