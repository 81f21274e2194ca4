//! Sends an HTTP request to one server: adds credentials, follows redirects and explains failures.

use std::sync::Arc;

use http::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, LOCATION,
    PROXY_AUTHORIZATION, USER_AGENT,
};
use http::{HeaderMap, HeaderValue, Response, StatusCode, Uri};
use http_body_util::Full;
use url::{Position, Url};

use super::Address;
use super::body::{Body, ContentEncoding, Undecodable};
use super::connection_limit::ConnectionLimit;
use super::http1::{Pool, SendError, drain, host_header, request_target};
use super::outgoing::Outgoing;
use super::reply_memory::ReplyMemory;
use super::route::Route;
use crate::endpoint::Principal;
use crate::http::BoxError;
use crate::trace::{Event, HttpRecording, Recorder, Side};
use crate::transport::link::Label;
use crate::{Error, Limits, Outcome, Result};

const PRODUCT: &str = concat!("trunkline/", env!("CARGO_PKG_VERSION"));
const MAX_REDIRECTS: usize = 5;
static LOCAL: Principal = Principal::local();

/// Shared by all transports to one server.
pub(crate) struct HttpClient {
    pub(super) address: Address,
    pub(super) label: Label,
    pub(super) limits: Limits,
    pub(super) pool: Arc<Pool>,
    pub(super) reply_memory: ReplyMemory,
    connections: ConnectionLimit,
    /// The request target of the address's URL.
    target: Uri,
    /// The headers of every request.
    headers: HeaderMap,
    recorder: Option<Recorder>,
}

/// A response extension: the values of the cookies that were sent, which an error may quote.
#[derive(Clone)]
pub(super) struct SentCookies(pub(super) Vec<String>);

impl HttpClient {
    pub(super) fn new(address: Address, label: Label, limits: Limits) -> Result<Self> {
        let unusable = |cause: BoxError| {
            Error::transport(format!("{label} can't be reached: {cause}"))
                .with_detail("url", address.to_string())
        };
        let route = Route::new(&address).map_err(unusable)?;
        let target = request_target(&route, &address.url).map_err(unusable)?;
        let mut headers = host_header(&address.url).map_err(unusable)?;
        headers.insert(USER_AGENT, HeaderValue::from_static(PRODUCT));
        // Without it any encoding is allowed, and compression may delay events.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.extend(route.forwarding_credential().map(|it| (PROXY_AUTHORIZATION, it.clone())));
        headers.extend(address.headers.clone());
        let recorder = label.trace.as_ref().map(|parties| {
            address.secrets().for_each(|secret| parties.tracer.conceal(secret));
            parties.open("http", &address.url[..Position::AfterQuery])
        });
        let (pool, reply_memory, connections) =
            (Pool::new(route), ReplyMemory::new(&label), ConnectionLimit::new());
        Ok(Self {
            address,
            label,
            limits,
            pool,
            reply_memory,
            connections,
            target,
            headers,
            recorder,
        })
    }

    /// Sends a request, with an OAuth token if there is one. A response of any status is `Ok`.
    pub(super) async fn send(&self, outgoing: &Outgoing<'_>) -> Result<Response<Body>> {
        #[cfg(feature = "auth")]
        if let Some(tokens) = self.address.token_source() {
            return self.send_authorized(tokens, outgoing).await;
        }
        self.send_with_redirects(outgoing, None).await
    }

    /// Follows 307 and 308 within the origin.
    pub(super) async fn send_with_redirects(
        &self,
        outgoing: &Outgoing<'_>,
        token: Option<&HeaderValue>,
    ) -> Result<Response<Body>> {
        let mut redirected = None;
        for _ in 0..=MAX_REDIRECTS {
            let url = redirected.as_ref().or(outgoing.url);
            let response = self.send_once(url, outgoing, token).await?;
            // The other redirects turn a POST into a GET.
            if !matches!(response.status().as_u16(), 307 | 308) {
                return Ok(response);
            }
            let next = location(url.unwrap_or(&self.address.url), response.headers());
            match next.filter(|next| next.origin() == self.address.url.origin()) {
                Some(next) => redirected = Some(next),
                None => return Ok(response),
            }
            drain(response.into_body());
        }
        let message =
            format!("{} redirects more than the limit of {MAX_REDIRECTS} times", self.label);
        let error = self.with_url(Error::new(Outcome::Http, message));
        Err(error.with_http_status(StatusCode::TEMPORARY_REDIRECT))
    }

    /// The error for a request that was sent, and whose response couldn't be read to the end.
    pub(super) fn unanswered_error(&self, cause: &BoxError) -> Error {
        if cause.is::<Undecodable>() {
            let help = "have the server or its proxy honour Accept-Encoding: identity";
            let error = Error::protocol(format!("{} {cause}", self.label));
            return self.with_url(error).with_detail("help", help);
        }
        let (label, cause) = (&self.label, root_cause(cause));
        let message = format!("the connection to {label} broke before it answered: {cause}");
        self.with_url(Error::new(Outcome::OutcomeUnknown, message))
    }

