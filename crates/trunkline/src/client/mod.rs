//! Calling a server of any revision.

mod connection;
mod connector;
mod listing;
mod target;

pub use connection::Connection;
pub use connector::Connector;
pub use listing::Listing;
pub use target::Target;
