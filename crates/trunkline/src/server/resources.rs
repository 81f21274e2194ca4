//! Resources: adding one or a family of them, and reading.

use super::dispatch::Dispatcher;
use super::handler::Erased;
use super::registry::Offering;
use super::template::Template;
use super::{Handler, Offerings};
use crate::endpoint::Caller;
use crate::model::{Freshness, List, Resource, ResourceTemplate};
use crate::wire::{Object, Reply, Request};
use crate::{Error, Result};

impl Offerings {
    /// Adds a resource. It fails if the URI is taken.
    pub fn add_resource<I>(
        &self,
        resource: Resource,
        handler: impl Handler<I, Resource>,
    ) -> Result<()> {
        let handler = handler.erase();
        require_variables(&resource.uri(), &handler, |_| false)?;
        self.insert(List::Resources, Offering::with_text_arguments(resource.0, handler)?)
    }

    /// Adds a family of resources. It fails if the template is taken or can't be matched.
    pub fn add_resource_template<I>(
        &self,
        template: ResourceTemplate,
        handler: impl Handler<I, Resource>,
    ) -> Result<()> {
        let parsed = Template::parse(&template.uri_template())?;
        let handler = handler.erase();
        require_variables(&template.uri_template(), &handler, |name| parsed.has_variable(name))?;
        let offering = Offering::with_text_arguments(template.0, handler)?;
        self.insert(List::Templates, Offering { template: Some(parsed), ..offering })
    }
}

/// A handler that requires an argument which the URI can't supply would fail every read.
fn require_variables(uri: &str, handler: &Erased, has: impl Fn(&str) -> bool) -> Result<()> {
    let required =
        handler.signature.input.as_ref().and_then(|schema| schema["required"].as_array());
    match required.into_iter().flatten().filter_map(|name| name.as_str()).find(|name| !has(name)) {
        None => Ok(()),
        Some(name) => Err(Error::protocol(format!(
            "the handler of {uri:?} takes `{name}`: give it a URI template with {{{name}}}"
        ))),
    }
}

impl Dispatcher {
    pub(super) async fn read_resource(&self, request: Request, caller: Caller) -> Result<Reply> {
        let (uri, offerings) = (request.name(), &self.server.offerings);
        let listed = offerings.get(List::Resources, uri).map(|offering| (offering, Object::new()));
        let found = listed.or_else(|| {
            offerings.find_map(List::Templates, |offering| {
                Some((offering.clone(), offering.template.as_ref()?.variables(uri)?))
            })
        });
        let (offering, variables) =
            found.ok_or_else(|| Error::unknown_name(request.method(), uri))?;
        let mut reply = self.run_with_text(&offering, &request, caller, &variables).await?;
        if reply.is_complete() {
            reply.edit_each("contents", |contents| {
                contents.insert_default("uri", uri);
                if let Some(mime_type) = offering.definition.get("mimeType") {
                    contents.insert_default("mimeType", mime_type.clone());
                }
                true
            });
            Freshness::of(&reply).unwrap_or(Freshness::NONE).stamp(&mut reply);
        }
        Ok(reply)
    }
}
