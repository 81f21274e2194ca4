//! What a server sends back, in the catalog's names.

use trunkline::model::Change;
use trunkline::wire::{Notification, Object, Raw, Reply, code};
use trunkline::{Error, Result};

use super::route::{Route, Target};
use super::{Naming, uri};

impl Route {
    pub(crate) fn rename(&self, result: Result<Reply>) -> Result<Reply> {
        match (self.naming, result) {
            (Naming::Prefixed, Ok(mut reply)) if !reply.needs_input() => {
                self.qualify(&mut reply);
                Ok(reply)
            }
            (Naming::Prefixed, Err(error)) => self.map_error(error),
            (_, result) => result,
        }
    }

    fn qualify(&self, reply: &mut Reply) {
        let (server, original) = (self.server.name(), self.request.name());
        match &self.target {
            Target::Tool(_) | Target::Prompt(_) => uri::qualify_in_result(server, reply),
            Target::Resource(asked) => reply.edit_each("contents", |contents| {
                let name = |uri: &str| {
                    if uri == original { asked.clone() } else { uri::qualify(server, uri) }
                };
                uri::rename(contents, name)
            }),
            Target::Completion(_) | Target::Extension => {}
        }
    }

    fn map_error(&self, error: Error) -> Result<Reply> {
        let data = error.data().and_then(Raw::object).filter(|data| data.get("uri").is_some());
        match (&self.target, error.code(), data) {
            // The catalog declares completions for all its servers, so one without any has none to give.
            (Target::Completion(_), Some(code::METHOD_NOT_FOUND), _) => {
                let nothing = Object::new().with("values", Raw::from_iter(Vec::<Raw>::new()));
                Ok(Reply::complete(Object::new().with("completion", nothing)))
            }
            (Target::Resource(asked), _, Some(data)) => {
                Err(error.with_data(data.with("uri", asked.as_str())))
            }
            _ => Err(error),
        }
    }
}

impl Naming {
    pub(crate) fn rename_in(self, mut notification: Notification, server: &str) -> Notification {
        if self == Self::Prefixed && matches!(Change::of(&notification), Some(Change::Resource(_)))
        {
            uri::rename(notification.params_mut(), |uri| uri::qualify(server, uri));
        }
        notification
    }
}
