//! Values on the command line that more than one command takes.

use std::net::SocketAddr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use trunkline::Era;
use trunkline_gateway::config::parse_listen;

pub(crate) fn era() -> impl TypedValueParser<Value = Era> {
    PossibleValuesParser::new(["auto", "modern", "legacy"])
        .try_map(|name| serde_json::from_value::<Era>(name.into()))
}

pub(crate) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    parse_listen(text).ok_or("write IP:PORT, such as 127.0.0.1:8750")
}
