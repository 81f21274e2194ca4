//! Async functions as handlers, whatever their arguments.

use std::any::TypeId;

use serde_json::Value;

use super::extract::Input;
use super::{Extract, Output, ToolResult};
use crate::endpoint::BoxFuture;
use crate::wire::Reply;

/// An async function that can answer for a `For`: a tool, a resource, a prompt or a completion.
///
/// It takes up to four arguments that implement [`Extract`], and returns an [`Output`].
#[diagnostic::on_unimplemented(
    message = "this is not a handler for a `{For}`",
    note = "a handler is an async function of up to four of `Args<T>`, `State<T>`, `Context`, `Offerings` and `Request`",
    note = "it returns something that implements `Output<{For}>`, and its future is `Send`"
)]
pub trait Handler<Inputs, For>: Send + Sync + 'static {
    #[doc(hidden)]
    fn erase(self) -> Erased;
}

type Start =
    dyn Fn(&mut Input<'_>) -> ToolResult<BoxFuture<'static, ToolResult<Reply>>> + Send + Sync;

/// A type-erased handler, with what its types declared.
#[expect(missing_debug_implementations, reason = "not nameable outside the crate")]
pub struct Erased {
    pub(super) signature: Signature,
    pub(super) start: Box<Start>,
}

#[derive(Debug, Default)]
pub struct Signature {
    pub(super) input: Option<Value>,
    pub(super) output: Option<Value>,
    pub(super) states: Vec<(TypeId, &'static str)>,
    pub(super) takes_context: bool,
    pub(super) takes_request: bool,
}

macro_rules! handler {
    ($($argument:ident),*) => {
        impl<F, Fut, For, $($argument),*> Handler<($($argument,)*), For> for F
        where
            F: Fn($($argument),*) -> Fut + Send + Sync + 'static,
            Fut: Future<Output: Output<For>> + Send + 'static,
            $($argument: Extract,)*
        {
            #[allow(unused_mut, unused_variables, reason = "a handler may take no arguments")]
            fn erase(self) -> Erased {
                let mut signature = Signature { output: Fut::Output::schema(), ..Signature::default() };
                $($argument::describe(&mut signature);)*
                let start: Box<Start> = Box::new(move |input| {
                    let running = self($($argument::extract(input)?),*);
                    Ok(Box::pin(async move { running.await.into_reply() }))
                });
                Erased { signature, start }
            }
        }
    };
}

handler!();
handler!(A);
handler!(A, B);
handler!(A, B, C);
handler!(A, B, C, D);
