//! Opens a connection to a server: TCP, then a proxy and TLS where they apply.

use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;

use antidote::Mutex;
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::client::Resumption;
use rustls::pki_types::{ServerName, TrustAnchor};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tower_service::Service;
use url::{Host, Url};

use super::resolver::Resolver;
use super::{Address, AddressSpace};
use crate::endpoint::BoxFuture;
use crate::http::BoxError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The idle time before TCP probes the other end. A subscription can be idle for days.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);
/// Room for the tickets of a server and its proxy.
const TLS_TICKETS: usize = 32;

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs();
    for error in &found.errors {
        tracing::warn!("some trusted certificates couldn't be read: {error}");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    roots
});

/// For every server that trusts only the system's roots.
static SYSTEM_TLS: LazyLock<Result<ClientConfig, rustls::Error>> =
    LazyLock::new(|| tls_config(&[]));

pub(super) type Socket = TokioIo<Box<dyn Duplex>>;

pub(super) trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

/// How to connect to one origin: directly or through a proxy.
pub(super) struct Route {
    origin: Uri,
    proxy: Option<Intercept>,
    direct: DirectConnector,
}

/// Connects to a URI's host, with TLS if its scheme says so.
#[derive(Clone)]
struct DirectConnector {
    tcp: HttpConnector<Resolver>,
    /// Absent where no hop has TLS, which saves reading the system's roots.
    tls: Option<TlsConnector>,
    /// The farthest address space that any connection has reached.
    farthest: Arc<Mutex<AddressSpace>>,
}

impl Route {
    pub(super) fn new(address: &Address) -> Result<Self, BoxError> {
        let origin: Uri = address.url.origin().ascii_serialization().parse()?;
        let proxy = match &address.proxy {
            Some(proxy) => {
                let matcher = Matcher::builder().all(proxy.as_str()).build();
                Some(matcher.intercept(&origin).ok_or("the proxy's URL can't be used")?)
            }
            None if address.is_direct || is_loopback(&address.url) || exempts_every_host() => None,
            None => Matcher::from_env().intercept(&origin),
        };
        let via = proxy.as_ref().map(Intercept::uri);
        if via.is_some_and(|via| !matches!(via.scheme_str(), Some("http" | "https"))) {
            return Err("a SOCKS proxy can't be used; set HTTPS_PROXY to an HTTP proxy, or name the host in NO_PROXY".into());
        }
        // A proxy is the operator's choice, and looks the origin's name up itself.
        let nearest = if proxy.is_some() { AddressSpace::Loopback } else { address.nearest };
        let mut tcp = HttpConnector::new_with_resolver(Resolver::new(nearest));
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        let needs_tls = is_secure(&origin) || via.is_some_and(is_secure);
        let tls = needs_tls.then(|| tls_connector(&address.roots)).transpose()?;
        Ok(Self { origin, proxy, direct: DirectConnector { tcp, tls, farthest: Arc::default() } })
    }

    pub(super) async fn open(&self) -> Result<Socket, BoxError> {
        let timed_out = |_| format!("no connection within {} seconds", CONNECT_TIMEOUT.as_secs());
        // Boxed, or every request's future would carry room for a TLS handshake.
        Box::pin(crate::time::timeout(CONNECT_TIMEOUT, self.connect())).await.map_err(timed_out)?
    }

    /// The address space of the origin at `url`. Behind a proxy, only the URL's text can tell.
    #[cfg(feature = "auth")]
    pub(super) fn address_space(&self, url: &Url) -> AddressSpace {
        match self.proxy {
            Some(_) => AddressSpace::of_literal(url).unwrap_or(AddressSpace::Public),
            None => *self.direct.farthest.lock(),
        }
    }

    /// The proxy's URL, which has no password in it.
    pub(super) fn proxy(&self) -> Option<&Uri> {
        self.proxy.as_ref().map(Intercept::uri)
    }

    /// Whether a proxy reads the requests, which must then name the whole URL.
    pub(super) fn is_forwarded(&self) -> bool {
        self.proxy.is_some() && !is_secure(&self.origin)
    }

    /// The proxy's credential, unless the requests pass through a tunnel to the server.
    pub(super) fn forwarding_credential(&self) -> Option<&HeaderValue> {
        self.proxy.as_ref().filter(|_| self.is_forwarded())?.basic_auth()
    }

    async fn connect(&self) -> Result<Socket, BoxError> {
        let mut direct = self.direct.clone();
        let Some(proxy) = &self.proxy else { return direct.call(self.origin.clone()).await };
        if self.is_forwarded() {
            return direct.call(proxy.uri().clone()).await;
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
        if let Some(credential) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credential.clone());
        }
        let socket = tunnel.call(self.origin.clone()).await?;
        self.direct.add_tls(&self.origin, socket.into_inner()).await
    }
}

impl DirectConnector {
    async fn add_tls(&self, uri: &Uri, socket: Box<dyn Duplex>) -> Result<Socket, BoxError> {
        let Some(tls) = self.tls.as_ref().filter(|_| is_secure(uri)) else {
            return Ok(TokioIo::new(socket));
        };
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let socket = tls.connect(ServerName::try_from(host.to_owned())?, socket).await?;
        Ok(TokioIo::new(Box::new(socket)))
    }
}

impl Service<Uri> for DirectConnector {
    type Response = Socket;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Socket, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let mut direct = self.clone();
        Box::pin(async move {
            let socket = direct.tcp.call(uri.clone()).await?.into_inner();
            let space =
                socket.peer_addr().map_or(AddressSpace::Public, |peer| AddressSpace::of(peer.ip()));
            {
                let mut farthest = direct.farthest.lock();
                *farthest = space.max(*farthest);
            }
            direct.add_tls(&uri, Box::new(socket)).await
        })
    }
}

fn tls_connector(extra: &[TrustAnchor<'static>]) -> Result<TlsConnector, BoxError> {
    let mut config = if extra.is_empty() { SYSTEM_TLS.clone() } else { tls_config(extra) }?;
    // A shared ticket would link the connections of two accounts at one host.
    config.resumption = Resumption::in_memory_sessions(TLS_TICKETS);
    Ok(Arc::new(config).into())
}

fn tls_config(extra: &[TrustAnchor<'static>]) -> Result<ClientConfig, rustls::Error> {
    let borrowed = LazyLock::force(&SYSTEM_ROOTS).roots.iter().map(|root| TrustAnchor {
        subject: root.subject.as_ref().into(),
        subject_public_key_info: root.subject_public_key_info.as_ref().into(),
        name_constraints: root.name_constraints.as_deref().map(Into::into),
    });
    let roots = borrowed.chain(extra.iter().cloned()).collect::<RootCertStore>();
    let mut config =
        ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
    config.alpn_protocols = vec![super::http1::ALPN.to_vec()];
    Ok(config)
}

fn is_secure(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

/// The matcher takes `*` for every name, but for no IP address.
fn exempts_every_host() -> bool {
    let exempt = std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy"));
    exempt.is_ok_and(|hosts| hosts.split(',').any(|host| host.trim() == "*"))
}

/// Whether a URL's host is a loopback address or `localhost`. An [`Address`] reaches such a host
/// without the environment's proxy, and OAuth accepts plain http only there.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}
