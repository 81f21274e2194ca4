//! `initialize` from the server's side: what the client declared, and the result that it gets.

use crate::legacy::{self, Era, NEWEST};
use crate::model::{Capabilities, Discovery};
use crate::transport::frontend::unsupported_version;
use crate::wire::{Object, Raw, Reply, excerpt};
use crate::{Error, Result};

/// A session id holds the capabilities, and has to fit in a header.
const MAX_CAPABILITIES_SIZE: usize = 4096;
/// Never offered, since a legacy client would take its results for complete ones.
const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

#[derive(Debug)]
pub(super) struct Handshake {
    pub(super) version: &'static str,
    pub(super) capabilities: Capabilities,
    pub(super) client: Option<Raw>,
}

impl Handshake {
    /// Reads the parameters of `initialize`, for a server of this era.
    pub(super) fn read(params: &Object, era: Era) -> Result<Self> {
        let offered = params.text("protocolVersion").ok_or_else(|| {
            Error::invalid_params("initialize needs params.protocolVersion, a string")
        })?;
        if era == Era::Modern {
            return Err(unsupported_version(&offered));
        }
        let mut capabilities = without_tasks(params.object("capabilities").unwrap_or_default());
        if capabilities.get("roots").is_some_and(Raw::is_object) {
            capabilities.insert("roots", Raw::EMPTY_OBJECT);
        }
        if capabilities.size() > MAX_CAPABILITIES_SIZE {
            return Err(Error::invalid_params(format!(
                "params.capabilities is longer than the limit of {MAX_CAPABILITIES_SIZE} bytes"
            )));
        }
        Ok(Self {
            version: legacy::known(&offered).unwrap_or(NEWEST),
            capabilities: capabilities.into(),
            client: params.object("clientInfo").map(|info| name_and_version(&info).into()),
        })
    }

    /// Parameters from which [`Handshake::read`] restores this.
    #[cfg(feature = "http")]
    pub(super) fn to_params(&self) -> Object {
        Object::new()
            .with("protocolVersion", self.version)
            .with("capabilities", self.capabilities.0.clone())
            .with("clientInfo", self.client.clone().unwrap_or(Raw::NULL))
    }

    pub(super) fn answer(&self, discovery: &Discovery) -> Reply {
        let mut info = discovery.info();
        info.insert_default("name", "");
        info.insert_default("version", "");
        let mut result = Object::new()
            .with("protocolVersion", self.version)
            .with("capabilities", without_tasks(discovery.capabilities()))
            .with("serverInfo", info);
        if let Some(instructions) = discovery.get("instructions") {
            result.insert("instructions", instructions.clone());
        }
        Reply(result)
    }
}

fn without_tasks(mut capabilities: Object) -> Object {
    capabilities.remove("tasks");
    capabilities.edit("extensions", |extensions| drop(extensions.remove(TASKS_EXTENSION)));
    capabilities
}

fn name_and_version(info: &Object) -> Object {
    let shortened = |key| excerpt(&info.text(key).unwrap_or_default()).into_owned();
    ["name", "version"].into_iter().map(|key| (key, shortened(key))).collect()
}