    pub(super) fn with_url(&self, error: Error) -> Error {
        let error = error.with_detail("url", self.address.to_string());
        match self.pool.route.proxy() {
            Some(proxy) => error.with_detail("proxy", proxy.to_string()),
            None => error,
        }
    }

    pub(super) async fn send_once(
        &self,
        url: Option<&Url>,
        outgoing: &Outgoing<'_>,
        token: Option<&HeaderValue>,
    ) -> Result<Response<Body>> {
        let principal = outgoing.principal.unwrap_or(&LOCAL);
        let connection = match outgoing.is_follow_up {
            true => self.connections.take_anyway(principal),
            false => self.connections.take(principal, &self.label)?,
        };
        let mut request = http::Request::new(Full::new(outgoing.body.clone()));
        *request.method_mut() = outgoing.method.clone();
        *request.uri_mut() = match url {
            Some(url) => {
                request_target(&self.pool.route, url).map_err(|it| self.unsent_error(&it))?
            }
            None => self.target.clone(),
        };
        *request.headers_mut() = outgoing.headers.clone();
        let ours =
            self.headers.iter().filter(|(name, _)| !outgoing.is_relayed || *name != USER_AGENT);
        request.headers_mut().extend(ours.map(|(name, value)| (name.clone(), value.clone())));
        request.headers_mut().extend(token.map(|token| (AUTHORIZATION, token.clone())));
        let url = url.unwrap_or(&self.address.url);
        let cookies = outgoing.cookies.map(|it| it.add_to(request.headers_mut(), url));
        let mut recording = self.recorder.as_ref().map(|recorder| {
            let mut recording =
                HttpRecording::begin(recorder, request.method(), request.uri(), request.headers());
            recording.feed(&outgoing.body);
            recording.end_body();
            Box::new(recording)
        });
        let mut response = self.pool.send(request).await.map_err(|failure| {
            let (error, side, event): (_, _, fn(String) -> Event) = match &failure {
                SendError::NotSent(it) => (self.unsent_error(it), Side::Client, Event::Unsent),
                SendError::Unanswered(it) => (self.unanswered_error(it), Side::Server, Event::End),
            };
            recording.iter_mut().for_each(|it| it.fail(side, event(error.message().into())));
            error
        })?;
        outgoing.cookies.inspect(|it| it.store(response.headers(), url));
        if let Some(values) = cookies.filter(|_| !response.status().is_success()) {
            response.extensions_mut().insert(SentCookies(values));
        }
        // The author of a relayed request may support an encoding that we don't.
        let encoding = ContentEncoding::of(response.headers())
            .filter(|it| it.is_supported() || !outgoing.is_relayed);
        let is_passed_on_decoded = encoding.is_some() && outgoing.is_relayed;
        let mut response = response.map(|raw| Body::new(raw, encoding, principal, connection));
        if let Some(mut recording) = recording {
            recording.respond(response.status(), response.headers());
            response.body_mut().record(recording);
        }
        if is_passed_on_decoded {
            response.headers_mut().remove(CONTENT_ENCODING);
            response.headers_mut().remove(CONTENT_LENGTH);
        }
        Ok(response)
    }

    fn unsent_error(&self, cause: &BoxError) -> Error {
        let tls =
            cause.downcast_ref::<std::io::Error>().and_then(|it| it.get_ref()?.downcast_ref());
        let help = match tls {
            Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)) => {
                "if you trust the certificate's issuer, set SSL_CERT_FILE to a PEM file that holds it"
            }
            Some(rustls::Error::InvalidCertificate(_)) => {
                "check the host's name, this machine's clock, and the certificate"
            }
            Some(_) => "check that the server speaks TLS on this port; if it doesn't, use http://",
            None if self.pool.route.proxy().is_some() => {
                "check the proxy, or name the host in NO_PROXY"
            }
            None => "check the URL, and that the server is running",
        };
        let error =
            Error::transport(format!("{} can't be reached: {}", self.label, root_cause(cause)));
        self.with_url(error).with_detail("help", help)
    }
}

/// Where a redirect from `url` points.
pub(super) fn location(url: &Url, headers: &HeaderMap) -> Option<Url> {
    url.join(headers.get(LOCATION)?.to_str().ok()?).ok()
}

/// The outer layers say only "connect error" and the like.
fn root_cause(cause: &BoxError) -> String {
    let outermost: &dyn std::error::Error = &**cause;
    std::iter::successors(Some(outermost), |it| it.source()).last().unwrap_or(outermost).to_string()
}
