//! Any MCP servers behind one endpoint.

pub mod config;
