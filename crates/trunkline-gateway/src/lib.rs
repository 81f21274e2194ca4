//! Any MCP servers behind one endpoint.
