//! Names the layer at which an MCP server or call fails, whatever language either side is in.

pub mod doctor;
pub mod explain;
mod protocol;
pub mod replay;
mod status;
pub mod tap;
mod text;
pub mod trace;

pub use status::Status;
