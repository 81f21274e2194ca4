//! One stdio client, who may open a session at any time.

use std::sync::Arc;

use super::Session;
use super::hello::Hello;
use crate::endpoint::{Call, ClientSession, Principal};
use crate::legacy::{self, Era, INITIALIZE, INITIALIZED, PING};
use crate::transport::exchange::{Answers, Exchange, Running};
use crate::wire::{Id, Malformed, Message, Reply, Request, method};
use crate::{Error, Frontend, Result};

pub(crate) struct Conversation {
    frontend: Arc<Frontend>,
    principal: Principal,
    running: Running,
    session: Option<Session>,
}

impl Conversation {
    pub(crate) fn new(frontend: Arc<Frontend>, principal: Principal, running: Running) -> Self {
        Self { frontend, principal, running, session: None }
    }

    /// Whether this is a modern request, to be answered without regard to any session.
    pub(crate) fn stands_alone(&self, request: &Request) -> bool {
        let in_session = || self.session.is_some() || request.method() == INITIALIZE;
        match (self.frontend.era, &request.meta.version) {
            (Era::Legacy, _) => false,
            (_, Some(version)) => !(in_session() && legacy::is_older(version)),
            (Era::Auto, None) if request.method() == PING => false,
            (_, None) => !in_session(),
        }
    }

    /// Takes every message that doesn't stand alone.
    pub(crate) fn receive(&mut self, message: Result<Message, Malformed>) -> Option<Answers> {
        match (message, &self.session) {
            (Ok(Message::Request(id, request)), _) if request.method() == INITIALIZE => {
                self.initialize(id, request)
            }
            (Ok(Message::Notification(it)), Some(session)) if it.method() == INITIALIZED => {
                Some(session.stream())
            }
            (message, Some(session)) => session.receive(message),
            (message, None) => self.outside_session(message).map(Answers::One),
        }
    }

    /// The client is gone: nothing that waits for it can finish.
    pub(crate) fn end(&mut self) {
        if let Some(session) = self.session.take() {
            session.end();
        }
    }

    fn initialize(&mut self, id: Id, request: Request) -> Option<Answers> {
        let session = Hello::read(request.params(), self.frontend.era).and_then(|hello| {
            let (principal, running) = (self.principal.clone(), self.running.clone());
            Session::new(
                self.frontend.clone(),
                hello,
                Some(ClientSession::new()),
                principal,
                running,
            )
        });
        match session {
            Ok(session) => {
                self.end();
                self.session.insert(session).receive(Ok(Message::Request(id, request)))
            }
            Err(error) => Some(Answers::One(Exchange::refused(Some(id), error))),
        }
    }

    fn outside_session(&self, message: Result<Message, Malformed>) -> Option<Exchange> {
        let (id, error) = match message {
            Ok(Message::Request(id, request)) => match request.method() {
                PING => {
                    return Some(Exchange::new(id, request, |_| {
                        Call::settled(Ok(Reply::default()))
                    }));
                }
                method::DISCOVER => (Some(id), Error::unknown_method(method::DISCOVER)),
                _ => (Some(id), Error::invalid_request("This server needs initialize first")),
            },
            Ok(Message::Notification(notification)) => {
                self.running.heed(&notification);
                return None;
            }
            Ok(Message::Response(..)) | Err(Malformed { is_response: true, .. }) => return None,
            Ok(Message::Batch(_)) => (None, super::session::no_batches()),
            Err(malformed) => (malformed.id, malformed.error),
        };
        Some(Exchange::refused(id, error))
    }
}
