//! The sessions of legacy clients, and those that the gateway keeps for them at a legacy server.

mod client;
mod kept_roots;
mod lists;
mod locks;
mod roots;
mod server;
mod state;

use serde_json::json;
use trunkline::client::Target;
use trunkline::endpoint::Principal;
use trunkline::http::{Rejection, Service, bearer_token};
use trunkline_gateway::Gateway;

use self::client::Client;
use self::server::{Behaviour, Stateful};
use crate::config_machine::Machine;
use crate::user::{start_settled, stdio};

struct Setup {
    server: Stateful,
    gateway: Gateway,
    service: Service,
    _machine: Machine,
}

impl Setup {
    /// `settings` go on from the server's table. Its tools keep their names in the catalog.
    async fn new(behaviour: Behaviour, settings: &str) -> Self {
        let (server, machine) = (Stateful::new(behaviour).await, Machine::new(&[]));
        let file = format!("{}prefix = ''\n{settings}", server.entry());
        let gateway = start_settled(machine.load("trunkline.toml", file)).await;
        Self { service: signing_in(&gateway, None), server, gateway, _machine: machine }
    }

    fn serving_it_alone(mut self, is_alone: bool) -> Self {
        self.service = signing_in(&self.gateway, is_alone.then_some("s"));
        self
    }

    fn on_stdio(&self, view: Option<&str>) -> Target {
        let (input, output) = tokio::io::split(stdio(&self.gateway, view));
        Target::streams(input, output)
    }

    async fn client(&self, user: &str) -> Client {
        Client::open(&self.service, user, json!({})).await
    }

    async fn client_in(&self, folder: &str) -> Client {
        let capabilities = json!({ "roots": { "listChanged": true } });
        let mut client = Client::open(&self.service, "ann", capabilities).await;
        client.roots = client::roots(folder);
        client
    }
}

fn signing_in(gateway: &Gateway, server: Option<&str>) -> Service {
    gateway.frontend(server).unwrap().into_http().authenticator(|request: &http::request::Parts| {
        let name = bearer_token(request).ok_or_else(|| Rejection::unauthorized("Who?"))?;
        Ok(Principal::new(name, []))
    })
}
