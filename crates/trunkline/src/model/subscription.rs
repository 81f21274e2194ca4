//! The changes that a server announces, and the filter with which a client subscribes to them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::wire::{Notification, Object, Raw, Request, method};
use crate::{Error, Result};

/// Something that changed on a server.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Change {
    /// The list of tools.
    Tools,
    /// The list of prompts.
    Prompts,
    /// The list of resources or of their templates.
    Resources,
    /// The contents of the resource with this URI.
    Resource(String),
}

impl Change {
    /// The change that a notification announces.
    pub fn of(notification: &Notification) -> Option<Self> {
        match notification.method() {
            method::TOOLS_CHANGED => Some(Self::Tools),
            method::PROMPTS_CHANGED => Some(Self::Prompts),
            method::RESOURCES_CHANGED => Some(Self::Resources),
            method::RESOURCE_UPDATED => {
                Some(Self::Resource(notification.params.text("uri")?.into()))
            }
            _ => None,
        }
    }
}

impl From<Change> for Notification {
    fn from(change: Change) -> Self {
        match change {
            Change::Tools => Self::new(method::TOOLS_CHANGED, Object::new()),
            Change::Prompts => Self::new(method::PROMPTS_CHANGED, Object::new()),
            Change::Resources => Self::new(method::RESOURCES_CHANGED, Object::new()),
            Change::Resource(uri) => {
                Self::new(method::RESOURCE_UPDATED, Object::new().with("uri", uri))
            }
        }
    }
}

/// The changes that a subscription carries.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Filter {
    /// Changes to the list of tools.
    #[serde(rename = "toolsListChanged", skip_serializing_if = "std::ops::Not::not")]
    pub tools: bool,
    /// Changes to the list of prompts.
    #[serde(rename = "promptsListChanged", skip_serializing_if = "std::ops::Not::not")]
    pub prompts: bool,
    /// Changes to the list of resources.
    #[serde(rename = "resourcesListChanged", skip_serializing_if = "std::ops::Not::not")]
    pub resources: bool,
    /// Changes to the contents of these resources.
    #[serde(rename = "resourceSubscriptions", skip_serializing_if = "BTreeSet::is_empty")]
    pub uris: BTreeSet<String>,
}

impl Filter {
    /// Changes to every list.
    pub fn lists() -> Self {
        Self { tools: true, prompts: true, resources: true, uris: BTreeSet::new() }
    }

    /// Also changes to this resource.
    #[must_use]
    pub fn with_resource(mut self, uri: impl Into<String>) -> Self {
        self.uris.insert(uri.into());
        self
    }

    /// The filter in the parameters of a `subscriptions/listen` or of its acknowledgement.
    pub fn of(params: &Object) -> Result<Self> {
        let filter = params.get("notifications").filter(|filter| filter.is_object());
        filter.and_then(|filter| filter.decode().ok()).ok_or_else(|| {
            Error::invalid_params(
                "params.notifications must be an object such as {\"toolsListChanged\": true}",
            )
        })
    }

    /// Whether it matches no change.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether a subscriber should get this change. A URI also matches the resources below it.
    pub fn matches(&self, change: &Change) -> bool {
        match change {
            Change::Tools => self.tools,
            Change::Prompts => self.prompts,
            Change::Resources => self.resources,
            Change::Resource(uri) => {
                let mut parents =
                    uri.match_indices('/').flat_map(|(at, _)| [&uri[..at], &uri[..=at]]);
                self.uris.contains(uri) || parents.any(|parent| self.uris.contains(parent))
            }
        }
    }

    /// The `subscriptions/listen` request for these changes.
    pub fn request(&self) -> Request {
        Request::new(method::LISTEN, self.params())
    }

    /// The notification that a server sends first, to confirm a subscription to these changes.
    pub fn acknowledgement(&self) -> Notification {
        Notification::new(method::ACKNOWLEDGED, self.params())
    }

    fn params(&self) -> Object {
        Object::new().with("notifications", Raw::of(self).unwrap_or(Raw::EMPTY_OBJECT))
    }
}
