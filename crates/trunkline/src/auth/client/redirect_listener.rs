//! Listens on loopback for the browser's redirect back from the authorization server.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use antidote::Mutex;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::{StatusCode, Uri};
use tokio::net::{TcpListener, TcpStream};
use url::{Host, Url, form_urlencoded};

use super::auth_error;
use crate::http::server::http1::serve_once;
use crate::{Error, Result};

const DEFAULT_REDIRECT_URI: &str = "http://127.0.0.1:0/callback";
/// Browsers open spare connections, and send nothing on them.
const MAX_CONNECTIONS: usize = 32;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

type QueryParameters = HashMap<String, String>;

pub(super) struct RedirectListener {
    listener: TcpListener,
    pub(super) uri: String,
}

impl RedirectListener {
    pub(super) async fn bind(uri: Option<&str>) -> Result<Self> {
        let written = uri.unwrap_or(DEFAULT_REDIRECT_URI);
        let invalid = || {
            let help = "give an http URL on loopback, such as http://127.0.0.1:8976/callback";
            auth_error(format!("{written:?} can't be the redirect URI"), help)
        };
        let mut url =
            Url::parse(written).ok().filter(|it| it.scheme() == "http").ok_or_else(invalid)?;
        let ip: IpAddr = match url.host() {
            Some(Host::Domain("localhost")) => Ipv4Addr::LOCALHOST.into(),
            Some(Host::Ipv4(ip)) if ip.is_loopback() => ip.into(),
            Some(Host::Ipv6(ip)) if ip.is_loopback() => ip.into(),
            _ => return Err(invalid()),
        };
        let bind_failed = |error| {
            let help = "close whatever uses that port, or give another redirect URI";
            auth_error(format!("can't wait for the browser at {written}: {error}"), help)
        };
        let port = url.port().unwrap_or(80);
        let listener = TcpListener::bind((ip, port)).await.map_err(bind_failed)?;
        if port != 0 {
            return Ok(Self { listener, uri: written.into() });
        }
        let _has_a_host = url.set_port(Some(listener.local_addr().map_err(bind_failed)?.port()));
        Ok(Self { listener, uri: url.into() })
    }

    /// The parameters of the first request that carries `state`. Any page can make a browser call
    /// this port, so other requests don't end the wait.
    pub(super) async fn answer(self, state: &str) -> Result<QueryParameters> {
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    let broken = |error| Error::transport(format!("the browser can't connect: {error}"));
                    connections.push(serve(accepted.map_err(broken)?.0, state));
                }
                Some(served) = connections.next() => if let Some(answer) = served {
                    return Ok(answer);
                },
            }
        }
    }
}

async fn serve(socket: TcpStream, state: &str) -> Option<QueryParameters> {
    let found = Mutex::new(None);
    let respond = |uri: &Uri| {
        let query = uri.query().unwrap_or_default();
        let answer: QueryParameters =
            form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        if answer.get("state").is_none_or(|it| it != state) {
            let text = "This is not the answer to the login that is under way.\n";
            return (StatusCode::BAD_REQUEST, text);
        }
        *found.lock() = Some(answer);
        (StatusCode::OK, "You can close this page. The program that opened it shows the result.\n")
    };
    let _only_the_request_counts =
        tokio::time::timeout(REQUEST_TIMEOUT, serve_once(socket, respond)).await;
    found.lock().take()
}
