//! One client on stdio, which may open a legacy session at any time.

use std::sync::Arc;

use super::handshake::Handshake;
use super::session::{Session, no_batches};
use crate::endpoint::{Call, ClientSession, Principal};
use crate::legacy::{self, Era, INITIALIZE, INITIALIZED, PING};
use crate::transport::exchange::{ClientCalls, Exchange, Responses};
use crate::wire::{Id, Malformed, Message, Reply, Request, method};
use crate::{Error, Frontend, Result};

pub(crate) struct StdioClient {
    pub(crate) frontend: Arc<Frontend>,
    pub(crate) principal: Principal,
    pub(crate) running: ClientCalls,
    session: Option<Session>,
}

impl StdioClient {
    pub(crate) fn new(frontend: Frontend, principal: Principal) -> Self {
        let (frontend, principal) = (Arc::new(frontend), principal.on_new_connection());
        Self { frontend, principal, running: ClientCalls::default(), session: None }
    }

    /// Whether this is a modern request, which is answered outside any session.
    pub(crate) fn is_modern(&self, request: &Request) -> bool {
        let in_session = || self.session.is_some() || request.method() == INITIALIZE;
        match (self.frontend.era, &request.meta.version) {
            (Era::Legacy, _) => false,
            (_, Some(version)) => !(in_session() && legacy::is_legacy_version(version)),
            (Era::Auto, None) if request.method() == PING => false,
            (_, None) => !in_session(),
        }
    }

    /// Takes every message that isn't a modern request.
    pub(crate) fn receive(&mut self, message: Result<Message, Malformed>) -> Option<Responses> {
        match (message, &self.session) {
            (Ok(Message::Request(id, request)), _) if request.method() == INITIALIZE => {
                self.initialize(id, request)
            }
            (Ok(Message::Notification(it)), Some(session)) if it.method() == INITIALIZED => {
                Some(session.stream())
            }
            (message, Some(session)) => session.receive(message),
            (message, None) => self.outside_session(message).map(Responses::One),
        }
    }

    /// Ends the session, which fails whatever waits for the client.
    pub(crate) fn end(&mut self) {
        if let Some(session) = self.session.take() {
            session.end();
        }
    }

    fn initialize(&mut self, id: Id, request: Request) -> Option<Responses> {
        let session = Handshake::read(request.params(), self.frontend.era).and_then(|handshake| {
            let (client, running) = (Some(ClientSession::new()), self.running.clone());
            Session::new(&self.frontend, handshake, client, &self.principal, running)
        });
        match session {
            Ok(session) => {
                self.end();
                self.session.insert(session).receive(Ok(Message::Request(id, request)))
            }
            Err(error) => Some(Responses::One(Exchange::refused(Some(id), error))),
        }
    }

    fn outside_session(&self, message: Result<Message, Malformed>) -> Option<Exchange> {
        let (id, error) = match message {
            Ok(Message::Request(id, request)) => match request.method() {
                PING => {
                    let pong = |_| Call::settled(Ok(Reply::default()));
                    return Some(Exchange::new(id, request, pong));
                }
                method::DISCOVER => (Some(id), Error::unknown_method(method::DISCOVER)),
                _ => (Some(id), Error::invalid_request("This server needs initialize first")),
            },
            Ok(Message::Notification(notification)) => {
                self.running.on_notification(&notification);
                return None;
            }
            Ok(Message::Response(..)) | Err(Malformed { is_response: true, .. }) => return None,
            Ok(Message::Batch(_)) => (None, no_batches()),
            Err(malformed) => (malformed.id, malformed.error),
        };
        Some(Exchange::refused(id, error))
    }
}
