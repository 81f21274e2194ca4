//! Carrying messages: what every transport shares, and stdio as a server and as a client.

mod child;
pub(crate) mod exchange;
pub(crate) mod frontend;
mod lines;
pub(crate) mod link;
pub(crate) mod multiplexer;
pub(crate) mod pace;
mod replies;
mod standard_streams;
mod stdio;
mod stream_link;
mod write_queue;

pub(crate) use child::describe_exit;
pub use child::{Pipes, Process, Program};
pub use frontend::Frontend;
pub(crate) use stream_link::over_streams;
