//! The host through its public API.
